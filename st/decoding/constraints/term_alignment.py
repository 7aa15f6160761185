"""Finds the part of an output that translates a phrase of the source.

Two signals are combined: the cross-attention on the phrase, and the log-probability that the output's
tokens lose when the phrase is masked. The weights are rounded from a logistic regression.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import numpy as np
import regex

from st.decoding.hypothesis import Hypothesis, SearchContext
from st.engine.requests import Branch, DecodeRequest, Encoding, Job
from st.text.output_units import AlignmentUnit, DecodedOutput

MASKED_LOGIT = -3e4  # a key bias that hides a source position

_ATTENTION_WEIGHT, _NEXT_ATTENTION_WEIGHT, _NEIGHBOR_WEIGHT, _LOSS_WEIGHT = 10.0, -4.5, -2.5, 2.0
_BIAS, _SHORT_WORD_BIAS = -7.0, -4.5
_MIN_PEAK_SHARE = 0.25  # a lower peak of the attention share is not scaled up to 1
_MIN_ATTENTION = 0.2  # relative to the peak; a unit with less is not scored
_BRIDGE_SCORE = -0.3  # of a function word inside a span, such as "de" in "jus de chou"
_MIN_SPAN_SCORE = -4.5
_MAX_SPAN_UNITS = 24
_MIN_PART_ATTENTION = 0.75  # of a compound's part on another source word, relative to the peak
_MIN_HEAD_LETTERS, _MIN_TAIL_LETTERS = 4, 3  # of a compound's parts
_SUFFIXES = regex.compile(
    r"(?:[ln]?er|inn?|[iu]ng|[hk]eit|schaft|lich|isch|ig|bar|nis|end?|s?t|e[mrs]?|[ns]){1,4}"
)
# Matches "head token rest" if that token of a compound belongs to its head.
_LINKING_ELEMENT = regex.compile(r"(?:ung|eit|aft|ion|tät) s \w{3}| (?:s|es|n|en) [^aeiouäöücpt]\w{2}")


@dataclass(frozen=True, eq=False)
class AttentionShares:
    """The share of each output token's attention that is on a source phrase, and on the words around it."""

    phrase: np.ndarray  # [1 + words, tokens]: the whole phrase, and then each of its longer words
    neighbors: np.ndarray  # [words, tokens]: the words around the phrase

    @classmethod
    def from_ranges(
        cls, hypothesis: Hypothesis, phrase: Sequence[slice], neighbors: Sequence[slice]
    ) -> AttentionShares:
        """Sum the normalized attention of `hypothesis` over each column range in `phrase` and `neighbors`."""
        rows = np.array(hypothesis.alignment)
        rows = rows / (rows.sum(1, keepdims=True) + 1e-9)
        return cls(
            *(
                np.stack([rows[:, columns].sum(1) for columns in ranges])
                for ranges in (phrase, [*neighbors, slice(0)])
            )
        )

    def split_compounds(self, output: DecodedOutput) -> DecodedOutput:
        """Return `output` with each compound split where only one of its parts translates the phrase."""
        letter_counts = np.diff([0, *output.token_ends]) + 1e-9
        phrase, neighbors = _scale_to_peaks(self.phrase).max(0), _scale_to_peaks(self.neighbors)

        def compute_margin(unit: AlignmentUnit) -> float:
            """Return a positive margin if `unit` translates the phrase, a negative one for a neighbor."""
            weights = letter_counts[unit.tokens] / letter_counts[unit.tokens].sum()
            neighbor_attention = (neighbors[:, unit.tokens] @ weights).max()
            margin = float(phrase[unit.tokens] @ weights - neighbor_attention)
            # A suffix translates neither.
            return margin if margin > 0 or neighbor_attention >= _MIN_PART_ATTENTION else 0

        def split_compound(unit: AlignmentUnit) -> Sequence[AlignmentUnit]:
            """Return the two parts of `unit` whose margins are most clearly opposite, or else `unit`."""
            splits = [
                (compute_margin(head) * compute_margin(tail), (head, tail))
                for head, tail in _list_compound_splits(output, unit)
            ]
            product, halves = min(splits, key=lambda scored: scored[0], default=(0, ()))
            return halves if product < 0 else [unit]

        is_candidate = _compute_relative_means(self.phrase, output.units).max(0) >= _MIN_ATTENTION
        groups = (
            split_compound(unit) if should_split else [unit]
            for unit, should_split in zip(output.units, is_candidate, strict=True)
        )
        return replace(output, units=[unit for group in groups for unit in group])

    def align(self, units: Sequence[AlignmentUnit]) -> PhraseAlignment:
        """Score each of `units` as a translation of the phrase, from the attention alone."""
        attention = _compute_relative_means(self.phrase, units)
        neighbor_attention = _compute_relative_means(self.neighbors, units).max(0)
        # A word that only leads up to the phrase attends to it too, but then so does the next token.
        next_token_shares = np.pad(self.phrase, ((0, 0), (0, 1)))[:, [unit.tokens.stop for unit in units]]
        scores = (_ATTENTION_WEIGHT * attention + _NEXT_ATTENTION_WEIGHT * next_token_shares).max(0)
        biases = [_BIAS + _SHORT_WORD_BIAS * unit.is_short for unit in units]
        return PhraseAlignment(
            units,
            attention.max(0),
            neighbor_attention,
            scores + _NEIGHBOR_WEIGHT * neighbor_attention + biases,
        )


@dataclass(frozen=True, eq=False)
class PhraseAlignment:
    """How strongly each of an output's `units` belongs to one source phrase."""

    units: Sequence[AlignmentUnit]
    attention: np.ndarray  # on the phrase, relative to its peak
    neighbor_attention: np.ndarray  # likewise, the most on any word around the phrase
    scores: np.ndarray  # log-odds

    @property
    def candidate_indices(self) -> list[int]:
        """The indices of the units that may translate the phrase."""
        return [int(index) for index in np.flatnonzero(self.attention >= _MIN_ATTENTION)]

    def add_masking_scores(
        self, context: SearchContext, masked_encoding: Encoding, hypothesis: Hypothesis
    ) -> Job[PhraseAlignment]:
        """Return a copy whose scores include the log-probability that each unit loses without the phrase.

        `masked_encoding` is the encoding of `context` with the phrase masked.
        """
        first, last = self.units[self.candidate_indices[0]], self.units[self.candidate_indices[-1]]
        scored = slice(first.tokens.start, last.tokens.stop)
        tokens, branch = (
            hypothesis.tokens[scored],
            Branch([*context.prompt, *hypothesis.tokens[: scored.stop - 1]]),
        )
        (output,) = yield DecodeRequest(
            context.runner, masked_encoding, [branch], len(tokens), return_distribution=True
        )
        losses = np.zeros(len(hypothesis.tokens))
        losses[scored] = hypothesis.log_probs[scored] - output.distribution[range(len(tokens)), tokens]
        unit_losses = np.maximum([losses[unit.tokens].sum() for unit in self.units], 0)
        return replace(self, scores=self.scores + _LOSS_WEIGHT * np.log1p(unit_losses))

    def find_span(self, is_free: np.ndarray) -> tuple[float, range] | None:
        """Return the score and range of the best span of free units, or None below `_MIN_SPAN_SCORE`."""
        is_bridge = np.array([unit.is_short for unit in self.units]) & (self.attention >= _MIN_ATTENTION)
        inner_scores = np.where(is_bridge, np.maximum(self.scores, _BRIDGE_SCORE), self.scores)
        spans = (
            (
                self.scores[list({first, last})].sum() + inner_scores[first + 1 : last].sum(),
                range(first, last + 1),
            )
            for first, last in combinations_with_replacement(self.candidate_indices, 2)
            if last - first < _MAX_SPAN_UNITS and is_free[first : last + 1].all()
        )
        best = max(spans, key=lambda scored: scored[0], default=None)
        return best if best and best[0] >= _MIN_SPAN_SCORE else None


def _compute_relative_means(shares: np.ndarray, units: Sequence[AlignmentUnit]) -> np.ndarray:
    """Return [rows, units]: each unit's mean of a row of `shares`, relative to the highest."""
    return _scale_to_peaks(np.stack([shares[:, unit.tokens].mean(1) for unit in units], 1))


def _scale_to_peaks(shares: np.ndarray) -> np.ndarray:
    """Divide each row of `shares` by its maximum, or by `_MIN_PEAK_SHARE` if that is larger."""
    return np.asarray(shares / np.maximum(shares.max(1, keepdims=True), _MIN_PEAK_SHARE))


def _list_compound_splits(
    output: DecodedOutput, unit: AlignmentUnit
) -> Iterator[tuple[AlignmentUnit, AlignmentUnit]]:
    """Yield each split of `unit` at a token boundary that gives two plausible parts of a compound."""
    for index in range(unit.tokens.start + 1, unit.tokens.stop) if unit.text.isalpha() else ():
        head, tail = output.split_unit(unit, index)
        token_length = output.token_ends[index] - tail.start
        is_linking = _LINKING_ELEMENT.search(
            f"{head.text} {tail.text[:token_length]} {tail.text[token_length:]}"
        )
        if is_linking or _SUFFIXES.fullmatch(tail.text):
            continue
        if len(head.text) >= _MIN_HEAD_LETTERS and len(tail.text) >= _MIN_TAIL_LETTERS:
            yield head, tail
