"""Selects the rows and columns of a comparison's tables, independently of the output format."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import product

from st.evaluation.comparison import SIGNIFICANCE_LEVEL, ComparedResult, Comparison
from st.evaluation.metrics.catalog import MetricInfo
from st.evaluation.metrics.lag import get_lag_key

_COST_KEYS = ("rtf", "memory_mb", "parameters_m", "training_core_min", "training_gpu_min")


@dataclass(frozen=True)
class Cell:
    text: str
    margin: str = ""  # half of the confidence interval
    is_best: bool = False
    is_significant: bool = False


@dataclass(frozen=True)
class Table:
    """The first column holds names, and the others hold scores."""

    title: str
    headings: list[str]
    rows: list[list[Cell]]


def build_summary_tables(comparison: Comparison) -> list[Table]:
    """Return one table with all scores of a single result, or else the main scores, offline and live."""
    entries, test_set, catalog = comparison.entries, comparison.test_set, comparison.catalog
    if len(entries) == 1:
        return [_build_single_result_table(entries[0], catalog)]
    quality_keys = ["wer", "cer"] if test_set.source == test_set.target else ["bleu", "chrf", "comet"]
    quality_keys += [*comparison.extra_metric_keys, "asr_bleu"]
    offline_keys = (*quality_keys, "ter", "transcript_wer", "suber", *_COST_KEYS)
    lag_keys = (
        get_lag_key(comparison.primary_lag_metric, *variant) for variant in product((False, True), repeat=2)
    )
    live_keys = (*quality_keys, *lag_keys, "start_offset_ca_ms", "end_offset_ca_ms", "flicker", "rtf")
    tables = [
        _build_table("Offline", [entry for entry in entries if not entry.is_live], offline_keys, catalog),
        _build_table("Live", [entry for entry in entries if entry.is_live], live_keys, catalog),
    ]
    return [table for table in tables if table.rows]


def build_full_table(comparison: Comparison) -> Table:
    """Return the table of every score of every result."""
    return _build_table("All scores", comparison.entries, comparison.metric_keys, comparison.catalog)


def _build_single_result_table(entry: ComparedResult, catalog: Mapping[str, MetricInfo]) -> Table:
    """Return a table with a row for each score of `entry`."""
    rows = []
    for key, score in entry.scores.items():
        metric = catalog[key]
        interval = " to ".join(_format_score(bound, metric) for bound in entry.intervals.get(key, ()))
        rows.append([Cell(metric.title), Cell(_format_score(score, metric)), Cell(interval)])
    return Table(entry.name, ["Metric", "Score", "95% interval"], rows)


def _build_table(
    title: str,
    entries: Sequence[ComparedResult],
    requested_keys: Collection[str],
    catalog: Mapping[str, MetricInfo],
) -> Table:
    """Return a table with a row for each of `entries`, and a column for each requested score that any has."""
    keys = [key for key in catalog if key in requested_keys and any(key in entry.scores for entry in entries)]
    ranked_entries = [entry for entry in entries if not entry.result.run.is_oracle]
    best_scores = {}
    for key in keys:
        if len(scores := [entry.scores[key] for entry in ranked_entries if key in entry.scores]) > 1:
            best_scores[key] = (max if catalog[key].higher_is_better else min)(scores)

    def build_cell(entry: ComparedResult, key: str) -> Cell:
        if key not in entry.scores:
            return Cell("")
        metric, score = catalog[key], entry.scores[key]
        low, high = entry.intervals.get(key, (0, 0))
        return Cell(
            f"{score:.0f}" if metric.is_duration_ms else _format_score(score, metric),
            f"{(high - low) / 2:.{max(0, metric.decimal_places - 1)}f}" if metric.shows_margin else "",
            is_best=score == best_scores.get(key),
            is_significant=entry.p_values.get(key, 1) < SIGNIFICANCE_LEVEL,
        )

    rows = [[Cell(entry.name), *(build_cell(entry, key) for key in keys)] for entry in entries]
    return Table(title, ["System", *(catalog[key].title for key in keys)], rows)


def _format_score(score: float, metric: MetricInfo) -> str:
    return f"{score:.{metric.decimal_places}f}"
