"""Decodes a translation as discrete speech units: from the speech, or in a second pass from its text."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from st.asr.encoder_decoder import compute_decoder_states
from st.decoding import find_best_hypothesis
from st.decoding.hypothesis import Hypothesis, SearchContext
from st.engine.hardware import Hardware
from st.engine.model_runner import ModelRunner
from st.engine.requests import EncodeRequest, Encoding, Job
from st.models.family import SpeechModel
from st.models.native import NativeModel
from st.models.registry import open_model

_MAX_UNITS_PER_S, _EXTRA_UNITS = 100, 50  # a translation may take twice as long to say


class UnitDecoder:
    """`model` has the unit tokens. It is the recognizer's own, unless `second_pass` runs it (UnitY)."""

    def __init__(self, model: NativeModel, second_pass: ModelRunner | None = None) -> None:
        self._model, self._second_pass = model, second_pass

    @classmethod
    def load(cls, speech_model: SpeechModel, hardware: Hardware) -> UnitDecoder:
        """Create the unit decoder of `speech_model`, and load its second pass if it has one."""
        is_two_pass = speech_model.is_two_pass
        model = open_model(speech_model.checkpoint.list_parts()[0]) if is_two_pass else speech_model
        assert isinstance(model, NativeModel)
        return cls(model, hardware.load_runner(model) if is_two_pass else None)

    def decode_units(
        self,
        text_context: SearchContext,
        text_tokens: Sequence[int],
        source_lang: str,
        duration_s: float,
        beam: int,
    ) -> Job[tuple[int, ...]]:
        """Return the unit indices for `duration_s` seconds of speech.

        `text_context` is the search context of the text translation, and `text_tokens` is its result.
        """
        model, runner, encoding = self._model, text_context.runner, text_context.encoding
        if self._second_pass:
            if not text_tokens:
                return ()
            runner = self._second_pass
            encoding = yield from self._encode_text_states(runner, text_context, text_tokens, source_lang)
        prompt = model.build_unit_prompt(source_lang)
        free_positions = model.architecture.decoder.max_positions - len(prompt)
        context = replace(
            text_context,
            runner=runner,
            encoding=encoding,
            prompt=prompt,
            max_tokens=min(free_positions, math.ceil(duration_s * _MAX_UNITS_PER_S) + _EXTRA_UNITS),
            content_positions=slice(0),
            min_repeat_positions=0,  # a long sound may well alternate between two units
            ctc_scorer=None,
        )
        tokens = (yield from find_best_hypothesis(context, Hypothesis(), beam)).tokens
        return tuple(model.unit_tokens.index(token) for token in tokens if token in model.unit_tokens)

    def _encode_text_states(
        self, runner: ModelRunner, text_context: SearchContext, text_tokens: Sequence[int], source_lang: str
    ) -> Job[Encoding]:
        """Encode the first pass's decoder states at `text_tokens`, as the input of the second pass."""
        tokens = np.array([self._model.language_tags[source_lang], *text_tokens, self._model.eos_token])
        text_states = (yield from compute_decoder_states(text_context, text_tokens)).states
        assert text_states is not None
        states = np.hstack([text_states, np.zeros_like(text_states)])  # the speech's channels are unused
        return (
            yield EncodeRequest(runner, tokens, np.arange(len(tokens)), np.zeros(len(tokens)), states=states)
        )
