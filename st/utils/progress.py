"""Progress bars, on standard error."""

import sys

from rich.console import Console
from rich.progress import Progress


def create_progress_bars() -> Progress:
    """Return progress bars that appear only in a terminal and are erased when they finish."""
    console = Console(stderr=True)
    return Progress(
        console=console, transient=True, redirect_stdout=sys.stdout.isatty(), disable=not console.is_terminal
    )
