"""The events that a session emits. Times are in seconds from the start of its audio."""

import io
import wave
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from st.errors import StError


@dataclass(frozen=True, slots=True)
class Word:
    """A timed word. `text` includes its leading space. In scripts without spaces, a word is one token."""

    text: str
    start_s: float
    end_s: float
    confidence: float

    @property
    def has_low_confidence(self) -> bool:
        return self.confidence < 0.5


@dataclass(frozen=True, slots=True)
class Text:
    """A live update of the text in `lang`.

    `committed` is appended to the text and never changes. `pending` replaces the previous pending text.
    """

    lang: str
    segment: int
    committed: str
    pending: str


@dataclass(frozen=True, slots=True)
class Segment:
    """A finished segment of speech in the language `source`, with its text in `lang`.

    `units` has the discrete speech units, if the model itself was asked to speak. `words` is empty for a
    model that has no text output.
    """

    lang: str
    segment: int
    text: str
    start_s: float
    end_s: float
    source: str
    words: tuple[Word, ...]
    units: tuple[int, ...] = ()

    @classmethod
    def from_words(cls, lang: str, segment: int, source: str, words: Sequence[Word]) -> Segment:
        """Build the segment with index `segment`, taking its text and times from the non-empty `words`."""
        text = "".join(word.text for word in words).strip()
        return cls(lang, segment, text, words[0].start_s, words[-1].end_s, source, tuple(words))


@dataclass(frozen=True, slots=True)
class Skipped:
    """Speech that no model could translate into `lang`. The session continues."""

    lang: str
    start_s: float
    end_s: float
    code: str
    message: str
    segment: int | None = None  # the segment's index, if it has text in any language
    text: str = ""  # the transcript, if there is one

    def __str__(self) -> str:
        return str(self.build_error())

    def build_error(self) -> StError:
        """Return an error that describes this event, with the settings that `message` refers to."""
        return StError(
            t"No {self.lang} text for the speech at {self.start_s:.0f} s. {self.message}", self.code
        )


@dataclass(frozen=True, slots=True)
class Spoken:
    """A synthesized phrase. `audio` is mono 16-bit little-endian PCM."""

    lang: str
    text: str
    sample_rate: int
    audio: bytes

    @property
    def duration_s(self) -> float:
        return len(self.audio) / 2 / self.sample_rate

    def wav(self) -> bytes:
        """Return the audio as a WAV file. Empty audio becomes 20 ms of silence, which players can open."""
        with wave.open(content := io.BytesIO(), "wb") as file:
            file.setparams((1, 2, self.sample_rate, 0, "NONE", ""))
            file.writeframes(self.audio or bytes(self.sample_rate // 50 * 2))
        return content.getvalue()


Event = Text | Segment | Skipped


def serialize_event(event: Event) -> dict[str, Any]:
    """Return the fields of `event` as a JSON-compatible dictionary, without `units` if it is empty."""
    return {name: value for name, value in asdict(event).items() if value or name != "units"}
