"""What to tell the user of an exception from their code."""

import traceback
from pathlib import Path

from opbench.errors import UsageError
from opbench.results.observations import Failure


def failure_from(error: BaseException) -> Failure:
    message = " ".join(str(error).split())[:500]
    if isinstance(error, UsageError):
        return Failure("failed", message)
    own_code = str(Path(__file__).parents[1])
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith(own_code) and "site-packages" not in frame.filename
    ]
    where = "".join(traceback.format_list(frames[-3:])).rstrip()
    return Failure("failed", f"{type(error).__name__}: {message}".removesuffix(": "), where or None)
