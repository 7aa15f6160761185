"""Normalizes the mel spectrogram that a vocoder predicts, and inverts it to a waveform.

torchaudio's Griffin-Lim is not used: synthesis must work without the `train` extra, and it would change the
audio, as it pads by reflection and draws its initial phase from the global random generator.
"""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from st.audio.features import FFT_SIZE, HOP_LENGTH, MEL_BINS, build_mel_filters

DECIBELS_PER_UNIT = 30  # the scale of a normalized spectrogram

_CENTER_DB, _FLOOR_DB = -20, -60  # relative to the clip's mean power
_ITERATION_COUNT, _MOMENTUM = 24, 0.99


def normalize_log_mel(log_mel: np.ndarray) -> np.ndarray:
    """Scale the base-10 `log_mel` to about [-1, 1], independently of the clip's loudness."""
    log_mel = log_mel.astype(np.float32)
    decibels = 10 * (log_mel - np.log10(np.mean(10**log_mel)))
    return (decibels.clip(min=_FLOOR_DB) - _CENTER_DB) / DECIBELS_PER_UNIT


def reconstruct_waveform(spectrogram: Tensor) -> Tensor:
    """Return the samples for a normalized `spectrogram`, [steps, mel bins].

    The method is fast Griffin-Lim (Perraudin et al., 2013). Its initial phase is seeded, so the result is
    deterministic.
    """
    power = 10 ** (spectrogram * (DECIBELS_PER_UNIT / 10)) @ _compute_inverse_mel_filters()
    magnitude, length = power.clamp(min=0).sqrt().T, (len(power) - 1) * HOP_LENGTH
    window = torch.hann_window(FFT_SIZE)
    phase = torch.rand(magnitude.shape, generator=torch.Generator().manual_seed(0)) * 2 * torch.pi
    estimate, previous = torch.polar(magnitude, phase), torch.zeros(())
    for _ in range(_ITERATION_COUNT):
        samples = torch.istft(estimate, FFT_SIZE, HOP_LENGTH, window=window, length=length)
        rebuilt = torch.stft(
            samples, FFT_SIZE, HOP_LENGTH, window=window, pad_mode="constant", return_complex=True
        )
        estimate, previous = magnitude * (rebuilt + _MOMENTUM * (rebuilt - previous)).sgn(), rebuilt
    return torch.istft(estimate, FFT_SIZE, HOP_LENGTH, window=window, length=length)


@cache
def _compute_inverse_mel_filters() -> Tensor:
    """Return the pseudo-inverse of the mel filter bank, [mel bins, frequency bins]."""
    return torch.from_numpy(np.linalg.pinv(build_mel_filters(MEL_BINS), rcond=1e-3))
