"""Detects source text that a text model left untranslated, from its cross-attention or its output."""

from collections.abc import Callable, Sequence
from difflib import SequenceMatcher
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

_FULL_COVERAGE = 0.7  # a source token with less coverage adds to a gap's score, and one with more subtracts
_MIN_GAP_SCORE = 3.0  # about the number of source tokens that received no attention
_EDGE_BONUS = 1.0  # for a gap at the start or the end of the source, where short sentences are dropped
_SENTENCE_BONUS = 2.0  # for a gap between two indices at which a sentence may end
_MIN_COPIED_WORDS = 7  # a shorter run that the output repeats verbatim may be a name
_OUTLIER_COUNT = 2  # of output tokens, whose attention may run ahead of the translation


class Gap(NamedTuple):
    """The source words from index `start` up to `end`, which the translation lacks."""

    start: int
    end: int


class SourceAlignment:
    """The cross-attention of one translation, by source word."""

    def __init__(self, rows: Sequence[np.ndarray], get_word_indices: Callable[[], np.ndarray]) -> None:
        """`rows` has one row for each output token, and `get_word_indices` gives each source token's word."""
        attention = np.array(rows)
        # An attention sink draws weight from every row, so each column's lower quartile is removed.
        quartile_index = (len(attention) - 1) // 4
        if quartile_index:
            attention = attention - np.partition(attention, quartile_index, axis=0)[quartile_index]
        self._attention = attention.clip(1e-9)
        self._get_word_indices = get_word_indices

    @cached_property
    def _word_indices(self) -> np.ndarray:
        """Each source token's word index. It is lazy, as it tokenizes every word and is seldom needed."""
        return self._get_word_indices()

    def find_gap(self, possible_ends: Sequence[int] = (), word_count: int | None = None) -> Gap | None:
        """Return the span with the highest score among the first `word_count` words, if it is an omission.

        `possible_ends` are the word indices at which a sentence may end.
        """
        # A source token is covered if it is near the peak of some output token's attention.
        coverage = (self._attention / self._attention.max(axis=1, keepdims=True)).max(axis=0)
        token_count = len(coverage) if word_count is None else self._count_tokens(word_count)
        # The first output token attends to the first source token even if that sentence is then dropped.
        coverage[0] = coverage[:2].min()
        deficits = np.concatenate([[0], np.cumsum(1 - coverage[:token_count] / _FULL_COVERAGE)])
        end = int((deficits - np.minimum.accumulate(deficits)).argmax())
        spans = [(int(deficits[: end + 1].argmin()), end, 0.0), (0, int(deficits.argmax()), _EDGE_BONUS)]
        edges = [0, *(count for count in map(self._count_tokens, possible_ends) if count < token_count)]
        if word_count is None:
            spans.append((int(deficits.argmin()), token_count, _EDGE_BONUS))
        if len(edges) > 1:
            for start, end in pairwise([*edges, token_count]):
                # Without the first token, to which the decoder attends before it skips a sentence.
                spans.append((min(start + 1, end), end, _SENTENCE_BONUS))
        score, start, end = max(
            (deficits[stop] - deficits[first] + bonus, first, stop) for first, stop, bonus in spans
        )
        if score < _MIN_GAP_SCORE:
            return None
        gap = Gap(int(self._word_indices[start]), int(self._word_indices[end - 1]) + 1)
        # The later tokens of one long word often receive no attention, although the word is translated.
        return gap if gap.end - gap.start > 1 or gap.start in possible_ends else None

    def count_translated_words(self, token_count: int) -> int:
        """Return how far into the source, in words, the first `token_count` output tokens reach."""
        if not token_count:
            return 0
        peaks = np.sort(self._attention[:token_count].argmax(axis=1))
        return int(self._word_indices[peaks[max(0, token_count - 1 - _OUTLIER_COUNT)]]) + 1

    def _count_tokens(self, word_count: int) -> int:
        """Return the number of source tokens in the first `word_count` words."""
        return int(np.searchsorted(self._word_indices, word_count))


def find_copied_span(words: Sequence[str], output_words: Sequence[str]) -> Gap | None:
    """Return the longest run of source `words` that the model copied instead of translating it."""
    if sum(map(set(output_words).__contains__, words)) < _MIN_COPIED_WORDS:
        return None
    match = SequenceMatcher(None, words, output_words, autojunk=False).find_longest_match()
    span = Gap(match.a, match.a + match.size)
    lowercase_count = sum(word.islower() for word in words[span.start : span.end])
    is_title = match.size < len(words) and 2 * lowercase_count <= match.size  # or a list of names
    return span if match.size >= _MIN_COPIED_WORDS and not is_title else None
