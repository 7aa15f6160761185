"""The log-mel spectrogram."""

import numpy as np

from st.audio.features import HOP_LENGTH, MEL_BINS, compute_log_mel, slice_waveform, split_windows


def test_log_mel_matches_the_torch_module(english):
    import torch

    from st.models.transformer import LogMel
    from st.models.weights import compute_log_mel_buffers

    module = LogMel(type("Architecture", (), {"mel_bins": MEL_BINS}))
    module.fourier, module.filters = compute_log_mel_buffers(MEL_BINS).values()
    expected = module(
        torch.from_numpy(split_windows(slice_waveform(english, 0, len(english) // HOP_LENGTH)).copy())
    ).numpy()
    is_audible = expected > expected.max() - 8  # lower values are clipped, and dominated by rounding errors
    assert np.abs(compute_log_mel(english) - expected)[is_audible].max() < 2e-3
