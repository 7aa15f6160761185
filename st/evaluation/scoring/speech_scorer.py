"""Scores speech output: its content through an ASR transcript, and its start and end offsets."""

import math
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from st.evaluation.data.test_set import TestSet
from st.evaluation.metrics.base import Hypotheses, MetricContext, TextMetric
from st.evaluation.metrics.error_rates import WordErrorRate
from st.evaluation.metrics.output import SystemOutput
from st.evaluation.metrics.sacrebleu_metrics import Bleu, Chrf
from st.evaluation.metrics.statistics import MetricStatistics
from st.evaluation.scoring.asr_transcriber import AsrTranscriber
from st.evaluation.scoring.result import Result, split_into_sentences


class SpeechScorer:
    """Computes ASR-BLEU, ASR-chrF and ASR-WER, which always ignore case and punctuation."""

    def __init__(self, test_set: TestSet, transcriber: AsrTranscriber, context: MetricContext) -> None:
        self._test_set, self._transcriber = test_set, transcriber
        self._context = replace(context, plain=True)

    @cached_property
    def _metrics(self) -> dict[str, TextMetric]:
        context = self._context
        return {"asr_bleu": Bleu(context), "asr_chrf": Chrf(context), "asr_wer": WordErrorRate(context)}

    def add_scores(self, result: Result, files: list[Path], whole_talks: bool) -> None:
        """Transcribe `files`, one for each talk or each sentence, and add their scores to `result`."""
        transcripts = self._transcriber.transcribe_files(files, whole_talks)
        asr_run = replace(result.run, outputs=list(map(SystemOutput, transcripts)), whole_talks=whole_talks)
        texts = [sentence.text for sentence in split_into_sentences(asr_run, self._test_set)]
        result.speech_transcripts, result.speech_files = texts, [] if whole_talks else files
        if result.run.is_speech_only:
            pairs = zip(result.sentences, texts, strict=True)
            result.sentences = [replace(sentence, text=text) for sentence, text in pairs]
        hypotheses = Hypotheses(texts, transcripts, self._test_set.group_by_input(whole_talks))
        for key, metric in self._metrics.items():
            statistics = metric.compute_statistics(hypotheses)
            signature = statistics.signature and f"{statistics.signature}|{self._transcriber.signature}"
            result.statistics[key] = replace(statistics, signature=signature)
        _add_offsets(result)


def _add_offsets(result: Result) -> None:
    """Add SimulEval's StartOffset and EndOffset, averaged over the inputs that produced live speech."""
    outputs = result.run.outputs
    starts_ms = [output.sound_ms[0] if output.sound_ms else math.nan for output in outputs]
    ends_ms = [
        output.sound_ms[1] - (output.duration_ms or 0) if output.sound_ms else math.nan for output in outputs
    ]
    for key, offsets_ms in (("start_offset_ca_ms", starts_ms), ("end_offset_ca_ms", ends_ms)):
        statistics = MetricStatistics.from_scores(offsets_ms)
        if result.run.whole_talks:  # the values are per talk, so they cannot be resampled by sentence
            result.corpus_scores[key] = statistics.compute_score()
        else:
            result.statistics[key] = statistics
