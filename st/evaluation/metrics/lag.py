"""The latency metrics YAAL, AL, LAAL, DAL and AP, computed by OmniSTEval."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from omnisteval import __version__
from omnisteval.data import Instance
from omnisteval.scoring import ALScorer, APScorer, DALScorer, LAALScorer, YAALScorer

from st.evaluation.metrics.output import SystemOutput
from st.evaluation.metrics.statistics import MetricStatistics
from st.evaluation.metrics.units import is_unspaced

LAG_SCORERS = {"yaal": YAALScorer, "al": ALScorer, "laal": LAALScorer, "dal": DALScorer, "ap": APScorer}


def get_lag_key(name: str, is_long_form: bool, with_compute: bool) -> str:
    """Return the results.json key of a variant of the lag metric `name`, such as `long_yaal_ca_ms`."""
    return f"{'long_' * is_long_form}{name}{'_ca' * with_compute}{'_ms' * (name != 'ap')}"


def compute_yaal_coverage(statistics: Mapping[str, MetricStatistics], is_long_form: bool) -> float:
    """Return the percentage of sentences that YAAL counts, in the worse of its two variants.

    YAAL omits a sentence whose words were all emitted after the end of the audio. LAAL omits none.
    """

    def count_sentences(name: str, with_compute: bool) -> float:
        return statistics[get_lag_key(name, is_long_form, with_compute)].rows[:, 1].sum()

    percentages = (
        100 * count_sentences("yaal", with_compute) / total
        for with_compute in (False, True)
        if (total := count_sentences("laal", with_compute))
    )
    return min(percentages, default=math.nan)


def compute_lag_statistics(
    sentences: Sequence[SystemOutput],
    references: Sequence[str],
    lang: str,
    remaining_talk_ms: Sequence[float] | None,
) -> dict[str, MetricStatistics]:
    """Return the statistics of each lag metric, with and without compute time, by its results.json key.

    `remaining_talk_ms` has the time from each sentence's start to the end of its talk. If it is given, the
    long-form variants are computed.
    """
    unit, is_long_form = "char" if is_unspaced(lang) else "word", remaining_talk_ms is not None
    instances = [
        Instance(
            reference=reference.replace(" ", "") if unit == "char" and is_long_form else reference,
            latency_unit=unit,
            source_length=sentence.duration_ms,
            emission_cu=sentence.delays_ms,
            emission_ca=sentence.elapsed_ms,
            time_to_recording_end=remaining_talk_ms[index] if remaining_talk_ms else None,
            longform=is_long_form,
        )
        if reference and (sentence.duration_ms or 0) > 0
        else Instance()  # scored as NaN
        for index, (sentence, reference) in enumerate(zip(sentences, references, strict=True))
    ]
    statistics = {
        get_lag_key(name, is_long_form, with_compute): MetricStatistics.from_scores(
            [scorer(with_compute)([instance]) for instance in instances]
        )
        for with_compute in (False, True)
        for name, scorer in LAG_SCORERS.items()
    }
    first_key = next(iter(statistics))  # one signature is enough for all variants
    statistics[first_key] = replace(statistics[first_key], signature=f"unit:{unit}|omnisteval:{__version__}")
    return statistics
