"""Whisper as it was published, with the heuristics for its known failures.

Whisper skips phrases, ends early and miscounts repeated words. Its cross-attention locates each token in the
audio well enough to detect all three. docs/architecture.md describes the methods.
"""

import logging
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Self, override

from st.asr.base import FinalOutput, FinalResult, PartialResult, RecognizerSettings, SegmentOptions
from st.asr.coverage import (
    LENIENT_THRESHOLDS,
    REORDERING_WINDOW_TOKENS,
    TRANSCRIPT_THRESHOLDS,
    AttentionPeak,
    Coverage,
    compute_coverage,
    find_committed_end_s,
    find_remainder_s,
    find_stall_s,
    find_transcript_skip_s,
    find_translation_gap_s,
)
from st.asr.encoder_decoder import EncoderDecoderRecognizer
from st.asr.repetition import RepetitionCorrector
from st.asr.segment_decoding import EncoderDecoderRecognition
from st.audio.segmenter import SpeechSegment
from st.decoding.constraints.base import DecodingConstraint
from st.decoding.draft import search_against_draft
from st.decoding.greedy import greedy_search
from st.decoding.hypothesis import Hypothesis, SearchContext
from st.decoding.incremental import IncrementalDecoder
from st.decoding.policies.base import SourceTimeline
from st.engine.requests import Job
from st.models.family import SpeechModel
from st.models.whisper import Whisper
from st.text.caption import Caption
from st.text.words import is_punctuation

log = logging.getLogger(__name__)


class WhisperRecognizer(EncoderDecoderRecognizer):
    beam_margin = math.log(10)  # a beam that is further behind seldom wins, unless it runs into a loop

    @override
    @classmethod
    def from_model(cls, model: SpeechModel, settings: RecognizerSettings) -> Self | None:
        if not isinstance(model, Whisper) or model.training_metadata.is_trained:
            return None
        if len(model.languages) == 1:
            log.info("%s knows only English, and takes all speech for English.", model.name)
        return cls(model, settings.hardware.load_runner(model), settings.exact, beam=settings.beam)

    @override
    def open_segment(self, options: SegmentOptions) -> _WhisperRecognition:
        return _WhisperRecognition(self, options)

    @override
    def describe_pairs(self) -> str:
        limit = "translates only into English" if self.model.targets else "was not trained to translate"
        return f"Whisper {self.name} {limit}"


class _WhisperDecoder(IncrementalDecoder):
    """Corrects the number of repetitions in each hypothesis, and locates its tokens in the audio."""

    corrector: RepetitionCorrector  # for the segment's current audio
    repetition_end_s: float | None = None  # where the speech of a corrected repetition at the end stops

    def find_attention_peaks(self, timeline: SourceTimeline, first_token: int) -> list[AttentionPeak]:
        """Return the attention peak of each token from the index `first_token` on, except punctuation."""
        tokens, alignment = self.hypothesis.tokens, self.hypothesis.alignment
        return [
            AttentionPeak(word.start, timeline.find_peak_s(alignment[index]))
            for word in self.get_words()
            for index in range(max(word.start, first_token), word.end)
            if not is_punctuation(self._vocabulary, tokens[index])
        ]

    @override
    def _postprocess_hypothesis(
        self, context: SearchContext, hypothesis: Hypothesis, constraint: DecodingConstraint | None
    ) -> Job[Hypothesis]:
        corrected = self._correct_repetitions(hypothesis)
        constrained = yield from super()._postprocess_hypothesis(context, corrected, constraint)
        if constrained.tokens == corrected.tokens:
            return constrained
        # The constraint searched again. If it made replacements, they index the tokens, which must then stay.
        self.repetition_end_s = None
        return constrained if constrained.replacements else self._correct_repetitions(constrained)

    def _correct_repetitions(self, hypothesis: Hypothesis) -> Hypothesis:
        correction = self.corrector.correct(hypothesis, self.committed_count)
        self.repetition_end_s = correction.end_s
        return correction.hypothesis


class _WhisperRecognition(EncoderDecoderRecognition[_WhisperDecoder]):
    """Finds speech that no token attends to. It cuts an open segment there, or reports it as omitted."""

    _corrector: RepetitionCorrector
    _has_reported_text = False

    @override
    def _set_speech(self, speech: SpeechSegment) -> None:
        super()._set_speech(speech)
        self._corrector = RepetitionCorrector(speech, self._timeline, self._recognizer.model.vocabulary)
        for decoder in self._decoders.values():
            decoder.corrector = self._corrector

    @override
    def _create_decoder(self, lang: str, beam: int) -> _WhisperDecoder:
        search = greedy_search if lang == self._source_lang else search_against_draft
        decoder = _WhisperDecoder(
            self._recognizer.model.vocabulary, beam, self._context.starts_sentence, search
        )
        decoder.corrector = self._corrector
        return decoder

    @override
    def _build_partial_result(self, previous_counts: Mapping[str, int]) -> PartialResult:
        peaks = {
            lang: self._find_peaks(lang, decoder, previous_counts[lang] - REORDERING_WINDOW_TOKENS)
            for lang, decoder in self._decoders.items()
        }
        skip_s = find_transcript_skip_s(self._speech, peaks, previous_counts, self._source_lang)
        if cut_s := skip_s or self._find_gap_cut_s(peaks, previous_counts):
            for lang, decoder in self._decoders.items():
                decoder.truncate(previous_counts[lang])
            return PartialResult(cut_s=cut_s)
        result = super()._build_partial_result(previous_counts)
        self._has_reported_text |= any(output.caption != Caption() for output in result.outputs.values())
        if all(decoder.has_ended for decoder in self._decoders.values()):
            return replace(result, cut_s=find_stall_s(self._speech, peaks.values()))
        return result

    @override
    def _collect_outputs(self, previous_counts: Mapping[str, int]) -> FinalResult:
        """End each text at the first speech that it skips."""
        outputs, transcribed_speech = {}, None
        for lang, decoder in self._decoders.items():
            # No segment can be inserted before reported text, even if that was only pending.
            fixed_count = max(1, previous_counts[lang]) if self._has_reported_text else 0
            coverage = self._compute_coverage(lang, decoder, fixed_count)
            if coverage.token_count:
                decoder.truncate(coverage.token_count)
            before, covered, after = coverage.split_speech(self._speech)
            outputs[lang] = FinalOutput(
                self._build_caption(decoder, covered, coverage.start_s), before, after
            )
            if lang == self._source_lang:
                transcribed_speech = covered
        return FinalResult(outputs, transcribed_speech=transcribed_speech)

    @override
    def _covers_speech(self, lang: str, decoder: _WhisperDecoder) -> bool:
        return self._compute_coverage(lang, decoder, fixed_count=0).is_complete

    def _find_gap_cut_s(
        self, peaks: Mapping[str, list[AttentionPeak]], previous_counts: Mapping[str, int]
    ) -> float | None:
        """Return where to cut the open segment if a translation skips speech, or an output ends in a loop.

        A translation with a gap is truncated to its `previous_counts`. If another output is already committed
        beyond that gap, the cut waits for a pause, and `finish` reports the gap for the translation alone.
        """
        speech, cuts_s = self._speech, []
        for lang, decoder in self._decoders.items():
            cut_s = find_remainder_s(speech, decoder.repetition_end_s, is_closed=False)
            if lang != self._source_lang and (
                gap_s := find_translation_gap_s(speech, peaks[lang], previous_counts[lang])
            ):
                decoder.truncate(previous_counts[lang])
                cut_s = gap_s
            if cut_s:
                cuts_s += [cut_s, max(cut_s, speech.find_last_pause_s(speech.duration_s))]
        committed_end_s = find_committed_end_s(peaks, previous_counts)
        return min((cut_s for cut_s in cuts_s if cut_s > committed_end_s), default=None)

    def _compute_coverage(self, lang: str, decoder: _WhisperDecoder, fixed_count: int) -> Coverage:
        """Return the speech that the finished `decoder` covers. Its first `fixed_count` tokens must stay."""
        thresholds = TRANSCRIPT_THRESHOLDS if lang == self._source_lang else LENIENT_THRESHOLDS
        coverage = compute_coverage(self._speech, self._find_peaks(lang, decoder), thresholds, fixed_count)
        if coverage.token_count or not decoder.repetition_end_s:
            return coverage
        end_s = find_remainder_s(self._speech, decoder.repetition_end_s, is_closed=True)
        return replace(coverage, remainder_starts_s=(end_s,) if end_s and end_s > coverage.start_s else ())

    def _find_peaks(self, lang: str, decoder: _WhisperDecoder, first_token: int = 0) -> list[AttentionPeak]:
        peaks = decoder.find_attention_peaks(self._timeline, first_token)
        if lang == self._source_lang:
            return peaks
        # A translated word with no counterpart attends to any pause, which would hide a gap around it.
        return [peak for peak in peaks if self._speech.is_voiced_at(peak.time_s)] or peaks
