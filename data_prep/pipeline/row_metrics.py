"""Measures and hashes rows, for the filters, the splits and the statistics."""

import re

from st.audio.features import HOP_LENGTH
from st.audio.samples import SAMPLE_RATE
from st.manifest import Row

_MIN_SENTENCE_LENGTH = 12  # a shorter text, such as "Thank you", may occur in every split

_KANA_OR_HANGUL = re.compile("[\u3040-\u30ff\uac00-\ud7a3]")
_HAN = re.compile("[\u3400-\u9fff\U00020000-\U0003ffff]")
_NON_LETTERS = re.compile(r"[\s!-/:-@\[-`{-\xbf\u2000-\u206f\u3000-\u303f\uff01-\uff0f\uff1a-\uff1f।؟،]+")


def get_duration_s(row: Row) -> float | None:
    """Return the duration of the audio or else of the features of `row`, or None if it is unknown."""
    if row.audio and row.audio.duration_s:
        return row.audio.duration_s
    return row.features.frames * HOP_LENGTH / SAMPLE_RATE if row.features else None


def get_primary_text(row: Row) -> str:
    """Return the transcript of `row`, or else its first non-empty translation."""
    return row.transcript or next(filter(None, row.translations.values()), "")


def measure_text_length(text: str) -> int:
    """Return the length of `text` in letters: a Han character counts as 3, a kana or Hangul block as 2."""
    if text.isascii():
        return len(text)
    return len(text) + len(_KANA_OR_HANGUL.findall(text)) + 2 * len(_HAN.findall(text))


def hash_audio_location(row: Row) -> int:
    """Return a hash of the span or else of the feature reference of `row`, or 0 if it has only text."""
    return hash(location) if (location := row.audio or row.features) else 0


def hash_sentence(text: str) -> int:
    """Return a hash of `text` that ignores case, spacing and punctuation, or 0 for a short phrase."""
    letters = _NON_LETTERS.sub("", text.casefold())
    # The plain length is a faster lower bound.
    is_sentence = len(letters) >= _MIN_SENTENCE_LENGTH or measure_text_length(letters) >= _MIN_SENTENCE_LENGTH
    return hash(letters) if is_sentence else 0
