"""Sufficient statistics of a corpus-level metric, from which any subset or resample can be scored."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np


def _compute_ratio(sums: Sequence[float]) -> float:
    return sums[0] / sums[1] if sums[1] else math.nan


@dataclass(frozen=True)
class MetricStatistics:
    """A row of additive statistics for each sentence, and the function that scores their column sums.

    By default the columns are a numerator and a denominator, and the score is the ratio of their sums.
    """

    rows: np.ndarray  # [sentences, statistics]
    score_sums: Callable[[Sequence[float]], float] = _compute_ratio
    signature: str = ""  # the settings and versions that the score depends on

    @classmethod
    def from_scores(cls, scores: Sequence[float], signature: str = "") -> MetricStatistics:
        """Return the statistics of the mean of the per-sentence `scores`, ignoring those that are NaN."""
        is_defined = ~np.isnan(scores)
        return cls(np.column_stack([np.where(is_defined, scores, 0.0), is_defined]), signature=signature)

    def compute_score(self, sentence_indices: Sequence[int] | slice = slice(None)) -> float:
        """Return the score of the sentences at `sentence_indices`, or NaN if it is undefined."""
        return self.score_sums(self.rows[sentence_indices].sum(0).tolist())
