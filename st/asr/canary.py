"""Canary, a pretrained encoder-decoder that transcribes, and translates from and into English."""

from typing import Self, override

from st.asr.base import RecognizerSettings, SegmentOptions, SegmentRecognition
from st.asr.encoder_decoder import EncoderDecoderRecognizer
from st.asr.segment_decoding import PlainRecognition
from st.models.canary import Canary
from st.models.family import SpeechModel


class CanaryRecognizer(EncoderDecoderRecognizer):
    attention_lead_s = 0.3  # measured against Parakeet's word times

    @override
    @classmethod
    def from_model(cls, model: SpeechModel, settings: RecognizerSettings) -> Self | None:
        if not isinstance(model, Canary):
            return None
        return cls(model, settings.hardware.load_runner(model), settings.exact, beam=settings.beam)

    @override
    def open_segment(self, options: SegmentOptions) -> SegmentRecognition:
        return PlainRecognition(self, options)

    @override
    def describe_pairs(self) -> str:
        return f"{self.name} translates only between English and 24 other European languages"
