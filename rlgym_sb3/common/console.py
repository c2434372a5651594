"""Where commands print their tables."""

from rich.console import Console

# Without a terminal, rich would fold a table into 80 columns.
_WIDTH_OF_A_FILE = 240


def plain_console() -> Console:
    """Names are the user's text, not rich's markup."""
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = _WIDTH_OF_A_FILE
    return console
