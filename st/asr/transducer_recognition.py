"""Recognizes one segment with a transducer, with the checks for its known failures.

It emits blanks through some speech, hallucinates the end of an unfinished sentence, and drifts into
other languages. docs/architecture.md describes the methods.
"""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Protocol, override

import numpy as np

from st.asr.base import (
    Candidate,
    FinalOutput,
    FinalResult,
    LanguageDetection,
    OutputRequest,
    PartialResult,
    Policies,
    SegmentOptions,
    SegmentRecognition,
)
from st.asr.context import DecodingContext
from st.asr.drift import DriftDetector
from st.asr.language_detection import SHORT_SPEECH_S
from st.asr.name_boosting import search_with_names
from st.asr.noise import is_noise
from st.asr.transducer_text import Gap, TransducerText
from st.audio.samples import NO_SAMPLES, SAMPLE_RATE
from st.audio.segmenter import SpeechSegment
from st.decoding.transducer import Emissions, TransducerContext, shift_emissions
from st.engine.fastconformer_encoder import FullContextEncoder, StreamingEncoder
from st.engine.requests import Job
from st.models.transducer import Transducer
from st.text.sentences import is_sentence_end

_PADDING_FRAMES = 5  # of silence, on each side of speech that is recognized alone
_DRIFT_TIMEOUT_S = 2.5  # an unfinished ending is often hallucinated in English, and then corrected


class LoadedTransducer(Protocol):
    """What a recognition needs of `TransducerRecognizer`, which documents the methods."""

    model: Transducer
    beam: int
    drift_detector: DriftDetector | None

    def create_encoder(self, wait_s: float) -> FullContextEncoder | StreamingEncoder: ...

    def build_search_context(self, states: np.ndarray | None, lang: str) -> TransducerContext: ...


class TransducerRecognition(SegmentRecognition):
    """The audio is encoded in `update` and `finish`, which may encode more of it after they see the text."""

    def __init__(self, recognizer: LoadedTransducer, options: SegmentOptions) -> None:
        self._recognizer, self._options = recognizer, options
        self._starts_sentence = (
            isinstance(options.context, DecodingContext) and options.context.starts_sentence
        )
        self._text = TransducerText(recognizer.model, self._starts_sentence)
        self._encoder: FullContextEncoder | StreamingEncoder | None = None
        self._samples = NO_SAMPLES  # those that were last encoded
        self._path: Emissions = ()  # the last search's best result; committed text may differ
        self._path_committed_count = 0  # how many of its tokens correspond to committed text
        self._reported_tokens: tuple[int, ...] = ()  # at the previous update, if it reported any
        self._reported_s = 0.0  # the segment's duration at the last update that reported text
        self._is_cut = False
        self._speech: SpeechSegment  # set by `encode`
        self._lang: str  # set by `update` and `finish`
        self._search_context: TransducerContext  # set by `_decode`

    @override
    def encode(self, speech: SpeechSegment, is_closed: bool) -> Job[LanguageDetection]:
        yield from ()
        self._speech, languages = speech, self._recognizer.model.languages
        return LanguageDetection(dict.fromkeys(languages, 1 / len(languages)))

    @override
    def update(self, request: OutputRequest, policies: Policies) -> Job[PartialResult]:
        if not request.text_langs:
            return PartialResult()
        self._lang, text, speech, policy = request.source_lang, self._text, self._speech, policies.default
        self._encoder = self._encoder or self._recognizer.create_encoder(policy.wait_s)
        yield from self._decode(is_final=False, high_accuracy=False)
        if self._encoder.is_refresh_due and (self._find_gaps() or self._has_drifted(text)):
            yield from self._decode(is_final=False, high_accuracy=True)
        if self._has_drifted(text):
            return self._handle_drift()
        state = text.build_policy_input(
            self._reported_tokens, speech.duration_s, len(self._search_context.frames)
        )
        # A streaming model has waited for its chunk already, and never revises a frame.
        stable_count = (
            len(text.emissions) if self._recognizer.model.is_streaming else policy.count_stable_tokens(state)
        )
        gap = next(iter(self._find_gaps()), None)
        text.commit_words(min(stable_count, gap.token_index) if gap else stable_count)
        self._path_committed_count += text.committed_count - state.committed_token_count
        self._reported_tokens, self._reported_s = text.hypothesis.tokens, speech.duration_s
        cut_s = gap.find_cut_s(speech) if gap else None
        self._is_cut = cut_s is not None
        return PartialResult({self._lang: text.get_partial_text()}, cut_s)

    @override
    def finish(self, request: OutputRequest) -> Job[FinalResult]:
        if not request.text_langs:
            return FinalResult()
        self._lang, text = request.source_lang, self._text
        self._encoder = self._encoder or self._recognizer.create_encoder(wait_s=math.inf)
        is_short = self._speech.voiced_s < SHORT_SPEECH_S and not text.committed_count
        if is_short:
            text.set_emissions((yield from self._recognize_alone(self._speech)).emissions)
        else:
            yield from self._decode(is_final=True, high_accuracy=bool(request.nbest_langs))
        if self._has_drifted(text, is_short):
            return self._finish_before_drift()
        # Alternatives come from the segment's own encoding, and would lack any words from another.
        has_other_encoding = is_short or (yield from self._recover_gaps())
        if not text.committed_count and is_noise(self._speech, 0, text.hypothesis.log_probs):
            return FinalResult(is_noise=True)
        caption, alternatives = text.build_caption(self._speech), {}
        if request.nbest_langs and caption.words and not has_other_encoding:
            alternatives[self._lang] = yield from self._search_alternatives()
        ends_sentence = bool(caption.words) and is_sentence_end(caption.words[-1].text, "", self._lang)
        return FinalResult(
            {self._lang: FinalOutput(caption)},
            alternatives=alternatives,
            next_context=DecodingContext(ends_sentence),
        )

    def _decode(self, is_final: bool, high_accuracy: bool) -> Job[None]:
        """Encode the segment so far, search its changed frames, and replace the uncommitted text."""
        assert self._encoder
        # A pause that closes a segment is trimmed off, but its frames may hold the closing punctuation.
        if self._is_cut or len(self._speech.samples) > len(self._samples):
            self._samples = self._speech.samples
        encoding = yield from self._encoder.encode(self._samples, is_final, high_accuracy)
        self._search_context = self._recognizer.build_search_context(encoding.auxiliary.states, self._lang)
        frozen_count = self._encoder.frozen_frame_count
        prefix = tuple(each for each in self._path[: self._path_committed_count] if each.frame < frozen_count)
        self._path, *_ = yield from self._search(
            self._search_context, prefix, self._recognizer.beam if is_final else 1
        )
        self._path_committed_count = self._text.merge_path(self._path)
        self._text.remove_hallucinated_ending(self._speech)

    def _search(self, context: TransducerContext, prefix: Emissions, beam_size: int) -> Job[list[Emissions]]:
        return search_with_names(context, prefix, beam_size, self._options.glossary, self._lang)

    def _search_alternatives(self) -> Job[Sequence[Candidate]]:
        candidates = []
        for emissions in (yield from self._search(self._search_context, (), self._options.nbest_size)):
            text = self._build_text(emissions, self._speech, self._starts_sentence)
            if text.emissions and not text.find_gaps(self._speech, len(self._search_context.frames)):
                candidates.append(
                    Candidate(text.build_caption(self._speech), fmean(text.hypothesis.log_probs))
                )
        return candidates

    def _build_text(
        self, emissions: Emissions, speech: SpeechSegment, capitalize: bool = False
    ) -> TransducerText:
        text = TransducerText(self._recognizer.model, capitalize)
        text.set_emissions(emissions)
        text.remove_hallucinated_ending(speech)
        return text

    def _find_gaps(self) -> list[Gap]:
        return self._text.find_gaps(self._speech, len(self._search_context.frames))

    def _recover_gaps(self) -> Job[bool]:
        """Recognize each gap's audio alone, and insert its words. Return whether there were any."""
        gaps = self._find_gaps()
        texts = (
            (yield [self._recognize_alone(gap.extract_speech(self._speech)) for gap in gaps]) if gaps else []
        )
        recovered = [() if self._has_drifted(text, is_short=True) else text.emissions for text in texts]
        for gap, emissions in reversed(list(zip(gaps, recovered, strict=True))):
            self._text.fill_gap(gap, emissions)
        return any(recovered)

    def _recognize_alone(self, speech: SpeechSegment) -> Job[TransducerText]:
        """Return the text of `speech`, encoded between two silences.

        Features are normalized over the input. A word or two alone has too little contrast, and often
        gets no text.
        """
        padding = round(_PADDING_FRAMES * self._recognizer.model.frame_s * SAMPLE_RATE)
        encoding = yield from self._recognizer.create_encoder(math.inf).encode(
            np.pad(speech.samples, padding), is_final=True
        )
        context = self._recognizer.build_search_context(encoding.auxiliary.states, self._lang)
        emissions, *_ = yield from self._search(context, (), self._recognizer.beam)
        return self._build_text(shift_emissions(emissions, -_PADDING_FRAMES), speech)

    def _has_drifted(self, text: TransducerText, is_short: bool = False) -> bool:
        """Return whether the uncommitted words of `text` are in another language.

        `is_short` adds a stricter test, for a complete text that may have only a word or two.
        """
        detector, partial_text = self._recognizer.drift_detector, text.get_partial_text()
        if detector is None:
            return False
        if is_short and detector.resembles_english(partial_text.words, self._lang):
            return True
        return detector.has_drifted(partial_text.words, partial_text.committed_count, self._lang)

    def _handle_drift(self) -> PartialResult:
        """Report nothing. If the drift lasts, cut after the committed text, or leave it all to Whisper."""
        self._reported_tokens = ()
        if self._speech.duration_s - self._reported_s < _DRIFT_TIMEOUT_S:
            return PartialResult()
        if not self._text.committed_count:
            return PartialResult(is_wrong_language=True)
        self._is_cut = True
        return PartialResult(cut_s=self._text.find_committed_end_s(self._speech))

    def _finish_before_drift(self) -> FinalResult:
        """Keep only the committed words, and report the speech after them as omitted."""
        text = self._text
        if not text.committed_count:
            return FinalResult(is_wrong_language=True)
        covered, remainder = self._speech.split(text.find_committed_end_s(self._speech))
        text.set_emissions(text.committed_emissions)
        output = FinalOutput(
            text.build_caption(covered), omitted_after=[remainder] if remainder.voiced_s else []
        )
        return FinalResult({self._lang: output}, transcribed_speech=covered)
