"""The worker's line to the controller."""

from __future__ import annotations

import json
import os
from typing import Any

# Start-up code such as sitecustomize may print before the channel takes over the standard output.
PREFIX = b"\x1eopbench "


class Channel:
    """Takes the standard input and output for itself, so that measured code cannot touch them.

    That code then reads nothing, and prints to the standard error, which the controller logs.
    """

    def __init__(self) -> None:
        self._requests = os.fdopen(os.dup(0), "rb")
        self._replies = os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)

    def send(self, **reply: Any) -> None:
        self._replies.write(PREFIX + json.dumps(reply).encode() + b"\n")
        self._replies.flush()

    def receive(self) -> dict[str, Any]:
        """The next request, whose verb is "exit" once the controller has hung up."""
        request: dict[str, Any] = json.loads(self._requests.readline() or '{"verb": "exit"}')
        return request
