"""Compares results, with confidence intervals and significance tests: the content of results.json."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from st.errors import ConfigError
from st.evaluation.data.test_set import TestSet
from st.evaluation.metrics.catalog import NON_TEXT_METRICS, MetricInfo, build_catalog
from st.evaluation.metrics.significance import RESAMPLE_COUNT, compute_intervals, compute_p_values
from st.evaluation.scoring.result import Result

RESULTS_VERSION = 1
SIGNIFICANCE_LEVEL = 0.05
_MIN_YAAL_COVERAGE_PERCENT = 90
# A system's scores share one JSON object with these keys, which describe it and its provenance.
_SYSTEM_KEYS = """name system mode whole_talks intervals baseline p_values
config models software machine voice file file_sha256 data_sha256""".split()


def check_metric_name(name: str) -> None:
    """Raise `ConfigError` if the text metric `name` would overwrite another key of results.json."""
    if name in NON_TEXT_METRICS or name in _SYSTEM_KEYS:
        raise ConfigError(
            f"A text metric cannot be called {name!r}, which has another meaning in results.json."
        )


@dataclass(frozen=True)
class ComparedResult:
    """A result, with its scores in table order and their p-values against its `baseline`."""

    result: Result
    scores: dict[str, float]
    baseline: Result | None
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)
    p_values: dict[str, float] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.result.run.name

    @property
    def is_live(self) -> bool:
        return self.result.is_live

    def to_dict(self) -> dict[str, Any]:
        """Return its item in the `systems` list of results.json."""
        run = self.result.run
        return {
            "name": run.name,
            **{key: round(score, 4) for key, score in self.scores.items()},
            "system": run.system,
            "mode": "live" if self.is_live else "text" if run.has_text_input else "offline",
            "whole_talks": run.whole_talks,
            "intervals": {
                key: [round(low, 4), round(high, 4)] for key, (low, high) in self.intervals.items()
            },
            "baseline": self.baseline and self.baseline.run.name,
            "p_values": {key: round(p_value, 4) for key, p_value in self.p_values.items()},
            **run.provenance,
        }


@dataclass(frozen=True)
class Comparison:
    """The `results` on one `test_set`. `seed` seeds the resampling, and `catalog` describes the scores."""

    test_set: TestSet
    results: Sequence[Result]
    seed: int
    catalog: Mapping[str, MetricInfo] = field(default_factory=build_catalog)

    @cached_property
    def entries(self) -> list[ComparedResult]:
        entries = []
        for result in self.results:
            scores = result.compute_scores()
            ordered_scores = {key: scores[key] for key in self.catalog if key in scores}
            entries.append(ComparedResult(result, ordered_scores, self._find_baseline(result)))
        self._add_intervals(entries)
        self._add_p_values(entries)
        return entries

    @property
    def curves(self) -> dict[tuple[str, str], list[ComparedResult]]:
        """The live entries, by system and policy. Each group is a curve of quality against lag."""
        curves: dict[tuple[str, str], list[ComparedResult]] = {}
        for entry in self.entries:
            if entry.is_live:
                run = entry.result.run
                curves.setdefault((run.system, run.live.policy if run.live else ""), []).append(entry)
        return curves

    @property
    def primary_lag_metric(self) -> str:
        """YAAL, which depends least on the output length, unless it omits many of a system's sentences.

        Those are the late ones, so YAAL would favor that system. LAAL is used then.
        """
        coverage = min(entry.scores.get("yaal_share", 100) for entry in self.entries)
        return "yaal" if coverage >= _MIN_YAAL_COVERAGE_PERCENT else "laal"

    @property
    def metric_keys(self) -> list[str]:
        """The keys of the scores that any result has, in table order."""
        return [key for key in self.catalog if any(key in entry.scores for entry in self.entries)]

    @property
    def extra_metric_keys(self) -> list[str]:
        return [key for key in self.metric_keys if self.catalog[key].is_extra]

    @property
    def signatures(self) -> dict[str, str]:
        return {
            key: statistics.signature
            for result in self.results
            for key, statistics in result.statistics.items()
            if statistics.signature
        }

    def to_dict(self) -> dict[str, Any]:
        """Return the content of results.json."""
        test_set = self.test_set
        return {
            "version": RESULTS_VERSION,
            "data": {
                "source": test_set.source,
                "target": test_set.target,
                "sentences": len(test_set.rows),
                "sha256": test_set.digest,
            },
            "seed": self.seed,
            "resamples": RESAMPLE_COUNT,
            "signatures": self.signatures,
            "systems": [entry.to_dict() for entry in self.entries],
        }

    def _find_baseline(self, result: Result) -> Result | None:
        """Return the first system's result in the same mode, or None if that is `result` itself.

        With only one system, the baseline is its first result. That of an oracle run is its own cascade.
        """
        run, peers = result.run, [other for other in self.results if other.is_live == result.is_live]
        first_system_results = [other for other in peers if other.run.system == peers[0].run.system]
        if run.is_oracle:
            baseline = next(other for other in peers if other.run.system == run.system)
        elif len(first_system_results) == len(peers):
            baseline = peers[0]
        else:
            baseline = next((other for other in first_system_results if other.run.live == run.live), peers[0])
        return None if baseline is result else baseline

    def _add_intervals(self, entries: Sequence[ComparedResult]) -> None:
        cells = [(entry, key) for entry in entries for key in entry.scores if key in entry.result.statistics]
        intervals = compute_intervals([entry.result.statistics[key] for entry, key in cells], self.seed)
        for (entry, key), interval in zip(cells, intervals, strict=True):
            entry.intervals[key] = interval

    def _add_p_values(self, entries: Sequence[ComparedResult]) -> None:
        """Test each score against the baseline's, except the scores that include compute time.

        The machine's speed shifts those for all sentences of a run together, so they are not independent.
        """
        cells, pairs = [], []
        for entry in entries:
            if entry.baseline is None:
                continue
            baseline_scores = entry.baseline.compute_scores()
            for key in entry.intervals:
                if key in baseline_scores and not self.catalog[key].includes_compute_time:
                    cells.append((entry, key))
                    pairs.append((entry.result.statistics[key], entry.baseline.statistics[key]))
        for (entry, key), p_value in zip(cells, compute_p_values(pairs, self.seed), strict=True):
            entry.p_values[key] = p_value
