"""Turns a session's events, which are by language, into events for each target in its orthography."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from st.events import Event, Segment, Skipped, Text
from st.languages import get_base_language
from st.text.glossary.entries import Glossary
from st.text.orthography import Orthography


@dataclass
class _Output:
    """What one target has received of an open segment."""

    committed: list[str] = field(default_factory=list)  # the conversion of each of the first characters
    pending: str = ""


@dataclass
class _OpenSegment:
    index: int
    committed: str = ""  # as the model wrote it
    outputs: dict[str, _Output] = field(default_factory=dict)  # by target


class TargetConverter:
    """Converts text to each target's script. Characters whose form depends on later text stay pending."""

    def __init__(self, targets: Sequence[str]) -> None:
        self._targets: dict[str, list[str]] = {}  # by language
        self._open_segments: dict[str, _OpenSegment] = {}  # the latest of each language
        self.add_targets(targets)

    def add_targets(self, targets: Sequence[str]) -> None:
        """Add `targets`. The earlier ones stay, because an open segment still has events for them."""
        for target in targets:
            if target not in (known_targets := self._targets.setdefault(get_base_language(target), [])):
                known_targets.append(target)

    def convert_events(self, events: Iterable[Event], glossary: Glossary) -> list[Event]:
        """Return `events` for each target of their language. The terms of `glossary` keep their spelling."""
        return [converted for event in events for converted in self._convert_event(event, glossary)]

    def _convert_event(self, event: Event, glossary: Glossary) -> list[Event]:
        targets = self._targets[event.lang]
        if isinstance(event, Skipped):
            return [replace(event, lang=target) for target in targets]
        state = self._open_segments.get(event.lang)
        if state is None or state.index != event.segment:
            state = self._open_segments[event.lang] = _OpenSegment(event.segment)
        if isinstance(event, Text):
            state.committed += event.committed
            return [e for target in targets for e in _convert_text(event, state, target, glossary)]
        return [e for target in targets for e in _convert_segment(event, state, target, glossary)]


def _convert_text(event: Text, state: _OpenSegment, target: str, glossary: Glossary) -> list[Event]:
    """Return the `Text` for `target` that follows from `event`, or none if its text is unchanged."""
    orthography, text = Orthography(target, glossary), state.committed + event.pending
    is_new_target, output = target not in state.outputs, state.outputs.setdefault(target, _Output())
    if orthography.is_identity:
        return [replace(event, committed=state.committed) if is_new_target else event]
    pieces, start = orthography.convert_characters(text), len(output.committed)
    output.committed += pieces[start : min(len(state.committed), orthography.count_stable_characters(text))]
    added, pending = "".join(output.committed[start:]), "".join(pieces[len(output.committed) :])
    has_changed, output.pending = bool(added) or pending != output.pending, pending
    return [Text(target, event.segment, added, pending)] if has_changed else []


def _convert_segment(event: Segment, state: _OpenSegment, target: str, glossary: Glossary) -> list[Event]:
    """Return the `Segment` for `target`, after a `Text` for any characters that were still pending."""
    orthography, output = Orthography(target, glossary), state.outputs.get(target, _Output())
    if orthography.is_identity:
        return [event]
    words = orthography.convert_words(event.words, output.committed)
    text = "".join(word.text for word in words)
    remainder = text[len("".join(output.committed)) :]
    last_text: list[Event] = (
        [Text(target, event.segment, remainder, "")] if remainder or output.pending else []
    )
    return [*last_text, replace(event, lang=target, text=text.strip(), words=tuple(words))]
