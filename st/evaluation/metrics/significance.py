"""Bootstrap confidence intervals and paired significance tests.

Drawing the samples is the slow part, so all metrics share each draw, which `scipy.stats` cannot do.
"""

from collections.abc import Callable, Sequence

import numpy as np

from st.evaluation.metrics.statistics import MetricStatistics

RESAMPLE_COUNT = 2000
_BATCH_SIZE = 100  # resamples


def compute_intervals(statistics: Sequence[MetricStatistics], seed: int) -> list[tuple[float, float]]:
    """Return the 95% confidence interval of each of `statistics`, by the bootstrap over sentences."""
    generator = np.random.default_rng(seed)

    def draw_multiplicities(count: int) -> np.ndarray:
        return np.bincount(generator.integers(count, size=count), minlength=count)

    resampled_sums = _compute_weighted_sums([metric.rows for metric in statistics], draw_multiplicities)
    bounds = (
        np.nanpercentile(_score_resamples(metric, sums), [2.5, 97.5])
        for metric, sums in zip(statistics, resampled_sums, strict=True)
    )
    return [(float(low), float(high)) for low, high in bounds]


def compute_p_values(pairs: Sequence[tuple[MetricStatistics, MetricStatistics]], seed: int) -> list[float]:
    """Return the two-sided p-value of each pair, by approximate randomization (Riezler and Maxwell, 2005)."""
    generator, p_values = np.random.default_rng(seed), []
    swapped_sums = _compute_weighted_sums(
        [second.rows - first.rows for first, second in pairs], lambda count: generator.integers(2, size=count)
    )
    for (first, second), swapped in zip(pairs, swapped_sums, strict=True):
        first_scores = _score_resamples(first, first.rows.sum(0) + swapped)
        second_scores = _score_resamples(second, second.rows.sum(0) - swapped)
        observed_difference = abs(first.compute_score() - second.compute_score())
        extreme_count = int((abs(first_scores - second_scores) >= observed_difference - 1e-9).sum())
        p_values.append((extreme_count + 1) / (RESAMPLE_COUNT + 1))
    return p_values


def _compute_weighted_sums(
    tables: Sequence[np.ndarray], draw_weights: Callable[[int], np.ndarray]
) -> list[np.ndarray]:
    """Return randomly weighted column sums [resamples, statistics] of each table [sentences, statistics].

    `draw_weights` takes the sentence count, and returns one weight for each sentence.
    """
    if not tables:
        return []
    joined = np.hstack(tables)
    batches = (
        np.array([draw_weights(len(joined)) for _ in range(_BATCH_SIZE)], float)
        for _ in range(RESAMPLE_COUNT // _BATCH_SIZE)
    )
    sums = np.concatenate([weights @ joined for weights in batches])
    return np.hsplit(sums, np.cumsum([table.shape[1] for table in tables])[:-1])


def _score_resamples(statistics: MetricStatistics, sums: np.ndarray) -> np.ndarray:
    return np.array([statistics.score_sums(row) for row in sums.tolist()])
