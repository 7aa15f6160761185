"""Word and character error rates, which ignore case and punctuation."""

from collections.abc import Callable, Sequence

import numpy as np
from rapidfuzz.distance import Levenshtein

from st.evaluation.metrics.base import Hypotheses, TextMetric
from st.evaluation.metrics.statistics import MetricStatistics
from st.evaluation.metrics.units import is_unspaced, normalize_text, split_units


def find_closest_reference(
    text: str, candidates: Sequence[Sequence[str]], tokenize: Callable[[str], Sequence[str]]
) -> Sequence[str]:
    """Return the non-empty candidate, a list of sentences, with the smallest edit distance to `text`.

    Ties go to the longest and then by text, so the order of `candidates` does not matter.
    """
    if len(candidates) == 1:
        return candidates[0]
    hypothesis = tokenize(text)

    def get_rank(sentences: Sequence[str]) -> tuple[bool, int, int, Sequence[str]]:
        reference = tokenize(" ".join(sentences))
        return not reference, Levenshtein.distance(reference, hypothesis), -len(reference), sentences

    return min(candidates, key=get_rank)


class WordErrorRate(TextMetric):
    """WER in percent, against the closest reference. Scripts without spaces count characters as words.

    A talk is aligned as a whole, so a word on the wrong side of a sentence boundary is not an error.
    """

    title = "WER"
    higher_is_better = False

    def compute_statistics(self, hypotheses: Hypotheses) -> MetricStatistics:
        """Return 100 times the error count, and the reference length, for each sentence."""
        reference_sets = self.context.reference_sets
        rows = np.zeros((len(reference_sets[0]), 2))
        for indices, text in zip(hypotheses.input_sentence_indices, hypotheses.input_texts, strict=True):
            candidates = [[references[index] for index in indices] for references in reference_sets]
            sentences = find_closest_reference(text, candidates, self._tokenize_text)
            reference = self._tokenize_text(" ".join(sentences))
            ends = np.cumsum([len(self._tokenize_text(sentence)) for sentence in sentences])
            # For CER, this distributes the spaces between the sentences among them.
            ends = np.round(ends * len(reference) / max(1, ends[-1]))
            positions = [edit.src_pos for edit in Levenshtein.editops(reference, self._tokenize_text(text))]
            error_counts = np.bincount(np.searchsorted(ends[:-1], positions, "right"), minlength=len(indices))
            rows[indices] = np.column_stack([100 * error_counts, np.diff(ends, prepend=0)])
        return MetricStatistics(rows)

    def _tokenize_text(self, text: str) -> list[str]:
        return [unit.strip() for unit in split_units(normalize_text(text), self.context.target_lang)]


class CharacterErrorRate(WordErrorRate):
    """CER in percent. A space counts as a character only if the script uses spaces."""

    title = "CER"
    shows_margin = False

    def _tokenize_text(self, text: str) -> list[str]:
        if is_unspaced(self.context.target_lang):
            return super()._tokenize_text(text)
        return list(normalize_text(text))
