"""The error that reaches users as one line instead of a traceback."""


class UsageError(Exception):
    """Bad usage or input. The message names the cause and the remedy."""
