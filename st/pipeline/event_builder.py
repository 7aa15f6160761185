"""Turns captions, which hold a segment's whole text so far, into incremental events."""

from collections.abc import Mapping
from dataclasses import replace

from st.audio.segmenter import SpeechSegment
from st.events import Event, Segment, Skipped, Text
from st.pipeline.utterance import Utterance
from st.text.caption import Caption


class EventBuilder:
    """Numbers a session's segments, and tracks the text that was reported of the current one."""

    def __init__(self) -> None:
        self.segment_index = 0  # only segments with some output are counted
        self._reported: dict[str, Caption] = {}  # by language

    def build_text_events(self, captions: Mapping[str, Caption]) -> list[Event]:
        """Return a `Text` for each of `captions` that has changed since it was last reported."""
        events: list[Event] = []
        for lang, caption in captions.items():
            previous = self._reported.get(lang, Caption())
            added = caption.committed[len(previous.committed) :]
            if added or caption.pending != previous.pending:
                events.append(Text(lang, self.segment_index, added, caption.pending))
                self._reported[lang] = caption
        return events

    def close_segment(self, utterance: Utterance) -> list[Event]:
        """Return the last events of the finished `utterance`. Advance `segment_index` if it had output."""
        events = self.build_text_events(utterance.captions)
        events += self._build_segment_events(utterance)
        index = self.segment_index if self._reported else None
        for lang, error in utterance.errors.items():
            events.append(Skipped(lang, *_get_span_s(utterance.speech), error.code, error.message, index))
        self.segment_index += bool(self._reported or utterance.units)
        self._reported = {}
        return events

    def _build_segment_events(self, utterance: Utterance) -> list[Segment]:
        """Return one `Segment` for each language in which `utterance` has words or speech units."""
        index, source = self.segment_index, utterance.language
        assert source
        segments = {
            lang: Segment.from_words(lang, index, source, caption.words)
            for lang, caption in utterance.captions.items()
            if caption.words
        }
        for lang, units in utterance.units.items():
            without_text = Segment(lang, index, "", *_get_span_s(utterance.speech), source, ())
            segments[lang] = replace(segments.get(lang, without_text), units=units)
        return list(segments.values())


def _get_span_s(speech: SpeechSegment) -> tuple[float, float]:
    return round(speech.start_s, 3), round(speech.start_s + speech.duration_s, 3)
