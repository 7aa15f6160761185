"""Collects the ranges of a recording that got no text, for one error after all the other text."""

from dataclasses import replace

from st.events import Segment, Skipped
from st.gaps import DamagedAudioError, Gap, IncompleteError


class GapCollector:
    """Takes the `Segment` and `Skipped` events of one recording, in order."""

    def __init__(self) -> None:
        self._skipped: list[Skipped] = []
        self._open_indices: dict[str, int] = {}  # by language, into `_skipped`: no text has followed it

    def add_event(self, event: Segment | Skipped) -> None:
        """Merge consecutive `Skipped` events that have the same language and cause."""
        index = self._open_indices.pop(event.lang, None)
        if isinstance(event, Segment):
            return
        if index is not None and (previous := self._skipped[index]).message == event.message:
            text = f"{previous.text} {event.text}".strip()
            self._skipped[index] = replace(previous, end_s=event.end_s, text=text)
        else:
            index = len(self._skipped)
            self._skipped.append(event)
        self._open_indices[event.lang] = index

    def raise_for_gaps(self, damage: DamagedAudioError | None) -> None:
        """Raise `IncompleteError` if there are gaps. Its message includes any text that was transcribed."""
        if not self._skipped:
            if damage:
                raise damage
            return
        first, *others = self._skipped
        lines: list[str] = [
            str(replace(e, message="")).strip() if e.message == first.message else e.build_error().message
            for e in others
        ]
        lines += [f"At {event.start_s:.0f} s: {event.text}" for event in self._skipped if event.text]
        gaps = [Gap(event.start_s, event.end_s, event.code, event.message) for event in self._skipped]
        if damage:
            lines.append(damage.message)
            gaps += damage.gaps
        message = sum((t"\n{line}" for line in lines), t"{first.build_error()}")
        raise IncompleteError(message, first.code, sorted(gaps, key=lambda gap: gap.start_s))
