"""Shows how far a long measurement has come."""

import contextlib
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

OnProgress = Callable[[str, int, int], None]
"""Takes the name of the current step, and how many of how many parts of it are done."""


@contextlib.contextmanager
def show_progress(log: Callable[[str], None] | None = None) -> Iterator[OnProgress]:
    """A bar when the standard error is a terminal. Elsewhere, a line to `log` for each step, or nothing."""
    console = Console(stderr=True)
    step = TextColumn("{task.description}", markup=False)
    columns = (step, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    # It redraws only when told to, between measurements: a refresh thread would disturb them.
    bar = Progress(*columns, console=console, auto_refresh=False, transient=True)
    task = bar.add_task("")

    def update(name: str, done: int, total: int) -> None:
        if log and not console.is_interactive and name != bar.tasks[0].description:
            log(name)
        bar.update(task, description=name, completed=done, total=total, refresh=console.is_interactive)

    with bar if console.is_interactive else contextlib.nullcontext():
        yield update
