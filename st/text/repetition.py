"""Measures how much of a text repeats itself."""

from collections.abc import Sequence

_PUNCTUATION = " .,;:!?…。，、？！"
_NGRAM_SIZE = 3
_MIN_REPEAT_COUNT = 3  # a name or a set phrase that occurs twice stays under it


def measure_repetition(words: Sequence[str]) -> float:
    """Return the fraction of `words` that end a trigram which occurred earlier. Punctuation is ignored."""
    normalized = [word.strip(_PUNCTUATION).lower() for word in words]
    ngrams = list(zip(*(normalized[offset:] for offset in range(_NGRAM_SIZE)), strict=False))
    repeat_count = len(ngrams) - len(set(ngrams))
    return repeat_count / len(words) if repeat_count >= _MIN_REPEAT_COUNT else 0.0
