"""The footnotes of a comparison's tables."""

from collections.abc import Iterator, Sequence

from st.evaluation.comparison import SIGNIFICANCE_LEVEL, ComparedResult, Comparison
from st.evaluation.data.recordings import compute_reference_coverage
from st.evaluation.data.test_set import UNKNOWN_SOURCE

_MIN_REFERENCE_COVERAGE = 0.7


def generate_notes(comparison: Comparison) -> Iterator[str]:
    """Yield sentences that describe the data, the symbols in the tables and the metrics' signatures."""
    test_set, entries = comparison.test_set, comparison.entries
    pair = test_set.target if test_set.source == UNKNOWN_SOURCE else f"{test_set.source}→{test_set.target}"
    yield f"{len(test_set.rows)} sentences, {pair}, data {test_set.digest[:12]}, seed {comparison.seed}."
    yield from _describe_segmentation(comparison)
    if len(entries) > 1:
        yield "± is half the 95% confidence interval."
    if baselines := "; ".join(_describe_baselines(entries)):
        yield f"* differs at p < {SIGNIFICANCE_LEVEL}, by paired randomization, from {baselines}."
    if comparison.curves:
        yield "Lag is without compute time (CU) and with it (CA)."
    if "start_offset_ca_ms" in comparison.metric_keys:
        yield "The first sound counts from the input's start and the last from its end, with compute time."
    if comparison.primary_lag_metric != "yaal":
        yield "Go by LAAL: YAAL omits the sentences whose words all came after the end, and here many did."
    for key, signature in comparison.signatures.items():
        yield f"{comparison.catalog[key].title}: {signature}"


def _describe_segmentation(comparison: Comparison) -> Iterator[str]:
    """Yield notes on which runs were resegmented, and a warning if much speech has no reference."""
    runs = [result.run for result in comparison.results if not result.run.has_text_input]
    if names := [run.name for run in runs if run.whole_talks]:
        scope = "" if len(names) == len(runs) else f" for {'; '.join(names)}"
        yield f"Whole talks{scope}, cut to the references afterwards."
        if (coverage := compute_reference_coverage(comparison.test_set)) < _MIN_REFERENCE_COVERAGE:
            yield f"The references cover only {coverage:.0%} of the talks: any other speech counts as errors."


def _describe_baselines(entries: Sequence[ComparedResult]) -> Iterator[str]:
    """Yield phrases that name the baselines of the significance tests."""
    runs = [entry.baseline.run for entry in entries if entry.baseline and not entry.result.run.is_oracle]
    has_several_modes = len({run.live for run in runs}) > 1
    if names := [f"{run.system} in the same mode" if has_several_modes else run.name for run in runs]:
        yield " or ".join(dict.fromkeys(names))
    if any(entry.result.run.is_oracle for entry in entries):
        yield "its cascade, for a true transcript"
