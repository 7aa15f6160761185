"""A loaded transducer. `st.asr.transducer_recognition` recognizes each segment with it."""

from functools import cache
from typing import Self, override

import numpy as np

from st.asr.base import Capabilities, Recognizer, RecognizerSettings, SegmentOptions, SegmentRecognition
from st.asr.drift import DriftDetector, find_foreign_script_tokens
from st.asr.transducer_recognition import TransducerRecognition
from st.decoding.transducer import TransducerContext
from st.engine.fastconformer_encoder import FullContextEncoder, StreamingEncoder
from st.engine.requests import AttentionChunks
from st.models.family import SpeechModel
from st.models.transducer import Transducer

_CHUNK_S_PER_WAIT_S = 2  # on average, a frame waits for half of its chunk


class TransducerRecognizer(Recognizer):
    is_cacheable = True

    def __init__(self, model: Transducer, settings: RecognizerSettings) -> None:
        self.model, self.beam, self.runner = model, settings.beam, settings.hardware.load_runner(model)
        self.name, self.checkpoints = model.name, [model.checkpoint]
        languages = tuple(model.languages)
        may_drift = len(languages) > 1 and not model.config.prompt_count  # a prompt fixes the language
        pairs = {(lang, lang) for lang in languages}
        self.capabilities = Capabilities(languages, pairs, detects_language=False, may_drift=may_drift)
        self.drift_detector = DriftDetector(languages) if may_drift else None
        self._get_token_mask = cache(self._build_token_mask)

    @override
    @classmethod
    def from_model(cls, model: SpeechModel, settings: RecognizerSettings) -> Self | None:
        return cls(model, settings) if isinstance(model, Transducer) else None

    @override
    def open_segment(self, options: SegmentOptions) -> SegmentRecognition:
        return TransducerRecognition(self, options)

    @override
    def describe_pairs(self) -> str:
        return f"{self.name} only transcribes"

    def create_encoder(self, wait_s: float) -> FullContextEncoder | StreamingEncoder:
        """Create the state for encoding one segment. A streaming model gets the chunks that suit `wait_s`."""
        model = self.model
        if not model.is_streaming:
            return FullContextEncoder(self.runner)
        max_size = _CHUNK_S_PER_WAIT_S * wait_s / model.frame_s
        size = max((size for size in model.chunk_sizes if size <= max_size), default=model.chunk_sizes[0])
        return StreamingEncoder(self.runner, AttentionChunks(size, model.left_context // size))

    def build_search_context(self, states: np.ndarray | None, lang: str) -> TransducerContext:
        """Return the context of a search for text in `lang`, on the encoder's `states`, if it has any yet."""
        model = self.model
        frames = np.zeros((0, model.architecture.d_model), np.float32) if states is None else states
        if model.config.prompt_count:
            frames = np.pad(frames, ((0, 0), (0, model.config.prompt_count)))
            frames[:, model.architecture.d_model + model.languages[lang]] = 1
        return TransducerContext(model, self.runner, frames, self._get_token_mask(lang))

    def _build_token_mask(self, lang: str) -> np.ndarray:
        mask = np.zeros(self.model.architecture.decoder.vocab_size, np.float32)
        mask[list(self.model.suppressed_tokens)] = -np.inf
        if self.drift_detector:
            mask[find_foreign_script_tokens(self.model.vocabulary, len(mask), lang)] = -np.inf
        return mask
