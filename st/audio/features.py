"""Whisper's log-mel spectrogram in NumPy. The engine computes the same features inside the model."""

from functools import cache
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from st.audio.samples import SAMPLE_RATE, Samples

FFT_SIZE = 400
HOP_LENGTH = 160  # samples between STFT frames: 10 ms
MIN_LOG_POWER = -10.0  # log10 of the power floor, which digital silence has
MEL_BINS = 80
LOG_MEL_KIND = "whisper-log-mel-80"  # the `kind` that a manifest gives the output of `compute_log_mel`

_HANN_WINDOW = np.hanning(FFT_SIZE + 1)[:-1].astype(np.float32)
_FRAMES_PER_BATCH = 128  # so that a batch fits in the CPU cache


def slice_waveform(samples: Samples, start: int, end: int) -> Samples:
    """Return the samples that the STFT frames from `start` to `end` cover.

    The result is padded by reflection before the start of `samples`, and with zeros after its end.
    """
    first_sample, end_sample = start * HOP_LENGTH - FFT_SIZE // 2, (end - 1) * HOP_LENGTH + FFT_SIZE // 2
    waveform = np.zeros(end_sample - max(first_sample, 0), np.float32)
    available = samples[max(first_sample, 0) : end_sample]
    waveform[: len(available)] = available
    if first_sample < 0:
        waveform = np.concatenate([waveform[-first_sample:0:-1], waveform])
    return waveform


def split_windows(waveform: Samples) -> np.ndarray:
    """Return a [frames, FFT_SIZE] view of `waveform`, which is a result of `slice_waveform`."""
    return sliding_window_view(waveform, FFT_SIZE)[::HOP_LENGTH]


def compute_log_mel(samples: Samples, bins: int = MEL_BINS) -> np.ndarray:
    """Return the log10 mel power of `samples`, [frames, bins], before normalization."""
    from scipy.fft import rfft  # twice as fast as NumPy's, but slow to import

    windows = split_windows(slice_waveform(samples, 0, max(1, len(samples) // HOP_LENGTH)))
    power = np.empty((len(windows), bins), np.float32)
    for start in range(0, len(windows), _FRAMES_PER_BATCH):
        spectrum = rfft(windows[start : start + _FRAMES_PER_BATCH] * _HANN_WINDOW)
        power[start : start + _FRAMES_PER_BATCH] = np.square(np.abs(spectrum)) @ build_mel_filters(bins)
    return np.log10(power.clip(min=10**MIN_LOG_POWER))


@cache
def build_mel_filters(bins: int, fft_size: int = FFT_SIZE) -> np.ndarray:
    """Return Slaney's equal-area triangular filters, [frequencies, bins], rounded as Whisper's are."""
    mels_per_log = 27 / np.log(6.4)  # the scale is linear up to 15 mels, or 1 kHz
    mels = np.linspace(0, 15 + mels_per_log * np.log(SAMPLE_RATE / 2000), bins + 2)
    edges_hz = 1000 * np.where(mels < 15, mels / 15, np.exp((mels - 15) / mels_per_log))
    hz = np.fft.rfftfreq(fft_size, 1 / SAMPLE_RATE)
    corners = sliding_window_view(edges_hz, 3)
    triangles = np.stack([np.interp(hz, edges, [0, 1, 0]) for edges in corners], 1).astype(np.float32)
    return (triangles * (2 / (corners[:, 2] - corners[:, 0]))).astype(np.float32)


def normalize_log_mel(log_mel: Any, peak: Any) -> Any:
    """Clip the array or tensor `log_mel` to 80 dB below the segment's `peak`, and scale it to about -1..1."""
    return (log_mel.clip(min=peak - 8) + 4) / 4
