"""Scores runs against a test set, with every metric that applies to them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from st.errors import ConfigError
from st.evaluation.data.run import Run
from st.evaluation.data.test_set import TestSet
from st.evaluation.metrics.base import Hypotheses, MetricContext
from st.evaluation.metrics.error_rates import WordErrorRate
from st.evaluation.metrics.lag import compute_lag_statistics, compute_yaal_coverage
from st.evaluation.metrics.registry import DEFAULT_METRICS, load_metric_class
from st.evaluation.metrics.statistics import MetricStatistics
from st.evaluation.metrics.subtitles import compute_suber, compute_subtitle_compliance
from st.evaluation.runners.speech import TextToSpeech
from st.evaluation.scoring.asr_transcriber import AsrTranscriber
from st.evaluation.scoring.result import Result, split_into_sentences
from st.evaluation.scoring.speech_scorer import SpeechScorer
from st.text.subtitles.cues import Cue
from st.utils.progress import create_progress_bars


class Scorer:
    """Construct it before any system runs: it raises `ConfigError` if a metric cannot score the test set."""

    def __init__(
        self,
        test_set: TestSet,
        transcriber: AsrTranscriber,
        *,
        extra_metrics: Sequence[str] = (),
        tokenizer: str | None = None,
        plain: bool = False,
        comet_model: str | None = None,
        reference_subtitles: Sequence[Sequence[Cue]] = (),
        tts: TextToSpeech | None = None,
    ) -> None:
        """`extra_metrics` are names in the metric registry. `reference_subtitles` has each talk's cues.

        `transcriber` transcribes speech output. If `tts` is given, it speaks the runs that have only text.
        """
        self._test_set, self._reference_subtitles, self._tts = test_set, reference_subtitles, tts
        context = MetricContext(
            reference_sets=test_set.reference_sets,
            target_lang=test_set.target,
            source_lang=test_set.source,
            transcripts=test_set.transcripts,
            tokenizer=tokenizer,
            plain=plain,
            comet_model=comet_model,
        )
        names = dict.fromkeys([*DEFAULT_METRICS, *(["comet"] if comet_model else []), *extra_metrics])
        self._text_metrics = {name: load_metric_class(name)(context) for name in names}
        self._transcript_wer = WordErrorRate(MetricContext([test_set.transcripts], test_set.source))
        self._speech_scorer = SpeechScorer(test_set, transcriber, context)

    def score_runs(self, runs: Sequence[Run], output_directory: Path) -> list[Result]:
        """Return the result of each of `runs`. Synthesized speech is saved under `output_directory`."""
        with create_progress_bars() as progress:
            results = [
                Result(run, split_into_sentences(run, self._test_set), corpus_scores=dict(run.cost))
                for run in progress.track(runs, description="Aligning")
            ]
            text_results = [result for result in results if not result.run.is_speech_only]
            for name in progress.track(self._text_metrics if text_results else (), description="Scoring"):
                self._add_text_metric(name, text_results)
        for result in text_results:
            self._add_transcript_wer(result)
            self._add_lag_metrics(result)
            result.corpus_scores |= self._compute_display_scores(result.run)
        for result in results:
            self._add_speech_metrics(result, output_directory)
        return results

    def _add_text_metric(self, name: str, results: Sequence[Result]) -> None:
        """Compute the statistics of the metric `name`, and store them in each of `results`."""
        batch = [
            Hypotheses(
                result.texts,
                [output.text for output in result.run.outputs],
                self._test_set.group_by_input(result.run.whole_talks),
            )
            for result in results
        ]
        batch_statistics = self._text_metrics[name].compute_batch_statistics(batch)
        for result, statistics in zip(results, batch_statistics, strict=True):
            _check_statistics(name, statistics, len(result.sentences))
            result.statistics[name] = statistics

    def _add_transcript_wer(self, result: Result) -> None:
        """Score the intermediate transcripts of a cascade, if `result` has them."""
        run = result.run
        if transcripts := [output.transcript for output in run.outputs if output.transcript is not None]:
            hypotheses = Hypotheses((), transcripts, self._test_set.group_by_input(run.whole_talks))
            result.statistics["transcript_wer"] = self._transcript_wer.compute_statistics(hypotheses)

    def _add_lag_metrics(self, result: Result) -> None:
        if not result.is_live:
            return
        test_set, is_long_form = self._test_set, result.run.whole_talks
        remaining_talk_ms = test_set.compute_remaining_talk_ms() if is_long_form else None
        result.statistics |= compute_lag_statistics(
            result.sentences, test_set.references, test_set.target, remaining_talk_ms
        )
        result.corpus_scores["yaal_share"] = compute_yaal_coverage(result.statistics, is_long_form)

    def _compute_display_scores(self, run: Run) -> dict[str, float]:
        """Return the flicker of a live `run`, and the scores of its subtitles if it has any."""
        scores = {}
        if run.live:
            unit_count = sum(len(output.delays_ms or ()) for output in run.outputs)
            scores["flicker"] = sum(output.erased or 0 for output in run.outputs) / max(1, unit_count)
        if subtitles := [output.cues for output in run.outputs if output.cues is not None]:
            scores |= compute_subtitle_compliance([cue for cues in subtitles for cue in cues])
        if subtitles and self._reference_subtitles:
            scores["suber"] = compute_suber(subtitles, self._reference_subtitles, self._test_set.target)
        return scores

    def _add_speech_metrics(self, result: Result, output_directory: Path) -> None:
        run = result.run
        if run.speech_files:
            self._speech_scorer.add_scores(result, run.speech_files, run.whole_talks)
        elif self._tts:
            files = self._tts.synthesize_texts(run, result.texts, output_directory)
            self._speech_scorer.add_scores(result, files, whole_talks=False)


def _check_statistics(metric_name: str, statistics: object, sentence_count: int) -> None:
    """Raise `ConfigError` unless a metric, which may be a plug-in, returned valid `statistics`."""
    rows = statistics.rows if isinstance(statistics, MetricStatistics) else None
    if not (isinstance(rows, np.ndarray) and rows.ndim == 2 and len(rows) == sentence_count):
        raise ConfigError(
            f"The metric {metric_name!r} must return MetricStatistics with one row for each of the "
            f"{sentence_count} sentences."
        )
    if not np.isfinite(rows).all():
        raise ConfigError(f"The metric {metric_name!r} returned statistics that are not finite.")
