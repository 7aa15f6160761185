"""Assigns times to words that were not spoken, such as those of a translation."""

from collections.abc import Sequence

import numpy as np

from st.events import Word


def interpolate_word_times(
    source_words: Sequence[Word], texts: Sequence[str], confidences: Sequence[float]
) -> list[Word]:
    """Return a word for each of `texts` and `confidences`, timed by its relative position in `source_words`.

    Translation changes the word order, so each word gets the time at which the same fraction of the source's
    characters had been spoken.
    """
    if not texts:
        return []
    source_offsets, target_offsets = (
        np.cumsum([0, *map(len, words)]) for words in ([word.text for word in source_words], texts)
    )
    progress = target_offsets * source_offsets[-1] / target_offsets[-1]
    boundaries = np.column_stack([source_offsets[:-1] + 1e-6, source_offsets[1:]]).ravel()
    times_s = [time_s for word in source_words for time_s in (word.start_s, word.end_s)]
    starts_s, ends_s = (
        np.interp(offsets, boundaries, times_s).round(3).tolist()
        for offsets in (progress[:-1] + 1e-6, progress[1:])
    )
    return [Word(*word) for word in zip(texts, starts_s, ends_s, confidences, strict=True)]


def interpolate_words(source_words: Sequence[Word], texts: Sequence[str]) -> list[Word]:
    """Return `texts` as words that are timed by `source_words` and have their mean confidence."""
    confidence = round(float(np.mean([word.confidence for word in source_words])), 3)
    return interpolate_word_times(source_words, texts, [confidence] * len(texts))


def shift_words(words: Sequence[Word], offset_s: float) -> list[Word]:
    """Return `words` with `offset_s` added to their times, rounded to milliseconds."""
    return [
        Word(word.text, round(word.start_s + offset_s, 3), round(word.end_s + offset_s, 3), word.confidence)
        for word in words
    ]
