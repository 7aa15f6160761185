"""The data of the report's charts: quality against lag, and quality by sentence length.

A template draws them as inline SVG, which follows the page's color scheme and needs no plotting library.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from typing import NamedTuple

from st.evaluation.comparison import ComparedResult, Comparison
from st.evaluation.metrics.lag import get_lag_key
from st.evaluation.metrics.units import is_unspaced, split_units

_SPEECH_LAG_KEY = "start_offset_ca_ms"
_LENGTH_BUCKET_COUNT = 4


class Point(NamedTuple):
    x: float
    y: float
    label: str


@dataclass(frozen=True)
class Series:
    name: str
    color_index: int  # identifies the system
    shape_index: int  # identifies the policy
    points: list[Point]


@dataclass(frozen=True)
class Axis:
    title: str
    ticks: dict[float, str]  # the label for each value
    low: float
    high: float

    @classmethod
    def from_values(cls, title: str, values: Sequence[float]) -> Axis:
        """Return an axis that spans `values`, with about five ticks at round numbers."""
        min_step = (max(values) - min(values)) / 5 or 1
        magnitude = 10 ** math.floor(math.log10(min_step))
        step = next(magnitude * factor for factor in (1, 2, 5, 10) if magnitude * factor >= min_step)
        first, last = math.ceil(min(values) / step - 1), math.floor(max(values) / step + 1)
        ticks = {index * step: f"{index * step:.6g}" for index in range(first, last + 1)}
        return cls(title, ticks, first * step, last * step)

    def normalize_value(self, value: float) -> float:
        """Return the position of `value` on the axis, from 0 at `low` to 1 at `high`."""
        return (value - self.low) / (self.high - self.low)


@dataclass(frozen=True)
class Chart:
    x: Axis
    y: Axis
    series: list[Series]
    reference_lines: list[Series]  # horizontal, each at the y of its only point

    @property
    def line_count(self) -> int:
        return len(self.series) + len(self.reference_lines)


def assign_colors(comparison: Comparison) -> dict[str, int]:
    """Return the color index of each system, by its name."""
    systems = dict.fromkeys(result.run.system for result in comparison.results)
    return {system: index for index, system in enumerate(systems)}


def build_lag_charts(comparison: Comparison) -> list[Chart]:
    """Return a chart of each quality metric against lag, without and with compute time."""
    runs = [entry.result.run for curve in comparison.curves.values() for entry in curve]
    lag_name = (
        "Long" if all(run.whole_talks for run in runs) else ""
    ) + comparison.primary_lag_metric.upper()
    charts = []
    for key, with_compute in product(_select_quality_keys(comparison), (False, True)):
        if series := list(_build_lag_series(comparison, key, with_compute)):
            offline_lines = list(_build_offline_lines(comparison, key))
            title = f"{lag_name} {'with' if with_compute else 'without'} compute time, s"
            title = "First sound, s" if key == "asr_bleu" else title
            x_axis = Axis.from_values(title, [point.x for line in series for point in line.points])
            y_axis = _build_y_axis(comparison.catalog[key].title, series + offline_lines)
            charts.append(Chart(x_axis, y_axis, series, offline_lines))
    return charts


def build_length_charts(comparison: Comparison, entries: Sequence[ComparedResult]) -> list[Chart]:
    """Return a chart of each quality metric by reference length, with a series for each of `entries`."""
    lang, colors = comparison.test_set.target, assign_colors(comparison)
    buckets = _bucket_by_length([len(split_units(text, lang)) for text in comparison.test_set.references])
    title = f"{'Characters' if is_unspaced(lang) else 'Words'} in the reference (sentences)"
    ticks = {float(x): f"{label} ({len(indices)})" for x, (label, indices) in enumerate(buckets.items())}
    x_axis, charts = Axis(title, ticks, -0.5, len(ticks) - 0.5), []
    for key in _select_quality_keys(comparison):
        series = []
        for entry in (entry for entry in entries if key in entry.scores):
            run, scores = entry.result.run, map(entry.result.statistics[key].compute_score, buckets.values())
            points = [
                Point(x, y, f"{entry.name}: {y:.1f}") for x, y in enumerate(scores) if not math.isnan(y)
            ]
            series.append(Series(entry.name, colors[run.system], int(run.is_oracle), points))
        if series:
            y_axis = _build_y_axis(comparison.catalog[key].title, series)
            charts.append(Chart(x_axis, y_axis, series, reference_lines=[]))
    return charts


def _select_quality_keys(comparison: Comparison) -> list[str]:
    """Return the keys of the metrics to chart."""
    test_set = comparison.test_set
    keys = ("wer", "cer") if test_set.source == test_set.target else ("chrf", "bleu")
    return [
        key for key in (*keys, *comparison.extra_metric_keys, "asr_bleu") if key in comparison.metric_keys
    ]


def _build_lag_series(comparison: Comparison, quality_key: str, with_compute: bool) -> Iterator[Series]:
    """Yield a series for each system and policy, with a point (lag in seconds, score) for each latency."""
    colors, title = assign_colors(comparison), comparison.catalog[quality_key].title
    policies = list(dict.fromkeys(policy for _, policy in comparison.curves))
    for (system, policy), entries in comparison.curves.items():
        points = []
        for entry in entries:
            lag_key = get_lag_key(comparison.primary_lag_metric, entry.result.run.whole_talks, with_compute)
            if quality_key == "asr_bleu":  # speech has its own lag, which always includes compute time
                lag_key = _SPEECH_LAG_KEY if with_compute else ""
            if {lag_key, quality_key} <= entry.scores.keys():
                lag_s, score = entry.scores[lag_key] / 1000, entry.scores[quality_key]
                points.append(Point(lag_s, score, f"{entry.name}: {title} {score:.1f} at {lag_s:.2f} s"))
        if points:
            name = f"{system}, {policy}" if policy else system
            yield Series(name, colors[system], policies.index(policy), sorted(points))


def _build_offline_lines(comparison: Comparison, quality_key: str) -> Iterator[Series]:
    """Yield a reference line at the offline score of each system."""
    colors = assign_colors(comparison)
    for entry in comparison.entries:
        run = entry.result.run
        if quality_key in entry.scores and not (entry.is_live or run.is_oracle):
            yield Series(
                f"{run.name}, offline", colors[run.system], 0, [Point(0, entry.scores[quality_key], "")]
            )


def _bucket_by_length(lengths: Sequence[int]) -> dict[str, list[int]]:
    """Group the indices of `lengths` into buckets of similar size. The keys label their length ranges."""
    sorted_lengths = sorted(lengths)
    lower_bounds = {
        sorted_lengths[len(lengths) * bucket // _LENGTH_BUCKET_COUNT]
        for bucket in range(_LENGTH_BUCKET_COUNT)
    }
    buckets = {}
    for low, high in pairwise([*sorted(lower_bounds), sorted_lengths[-1] + 1]):
        label = f"{low}–{high - 1}" if high - low > 1 else str(low)
        buckets[label] = [index for index, length in enumerate(lengths) if low <= length < high]
    return buckets


def _build_y_axis(title: str, series: Sequence[Series]) -> Axis:
    return Axis.from_values(title, [point.y for line in series for point in line.points])
