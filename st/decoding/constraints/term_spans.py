"""Assigns the units of an output to the glossary terms of its source."""

from collections.abc import Mapping

import numpy as np
import regex

from st.decoding.constraints.term_alignment import PhraseAlignment
from st.text.glossary.terms import Term, find_words
from st.text.output_units import DecodedOutput

_CLAUSE_PUNCTUATION = regex.compile(r"[.,;:!?()，。、]")
_MIN_NEIGHBOR_ATTENTION = 0.4  # a unit with less attention on other source words translates none of them
_MAX_BRIDGE_UNITS = 2


class SpanAssignment:
    """Assigns each unit of `output` to at most one term."""

    def __init__(self, output: DecodedOutput) -> None:
        self._output = output
        self._is_free = np.ones(len(output.units), bool)

    def claim_match(self, term: Term, alignment: PhraseAlignment) -> bool:
        """Return whether the model itself wrote `term` for its source phrase, and reserve those units."""
        text, units, candidates = self._output.text, self._output.units, set(alignment.candidate_indices)
        matches = (
            [index for index, unit in enumerate(units) if start < unit.end and unit.start < end]
            for start, end in term.find_matches(text)
            if term.translation.islower() or text[start:end] == term.translation or text[start - 1].isalpha()
        )
        aligned = [match for match in matches if self._is_free[match].all() and candidates & set(match)]
        if aligned:
            self._is_free[max(aligned, key=lambda match: alignment.attention[match].max())] = False
        return bool(aligned)

    def assign_spans(self, alignments: Mapping[Term, PhraseAlignment]) -> dict[Term, range]:
        """Return the units that each term replaces. A term that the output omits gets none."""
        spans, pending = {}, dict(alignments)
        while pending:
            best_scores = np.max([alignment.scores for alignment in pending.values()], 0)
            scored_spans = {}
            for term, alignment in pending.items():
                is_contested = (alignment.scores < best_scores) & (best_scores > 0)
                if span := alignment.find_span(self._is_free & ~is_contested):
                    scored_spans[term] = span
            if not scored_spans:
                break
            for term, (_, indices) in sorted(scored_spans.items(), key=lambda item: -item[1][0]):
                if self._is_free[indices].all():
                    spans[term], self._is_free[indices] = indices, False
                    del pending[term]
        return {term: self._extend_span(term, span, alignments[term]) for term, span in spans.items()}

    def _extend_span(self, term: Term, span: range, alignment: PhraseAlignment) -> range:
        """Extend `span` at both ends with `_find_edge`, and reserve its units."""
        first, last = (self._find_edge(term, alignment, *edge) for edge in ((span[0], -1), (span[-1], 1)))
        self._is_free[first : last + 1] = False
        return range(first, last + 1)

    def _find_edge(self, term: Term, alignment: PhraseAlignment, edge: int, direction: int) -> int:
        """Move the unit index `edge` over words that `term` would repeat, or that translate nothing else.

        `direction` is -1 for the start of a span and 1 for its end.
        """
        output, words = self._output, [word[0].casefold() for word in find_words(term.translation)]
        index = edge + direction
        while 0 <= index < len(output.units) and abs(index - edge) <= _MAX_BRIDGE_UNITS + 1:
            unit, is_adjacent = output.units[index], index == edge + direction
            is_separate = _CLAUSE_PUNCTUATION.search(output.get_gap(index, index - direction))
            if is_separate or not self._is_free[index] or output.is_committed(index):
                break
            if unit.is_short:
                edge_words = words[:1] if direction < 0 else words[-1:]
                edge = index if is_adjacent and unit.text.casefold() in edge_words else edge
            else:
                is_aligned = index in alignment.candidate_indices
                is_repeat = unit.text.casefold() in words and (is_adjacent or is_aligned)
                # Before the span, a word that translates nothing else is usually a preposition.
                is_unclaimed = (
                    direction > 0
                    and is_aligned
                    and alignment.neighbor_attention[index] < _MIN_NEIGHBOR_ATTENTION
                )
                if not (is_repeat or is_unclaimed):
                    break
                edge = index
            index += direction
        return edge
