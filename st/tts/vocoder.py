"""Speech synthesis from discrete units, with a trained vocoder."""

import numpy as np
import torch
from safetensors.torch import load_file

from st.audio.samples import SAMPLE_RATE, encode_pcm
from st.errors import VoiceError
from st.events import Segment, Spoken
from st.models.checkpoint import Checkpoint
from st.models.registry import wrap_load_errors
from st.models.vocoder import VocoderConfig
from st.tts.inversion import reconstruct_waveform
from st.tts.spectrogram import SpectrogramNetwork
from st.tts.voice import PEAK_AMPLITUDE, Phrase


class Vocoder:
    """A `Voice` that reads units. It runs on the CPU, on the calling thread."""

    sample_rate, reads_text = SAMPLE_RATE, False

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.file = checkpoint.directory / "model.safetensors"
        with wrap_load_errors(checkpoint):
            self.design = VocoderConfig.from_checkpoint(checkpoint)
            self._network = SpectrogramNetwork(self.design).eval()
            self._network.load_state_dict(load_file(self.file))
        self.checkpoint, self.lang = checkpoint, self.design.lang

    def say(self, phrase: Phrase, speed: float = 1.0) -> Spoken:
        """Synthesize the units of `phrase`. Raise `VoiceError` if it has only text."""
        if not isinstance(phrase, Segment) or (phrase.text and not phrase.units):
            raise VoiceError("A vocoder reads units, not text: give it a segment that was made with `speak`.")
        return Spoken(self.lang, phrase.text, SAMPLE_RATE, self.synthesize_pcm(phrase.units, speed))

    @torch.inference_mode()
    def synthesize_pcm(self, units: tuple[int, ...], speed: float = 1.0) -> bytes:
        """Return 16-bit PCM for `units`. Consecutive duplicates count once, as durations are predicted."""
        if not units:
            return b""
        samples = reconstruct_waveform(self._network(torch.tensor(units).unique_consecutive(), speed)).numpy()
        return encode_pcm(samples * (PEAK_AMPLITUDE / np.abs(samples).max(initial=1e-6)))
