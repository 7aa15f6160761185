"""Prior knowledge about a recording, which a caller passes to a session."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RecognitionHints:
    languages: tuple[str, ...] = ()  # the candidates for language detection; empty means all
    prompt: str = ""  # text that the recognizer treats as preceding each segment


NO_HINTS = RecognitionHints()
