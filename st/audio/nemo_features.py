"""The log-mel spectrogram of NVIDIA's NeMo toolkit, with which FastConformer models were trained.

Its windows cover the same samples as Whisper's. It differs in its pre-emphasis, FFT size and logarithm.
"""

from functools import cache
from typing import Any

import numpy as np

from st.audio.features import FFT_SIZE, HOP_LENGTH, build_mel_filters, split_windows
from st.audio.samples import Samples

_PADDED_FFT_SIZE = 512
_PREEMPHASIS = np.float32(0.97)
_POWER_OFFSET = 2**-24
_DEVIATION_OFFSET = 1e-5
_HANN_WINDOW = np.hanning(FFT_SIZE).astype(np.float32)


class GrowingSpectrogram:
    """The spectrogram of one growing segment. A step is computed once its whole window has arrived."""

    def __init__(self, bins: int) -> None:
        self._complete_steps = np.zeros((0, bins), np.float32)

    def compute_log_mel(self, samples: Samples) -> np.ndarray:
        """Return the [steps, bins] natural-log mel power of `samples`, the whole segment so far."""
        from scipy.fft import rfft  # slow to import

        complete_count = max(0, (len(samples) - FFT_SIZE // 2) // HOP_LENGTH + 1)
        known_steps = self._complete_steps[:complete_count]  # a cut shortens the segment
        emphasized = np.pad(samples, FFT_SIZE // 2)
        emphasized[FFT_SIZE // 2 + 1 : FFT_SIZE // 2 + len(samples)] -= _PREEMPHASIS * samples[:-1]
        windows = split_windows(emphasized)[len(known_steps) : max(1, len(samples) // HOP_LENGTH)]
        power = np.square(np.abs(rfft(windows * _HANN_WINDOW, _PADDED_FFT_SIZE)))
        mel_power = power @ _build_sparse_filters(known_steps.shape[1])
        log_mel = np.concatenate([known_steps, np.log(mel_power + _POWER_OFFSET)])
        self._complete_steps = log_mel[:complete_count]
        return log_mel


def standardize_bins(log_mel: np.ndarray) -> np.ndarray:
    """Give each bin of [steps, bins] `log_mel` a mean of 0 and a variance of 1."""
    centered = log_mel - log_mel.mean(0, np.float64).astype(np.float32)
    variance = np.square(centered).sum(0) / max(1, len(log_mel) - 1)
    return centered / (np.sqrt(variance) + _DEVIATION_OFFSET)


@cache
def _build_sparse_filters(bins: int) -> Any:
    """A dense product would start BLAS threads, which compete with the engine's."""
    from scipy.sparse import csc_array

    return csc_array(build_mel_filters(bins, _PADDED_FFT_SIZE))
