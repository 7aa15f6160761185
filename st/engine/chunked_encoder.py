"""Incremental encoding for Whisper, without its 30 s of padding and without recomputing old frames.

A frame is one encoder position, of 20 ms. docs/architecture.md describes the method.
"""

import numpy as np

from st.audio.features import HOP_LENGTH, MIN_LOG_POWER, slice_waveform
from st.audio.samples import SAMPLE_RATE, Samples
from st.engine.backends.base import AudioInput
from st.engine.model_runner import ModelRunner
from st.engine.requests import EMPTY_ENCODING, EncodeRequest, Encoding, Job
from st.engine.weighted_tail import get_tail_size, sample_weighted_tail

FRAME_SAMPLES = 2 * HOP_LENGTH
FRAME_S = FRAME_SAMPLES / SAMPLE_RATE
MARGIN_FRAMES = 25  # the silent frames between the audio and the weighted tail
# The trailing audio frames that the next update encodes again.
RECOMPUTED_FRAMES = 50
RECOMPUTED_FRAMES_HIGH_ACCURACY = 100
# With `high_accuracy`, the whole segment is encoded again whenever its length has grown by this factor.
# Geometric growth bounds the cost for each second of audio.
REFRESH_GROWTH = 1.4


def count_frames(samples: Samples, frame_samples: int = FRAME_SAMPLES) -> int:
    """Return the number of frames that cover `samples`, including a partial last one."""
    return -(-len(samples) // frame_samples)


class ChunkedEncoder:
    """Encodes one segment as it grows. If `exact`, every update encodes Whisper's whole padded window."""

    def __init__(self, runner: ModelRunner, exact: bool) -> None:
        self._runner, self._exact = runner, exact
        self._previous_encoding, self._previous_frame_count = EMPTY_ENCODING, 0
        self._peak_log_mel = MIN_LOG_POWER
        self._refresh_frame_count = 0  # the segment's length when it was last encoded in full

    def encode(self, samples: Samples, is_final: bool, high_accuracy: bool = False) -> Job[Encoding]:
        """Encode `samples`, the whole segment so far. `is_final` marks the segment's last update.

        `high_accuracy` recomputes more of the earlier frames, which translation and unclear speech need.
        """
        runner, frame_count = self._runner, count_frames(samples)
        max_frames = runner.architecture.encoder.max_positions
        # Every frame before `dense_end` is encoded, and the weighted tail represents those after it.
        dense_end = max_frames if self._exact else min(frame_count + MARGIN_FRAMES, max_frames)
        tail_positions, tail_weights = sample_weighted_tail(
            runner.backend.tables["padding"], dense_end, get_tail_size(runner.architecture)
        )
        frozen_count = self._count_frozen_frames(frame_count, is_final, high_accuracy)
        if not frozen_count:
            self._refresh_frame_count = frame_count
        dense_positions = np.arange(frozen_count, dense_end)

        # The input convolutions need one frame of context on each side. Their output is constant in the
        # silence after the margin, so all the tail's rows read the frame at `dense_end`.
        context_start = max(frozen_count - 1, 0)
        context_end = dense_end + 2 if len(tail_positions) else dense_end
        frame_indices = np.concatenate([dense_positions, np.full(len(tail_positions), dense_end)])
        waveform = slice_waveform(samples, 2 * context_start, 2 * context_end)
        audio = AudioInput(waveform, self._peak_log_mel, frame_indices - context_start)

        keep_cache = not (is_final or self._exact)
        positions = np.concatenate([dense_positions, tail_positions])
        key_bias = np.concatenate([np.zeros(len(dense_positions)), np.log(tail_weights)])
        past = self._previous_encoding.get_prefix(frozen_count)
        encoding: Encoding = yield EncodeRequest(runner, audio, positions, key_bias, past, keep_cache)
        self._previous_encoding = encoding if keep_cache else EMPTY_ENCODING
        self._previous_frame_count = frame_count if keep_cache else 0
        self._peak_log_mel = encoding.peak_log_mel
        return encoding

    def _count_frozen_frames(self, frame_count: int, is_final: bool, high_accuracy: bool) -> int:
        """Return how many leading frames keep their keys and values from the previous update."""
        if high_accuracy and (is_final or frame_count >= REFRESH_GROWTH * self._refresh_frame_count):
            return 0
        recomputed_count = RECOMPUTED_FRAMES_HIGH_ACCURACY if high_accuracy else RECOMPUTED_FRAMES
        return max(0, min(self._previous_frame_count - recomputed_count, frame_count))
