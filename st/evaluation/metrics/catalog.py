"""Describes every score that a result can have, in the order of the table columns."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from st.evaluation.metrics.lag import LAG_SCORERS, get_lag_key
from st.evaluation.metrics.registry import load_metric_class

# These have a fixed position in the tables. Any other text metric follows them.
_STANDARD_TEXT_METRICS = ("bleu", "chrf", "ter", "comet", "wer", "cer")


class MetricInfo(NamedTuple):
    title: str
    higher_is_better: bool = False
    decimal_places: int = 2
    shows_margin: bool = False  # whether tables add half of the confidence interval
    is_duration_ms: bool = False
    includes_compute_time: bool = False
    is_extra: bool = False  # a requested text metric other than the standard ones


def _describe_text_metric(name: str) -> MetricInfo:
    metric_class = load_metric_class(name)
    return MetricInfo(
        metric_class.title or metric_class.__name__,
        metric_class.higher_is_better,
        metric_class.decimal_places,
        metric_class.shows_margin,
        is_extra=name not in _STANDARD_TEXT_METRICS,
    )


def _describe_lag_metrics() -> dict[str, MetricInfo]:
    """Describe each variant of each lag metric. CU is computation-unaware, and CA computation-aware."""
    return {
        get_lag_key(name, is_long_form, with_compute): MetricInfo(
            f"{'Long' * is_long_form}{name.upper()} ({'CA' if with_compute else 'CU'})"
            f"{', ms' * (name != 'ap')}",
            is_duration_ms=name != "ap",
            includes_compute_time=with_compute,
        )
        for is_long_form, with_compute, name in product((False, True), (False, True), LAG_SCORERS)
    }


NON_TEXT_METRICS = {
    "asr_bleu": MetricInfo("ASR-BLEU", higher_is_better=True, shows_margin=True),
    "asr_chrf": MetricInfo("ASR-chrF", higher_is_better=True),
    "asr_wer": MetricInfo("ASR-WER"),
    "transcript_wer": MetricInfo("Transcript WER"),
    "suber": MetricInfo("SubER"),
    "cpl_ok": MetricInfo("Lines short enough, %", higher_is_better=True),
    "lpb_ok": MetricInfo("Two lines at most, %", higher_is_better=True),
    "cps_ok": MetricInfo("Time to read, %", higher_is_better=True),
    **_describe_lag_metrics(),
    "yaal_share": MetricInfo("Sentences in YAAL, %", higher_is_better=True, decimal_places=0),
    "start_offset_ca_ms": MetricInfo("First sound, ms", is_duration_ms=True, includes_compute_time=True),
    "end_offset_ca_ms": MetricInfo("Last sound, ms", is_duration_ms=True, includes_compute_time=True),
    "flicker": MetricInfo("Flicker"),
    "rtf": MetricInfo("RTF", decimal_places=3),
    "memory_mb": MetricInfo("Memory, MB", decimal_places=0),
    "parameters_m": MetricInfo("Parameters, M", decimal_places=0),
    "training_core_min": MetricInfo("Training, core-min", decimal_places=0),
    "training_gpu_min": MetricInfo("Training, GPU-min", decimal_places=0),
}


def build_catalog(extra_metrics: Sequence[str] = ()) -> dict[str, MetricInfo]:
    """Describe the built-in scores and the `extra_metrics`, by their key in results.json."""
    text_metrics = {name: _describe_text_metric(name) for name in (*_STANDARD_TEXT_METRICS, *extra_metrics)}
    return text_metrics | NON_TEXT_METRICS
