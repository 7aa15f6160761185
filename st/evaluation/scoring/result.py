"""A result: a run's output for each reference sentence, and its scores."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from unicodedata import normalize

from st.audio.spans import Span
from st.evaluation.data.run import Run
from st.evaluation.data.test_set import TestSet
from st.evaluation.metrics.error_rates import find_closest_reference
from st.evaluation.metrics.output import SystemOutput
from st.evaluation.metrics.resegmentation import assign_units_to_sentences
from st.evaluation.metrics.statistics import MetricStatistics
from st.evaluation.metrics.units import split_units


@dataclass
class Result:
    """The keys of `statistics` and `corpus_scores` are those of results.json."""

    run: Run
    sentences: list[SystemOutput]  # one for each reference, with times relative to that sentence's start
    statistics: dict[str, MetricStatistics] = field(default_factory=dict)
    corpus_scores: dict[str, float] = field(default_factory=dict)  # those with no per-sentence statistics
    speech_transcripts: list[str] = field(default_factory=list)  # of the speech output, for each reference
    speech_files: list[Path] = field(default_factory=list)  # one for each sentence, or none for whole talks

    @cached_property
    def texts(self) -> list[str]:
        return [normalize("NFC", sentence.text) for sentence in self.sentences]

    @property
    def is_live(self) -> bool:
        return any(output.delays_ms is not None for output in self.run.outputs)

    def compute_scores(self) -> dict[str, float]:
        """Return all defined scores. For example, YAAL is undefined if every word came after the end."""
        scores = {key: metric.compute_score() for key, metric in self.statistics.items()} | self.corpus_scores
        return {key: score for key, score in scores.items() if not math.isnan(score)}


def split_into_sentences(run: Run, test_set: TestSet) -> list[SystemOutput]:
    """Return the output of `run` for each row of `test_set`, resegmenting whole talks."""
    if not run.whole_talks:
        return run.outputs
    sentences: dict[int, SystemOutput] = {}
    tokenize = partial(split_units, lang=test_set.target)
    for talk, output in zip(test_set.talks, run.outputs, strict=True):
        indices = talk.sentence_indices
        spans = [test_set.spans[index] for index in indices]
        candidates = [[references[index] for index in indices] for references in test_set.reference_sets]
        references = find_closest_reference(output.text, candidates, tokenize)
        sentences.update(zip(indices, split_talk(output, spans, references, test_set.target), strict=True))
    return [sentences[index] for index in range(len(sentences))]


def split_talk(
    talk: SystemOutput, spans: Sequence[Span], references: Sequence[str], lang: str
) -> Iterator[SystemOutput]:
    """Yield the part of `talk` that aligns with each of `references`, timed from the start of its span."""
    units, unit_indices_by_sentence = split_units(talk.text, lang), [list[int]() for _ in spans]
    for unit_index, sentence_index in enumerate(assign_units_to_sentences(talk.text, references, lang)):
        unit_indices_by_sentence[sentence_index].append(unit_index)
    for span, unit_indices in zip(spans, unit_indices_by_sentence, strict=True):
        start_ms = 1000 * span.start_s
        duration_ms = 1000 * span.duration_s if span.duration_s else (talk.duration_ms or 0) - start_ms
        delays_ms, elapsed_ms = (
            times and [times[index] - start_ms for index in unit_indices]
            for times in (talk.delays_ms, talk.elapsed_ms)
        )
        text = "".join(units[index] for index in unit_indices).strip()
        yield SystemOutput(text, duration_ms, delays_ms, elapsed_ms)
