"""A multi-decoder (Dalmia et al., 2021): it transcribes, and translates from those states and the speech."""

from dataclasses import replace
from typing import Self, override

import numpy as np

from st.asr.base import RecognizerSettings
from st.asr.encoder_decoder import compute_decoder_states
from st.asr.trained import TrainedRecognizer
from st.audio.segmenter import SpeechSegment
from st.decoding import find_best_hypothesis
from st.decoding.hypothesis import Hypothesis, SearchContext
from st.engine.requests import EncodeRequest, Encoding, Job
from st.models.family import SpeechModel
from st.models.native import PAD
from st.models.registry import open_model


class MultiDecoderRecognizer(TrainedRecognizer):
    def __init__(self, model: SpeechModel, settings: RecognizerSettings) -> None:
        super().__init__(model, settings)
        self._translation_runner = settings.hardware.load_runner(open_model(model.checkpoint.list_parts()[0]))

    @override
    @classmethod
    def from_model(cls, model: SpeechModel, settings: RecognizerSettings) -> Self | None:
        return cls(model, settings) if model.is_multi_decoder else None

    @override
    def prepare_search(
        self, speech: SpeechSegment, encoding: Encoding, source_lang: str, output_lang: str
    ) -> Job[SearchContext]:
        """For a translation, first transcribe, and encode those states together with the speech's."""
        context = self.build_search_context(speech, encoding, source_lang, output_lang)
        if output_lang == source_lang:
            return context
        transcript_context = self.build_search_context(speech, encoding, source_lang, source_lang)
        transcript = (yield from find_best_hypothesis(transcript_context, Hypothesis(), self.beam)).tokens
        decoded = yield from compute_decoder_states(transcript_context, transcript)

        # The input is the transcript's tokens and then the frames. Each has its states in its own channels.
        text_states, speech_states = decoded.states, encoding.auxiliary.states
        assert text_states is not None
        assert speech_states is not None
        frame_count = len(speech_states)
        text_tokens = [self.model.language_tags[source_lang], *transcript, self.model.eos_token]
        tokens = np.array(text_tokens + [PAD] * frame_count)
        positions = np.concatenate([np.arange(len(text_tokens)), np.arange(frame_count)])
        states = np.block(
            [[text_states, np.zeros_like(text_states)], [np.zeros_like(speech_states), speech_states]]
        )
        joint_encoding = yield EncodeRequest(
            self._translation_runner, tokens, positions, np.zeros(len(tokens)), states=states
        )
        # A transcript token stands for the frames that it attended to, the end token for none.
        token_weights = decoded.alignment[-len(transcript) - 1 : -1]
        return replace(
            context,
            runner=self._translation_runner,
            encoding=joint_encoding,
            content_positions=slice(1, None),
            frame_weights=np.concatenate([token_weights, np.zeros((1, frame_count)), np.eye(frame_count)]),
        )
