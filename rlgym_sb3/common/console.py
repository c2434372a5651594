"""Where commands print their tables and show their progress."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial

from rich.console import Console
from rich.progress import Progress, TextColumn, TimeElapsedColumn

# Without a terminal, rich would fold a table into 80 columns.
_WIDTH_OF_A_FILE = 240


def plain_console() -> Console:
    """Names are the user's text, not rich's markup."""
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = _WIDTH_OF_A_FILE
    return console


@contextmanager
def counting(things: str) -> Iterator[Callable[[], None]]:
    """On a terminal, a line that shows the time and how many are done, and then goes. Gives what counts one."""
    console, text = Console(stderr=True), TextColumn(f"Playing: {{task.completed:,}} {things} done")
    progress = Progress(text, TimeElapsedColumn(), console=console, transient=True, refresh_per_second=2)
    advance = partial(progress.advance, progress.add_task("", total=None))
    with progress if console.is_terminal else nullcontext():
        yield advance
