"""Starts a host on the selection that the controller sends first."""

import atexit
import faulthandler
import os
import sys
from pathlib import Path

import msgspec

from opbench.frameworks.threads import set_thread_environment
from opbench.investigate.messages import Selection
from opbench.paired.worker.channel import Channel
from opbench.paired.worker.main import shift_memory


def main() -> None:
    # Registered first, so it runs last. Unloading a framework takes longer than timing it.
    atexit.register(os._exit, 0)
    faulthandler.enable()
    channel = Channel()
    job = channel.receive()
    selection = msgspec.convert(job["selection"], Selection)
    ballast = shift_memory(job["seed"])
    set_thread_environment(selection.threads)
    sys.path.append(str(Path.cwd()))  # for the user's own modules, which must not shadow ours

    from opbench.investigate.host.server import serve  # imports NumPy, whose BLAS reads the environment

    serve(channel, selection)
    del ballast


if __name__ == "__main__":
    main()
