"""Makes text from a stranger's file or program fit to show."""

import re


def printable(text: str) -> str:
    """Spells out newlines, terminal escapes, direction overrides and the like, as Python does."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def clip(text: str, size: int) -> str:
    """Printable text of about `size` bytes at most, ending in an ellipsis where it was cut."""
    encoded = printable(text[: size + 1]).encode()
    return encoded[:size].decode(errors="ignore") + ("…" if len(encoded) > size else "")


def last_error(output: str) -> str:
    """The line of a program's output that most likely says why it stopped."""
    lines = [line.removeprefix("INTERNALERROR>").removeprefix("E ").strip() for line in output.splitlines()]
    complaints = [
        line for line in lines if re.search(r"(error|exception|warning|exit):", line, re.IGNORECASE)
    ]
    return (complaints or lines or [""])[-1]
