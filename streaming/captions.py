"""Shows live captions in a terminal."""

from collections.abc import AsyncIterable, Sequence

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text as Line

from st.cli.errors import format_error
from st.events import Event, Segment, Skipped


async def show_captions(events: AsyncIterable[Event], targets: Sequence[str]) -> None:
    """Print `events` as captions, with committed text plain and pending text in dim italics.

    A pipe gets committed text only: word by word for one of `targets`, and line by line for several.
    """
    console = Console(highlight=False)
    labels = {lang: f"{lang}  " if len(targets) > 1 else "" for lang in targets}
    prints_by_word = not console.is_terminal and len(targets) == 1
    open_lines: dict[str, tuple[str, str]] = {}  # each language's committed and pending text

    def format_line(lang: str, committed: str, pending: str = "") -> Line:
        pending_text = pending if committed else pending.lstrip()
        return Line.assemble((labels[lang], "bold cyan"), committed.lstrip(), (pending_text, "dim italic"))

    def finish_line(lang: str) -> None:
        """Move the committed text of `lang` from the live display to the permanent output."""
        if committed := open_lines.pop(lang, ("", ""))[0]:
            console.print(
                "" if prints_by_word else format_line(lang, committed), soft_wrap=not console.is_terminal
            )

    with Live(console=console, auto_refresh=False, transient=True) as screen:
        try:
            async for event in events:
                if isinstance(event, Segment):
                    finish_line(event.lang)
                elif isinstance(event, Skipped):
                    Console(stderr=True).out(f"st: {format_error(event.build_error())}", highlight=False)
                else:
                    earlier_text = open_lines.get(event.lang, ("", ""))[0]
                    open_lines[event.lang] = earlier_text + event.committed, event.pending
                    if prints_by_word:
                        console.out(event.committed if earlier_text else event.committed.lstrip(), end="")
                screen.update(
                    Group(*(format_line(lang, *texts) for lang, texts in open_lines.items())), refresh=True
                )
        finally:
            screen.update(Group())
            for lang in list(open_lines):
                finish_line(lang)
