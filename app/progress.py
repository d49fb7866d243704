"""How long jobs tell of their progress, and the bar that shows it on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from gridfold.text import printable

# (what is being done, the work done, all the work)
Progress = Callable[[str, int, int], None]


def no_progress(label: str, done: int, total: int) -> None:
    """Shows nothing."""


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar on a terminal. A log gets a line for each new label instead."""
    if not sys.stderr.isatty():
        yield _line_printer()
        return
    with ExitStack() as stack:
        # A job that reports nothing does not wait for the bar's library to load.
        bar = cache(lambda: stack.enter_context(_terminal_bar()))
        yield lambda label, done, total: bar()(label, done, total)


@contextmanager
def _terminal_bar() -> Iterator[Progress]:
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task("", visible=False)
        yield lambda label, done, total: bar.update(
            task, description=printable(label), completed=done, total=total, visible=True
        )


def _line_printer() -> Progress:
    last_label = None

    def show(label: str, done: int, total: int) -> None:
        nonlocal last_label
        if label != last_label:
            print(f"[{done / total:4.0%}] {printable(label)}", file=sys.stderr)
        last_label = label

    return show
