"""The two stages of the unit vocoder: the spectrogram network and spectrogram inversion."""

import numpy as np
import torch

from st.audio.features import compute_log_mel
from st.audio.samples import SAMPLE_RATE
from st.models.vocoder import VocoderConfig
from st.tts.inversion import DECIBELS_PER_UNIT, normalize_log_mel, reconstruct_waveform
from st.tts.spectrogram import SpectrogramNetwork


def test_reconstructed_waveform_has_the_original_spectrogram(english):
    expected = normalize_log_mel(compute_log_mel(english[: 3 * SAMPLE_RATE]))
    actual = normalize_log_mel(compute_log_mel(reconstruct_waveform(torch.from_numpy(expected)).numpy()))
    assert np.abs(actual - expected[:-1]).mean() * DECIBELS_PER_UNIT < 1.5


def test_padding_does_not_change_the_predicted_spectrogram():
    sizes = {"width": 8, "hidden_size": 8, "kernel": 4, "unit_layers": 2, "frame_layers": 2}
    network = SpectrogramNetwork(VocoderConfig(lang="en", codebook="", units=9, **sizes))

    def predict_spectrogram(units, durations, frame_count):
        durations = torch.tensor([durations])
        states, _ = network.encode_units(torch.tensor([units]), durations > 0)
        return network.decode_spectrogram(states, durations, frame_count)[0, :12]

    torch.testing.assert_close(
        predict_spectrogram([3, 1, 4], [1, 3, 2], 6), predict_spectrogram([3, 1, 4, 8], [1, 3, 2, 0], 11)
    )
