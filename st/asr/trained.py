"""An encoder-decoder that `st train` trained from scratch or fine-tuned. It may also produce speech units.

Whisper's heuristics do not apply: such a model gets one sentence at a time, and its attention does not show
which speech it omitted.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Self, override

from st.asr.base import FinalResult, OutputRequest, RecognizerSettings, SegmentOptions
from st.asr.encoder_decoder import EncoderDecoderRecognizer
from st.asr.segment_decoding import PlainRecognition
from st.asr.unit_decoder import UnitDecoder
from st.engine.requests import Job
from st.languages import format_languages
from st.models.family import SpeechModel
from st.models.vocoder import VocoderConfig


class TrainedRecognizer(EncoderDecoderRecognizer):
    def __init__(self, model: SpeechModel, settings: RecognizerSettings) -> None:
        self._hardware = settings.hardware
        runner = settings.hardware.load_runner(model)
        super().__init__(model, runner, settings.exact, settings.ctc_weight, settings.beam)

    @override
    @classmethod
    def from_model(cls, model: SpeechModel, settings: RecognizerSettings) -> Self | None:
        is_supported = model.training_metadata.is_trained and not model.is_multi_decoder
        return cls(model, settings) if is_supported else None

    @cached_property
    def unit_decoder(self) -> UnitDecoder:
        """Loaded on first use, because a two-pass model may be used for its text alone."""
        return UnitDecoder.load(self.model, self._hardware)

    @override
    def open_segment(self, options: SegmentOptions) -> _TrainedRecognition:
        return _TrainedRecognition(self, options)

    @override
    def describe_pairs(self) -> str:
        metadata = self.model.training_metadata
        pairs = dict.fromkeys(metadata.pairs + metadata.s2u_pairs)
        return f"{self.name} was trained only for {format_languages(map('→'.join, pairs))}"

    @override
    def prepare_units(self, vocoder: VocoderConfig, vocoder_name: str) -> None:
        super().prepare_units(vocoder, vocoder_name)
        _ = self.unit_decoder


class _TrainedRecognition(PlainRecognition):
    _recognizer: TrainedRecognizer

    @override
    def _build_final_result(
        self, request: OutputRequest, previous_counts: Mapping[str, int]
    ) -> Job[FinalResult]:
        result = yield from super()._build_final_result(request, previous_counts)
        if not request.unit_lang:
            return result
        return replace(result, units=(yield from self._decode_units(request.unit_lang)))

    def _decode_units(self, lang: str) -> Job[tuple[int, ...]]:
        recognizer, decoder = self._recognizer, self._decoders.get(lang)
        context = recognizer.build_search_context(self._speech, self._encoding, self._source_lang, lang)
        tokens = decoder.hypothesis.tokens if decoder else ()
        if decoder and decoder.hypothesis.replacements:  # the tokens do not contain the glossary's terms
            tokens = tuple(recognizer.model.tokenize_target(decoder.get_caption().committed.strip()))
        return recognizer.unit_decoder.decode_units(
            context, tokens, self._source_lang, self._speech.duration_s, recognizer.beam
        )
