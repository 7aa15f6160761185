"""The interface of a speech synthesizer: a Piper voice reads text, and a vocoder reads units."""

from collections.abc import Iterable
from pathlib import Path
from typing import Protocol

from st.events import Segment, Spoken
from st.utils.hashing import hash_file

MAX_SPEED = 1.5
PEAK_AMPLITUDE = 0.8

Phrase = str | Segment  # only a segment has units


class Voice(Protocol):
    """A thread-safe speech synthesizer for one language."""

    lang: str
    file: Path  # the model's weights
    sample_rate: int
    reads_text: bool  # if false, it reads the units of whole segments

    def say(self, phrase: Phrase, /, speed: float = 1.0) -> Spoken:
        """Synthesize `phrase` at `speed` times the normal rate."""


def compute_voice_fingerprint(voice: Voice) -> dict[str, str]:
    """Return the SHA-256 of the weights of `voice`, and of its configuration file if it is a Piper voice."""
    files = {"sha256": voice.file, "settings_sha256": Path(f"{voice.file}.json")}
    return {name: hash_file(file) for name, file in files.items() if file.is_file()}


def select_speakable_segments(segments: Iterable[Segment], voice: Voice) -> list[Segment]:
    """Return the `segments` that `voice` can read. An undertrained model may write text but no units."""
    return [segment for segment in segments if voice.reads_text or segment.units]
