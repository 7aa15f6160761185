"""A recording's text in one language, and its output formats."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from st.errors import ConfigError
from st.events import Segment, Word, serialize_event
from st.languages import ORIGINAL
from st.text.subtitles.cues import Cue, make_cues
from st.text.subtitles.writer import format_srt, format_vtt

JSON_VERSION = 1
MEDIA_TYPES = {"txt": "text/plain", "srt": "application/x-subrip; charset=utf-8", "vtt": "text/vtt"}
_WORD_END = re.compile(r"(?<=[^\s.,;:!?…。，、？！])(?=[.,;:!?…。，、？！]*$)")


@dataclass(frozen=True)
class Transcript:
    """The `segments` of a recording in the language `lang`."""

    lang: str
    segments: tuple[Segment, ...]
    audio_track: int | None = None  # the index of the track that was read, if it is known

    @property
    def text(self) -> str:
        return "".join(word.text for segment in self.segments for word in segment.words).strip()

    def build_cues(self) -> list[Cue]:
        """Group the words of all segments into subtitle cues."""
        lang = self.segments[0].source if self.segments and self.lang == ORIGINAL else self.lang
        return make_cues([word for segment in self.segments for word in segment.words], lang)

    def render(self, format: str, file: str | None = None) -> str:
        """Return the transcript in `format`: txt, json, srt or vtt. JSON has `file` as the recording's name.

        Raise `ConfigError` for any other format.
        """
        match format:
            case "txt":
                return "".join(f"{segment.text}\n" for segment in self.segments if segment.words)
            case "json":
                segments = list(map(serialize_event, self.segments))
                document = {"version": JSON_VERSION, "file": file, "lang": self.lang, "text": self.text}
                return json.dumps(document | {"segments": segments}, ensure_ascii=False) + "\n"
            case "srt":
                return format_srt(self.build_cues())
            case "vtt":
                return format_vtt(self.build_cues())
        raise ConfigError(f"Unknown format {format!r}: use txt, json, srt or vtt.")

    def marked(self) -> Transcript:
        """Return a copy with (?) after each low-confidence word."""
        segments = []
        for segment in self.segments:
            words = tuple(mark_low_confidence(segment.words))
            segments.append(replace(segment, text="".join(word.text for word in words).strip(), words=words))
        return replace(self, segments=tuple(segments))


def mark_low_confidence(words: Sequence[Word]) -> list[Word]:
    """Return `words` with (?) after each low-confidence one, before its trailing punctuation."""
    return [
        replace(word, text=_WORD_END.sub("(?)", word.text, 1)) if word.has_low_confidence else word
        for word in words
    ]
