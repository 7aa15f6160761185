"""Incremental encoding of a growing speech segment with a FastConformer. A frame is 80 ms."""

import numpy as np

from st.audio.features import FFT_SIZE, HOP_LENGTH
from st.audio.nemo_features import GrowingSpectrogram, standardize_bins
from st.audio.samples import Samples
from st.engine.backends.base import FeatureWindow
from st.engine.chunked_encoder import REFRESH_GROWTH
from st.engine.model_runner import ModelRunner
from st.engine.requests import EMPTY_ENCODING, AttentionChunks, EncodeRequest, Encoding, Job

# The trailing frames that the next update encodes again. Near the end of its input, the model emits tokens
# up to 0.3 s early. A frame that is frozen with less than 1 s after it keeps such a token, which is then
# emitted twice.
RECOMPUTED_FRAMES, RECOMPUTED_FRAMES_HIGH_ACCURACY = 15, 25
# The subsampling convolutions take a window at a time, as their activations are 260 kB for each frame.
_WINDOW_FRAMES, _CONTEXT_FRAMES = 30, 2


class _SegmentEncoder:
    def __init__(self, runner: ModelRunner) -> None:
        arch = runner.architecture
        assert arch.conv_subsampling
        self._runner, self._subsampling, self._frame_steps = runner, arch.conv_subsampling, arch.subsampling
        self._spectrogram = GrowingSpectrogram(arch.mel_bins)
        self._previous_encoding = EMPTY_ENCODING
        self.frozen_frame_count = 0  # of the leading frames that the last call took from the call before it

    def _encode_frames(
        self, features: np.ndarray, frames: range, is_final: bool, chunks: AttentionChunks | None = None
    ) -> Job[Encoding]:
        """Encode `frames` of the segment's `features`. Earlier frames keep their previous encoding."""
        encoding, self.frozen_frame_count = self._previous_encoding.get_prefix(frames.start), frames.start
        if frames:
            windows = []
            for start in frames[::_WINDOW_FRAMES]:
                first, end = max(0, start - _CONTEXT_FRAMES), min(start + _WINDOW_FRAMES, frames.stop)
                steps = features[first * self._frame_steps : end * self._frame_steps]
                windows.append(FeatureWindow(steps, range(start - first, end - first)))
            encoding = yield EncodeRequest(
                self._runner,
                windows,
                np.array(frames),
                np.zeros(len(frames)),
                encoding,
                not is_final,
                chunks=chunks,
            )
        self._previous_encoding = EMPTY_ENCODING if is_final else encoding
        return encoding


class FullContextEncoder(_SegmentEncoder):
    """Runs a model that was trained on whole utterances. docs/architecture.md describes the method."""

    _frame_count = 0
    _refresh_frame_count = 0  # the segment's length when it was last encoded in full

    @property
    def is_refresh_due(self) -> bool:
        """Whether `high_accuracy` would encode the whole segment again."""
        return self._frame_count >= REFRESH_GROWTH * self._refresh_frame_count

    def encode(self, samples: Samples, is_final: bool, high_accuracy: bool = False) -> Job[Encoding]:
        """Encode `samples`, the whole segment so far. `is_final` marks the segment's last update.

        With `high_accuracy`, no frame is frozen if the segment has closed, or has grown by `REFRESH_GROWTH`.
        """
        features = standardize_bins(self._spectrogram.compute_log_mel(samples))
        self._frame_count = frame_count = self._subsampling.count_outputs(len(features))
        previous_count = len(self._previous_encoding.memory)
        if high_accuracy and (is_final or self.is_refresh_due):
            frozen_count = 0
        elif frame_count <= previous_count:  # there is no new audio to learn from
            frozen_count = frame_count
        else:
            frozen_count = max(
                0, previous_count - (RECOMPUTED_FRAMES_HIGH_ACCURACY if high_accuracy else RECOMPUTED_FRAMES)
            )
        if not frozen_count:
            self._refresh_frame_count = frame_count
        return self._encode_frames(features, range(frozen_count, frame_count), is_final)


class StreamingEncoder(_SegmentEncoder):
    """Runs a model that was trained on `chunks`. It encodes each frame once, and equals an offline pass."""

    is_refresh_due = False

    def __init__(self, runner: ModelRunner, chunks: AttentionChunks) -> None:
        super().__init__(runner)
        self._chunks = chunks

    def encode(self, samples: Samples, is_final: bool, high_accuracy: bool = False) -> Job[Encoding]:
        """Encode the complete chunks of `samples`, the whole segment so far, and the rest if `is_final`.

        `high_accuracy` has no effect: it only matches the signature of `FullContextEncoder.encode`.
        """
        features, size = self._spectrogram.compute_log_mel(samples), self._chunks.size
        # Frame i reads the steps up to i * frame_steps, whose window ends half an FFT after that step.
        complete_count = (len(samples) - FFT_SIZE // 2) // (self._frame_steps * HOP_LENGTH) + 1
        complete_count = complete_count // size * size
        end = self._subsampling.count_outputs(len(features)) if is_final else complete_count
        start = min(len(self._previous_encoding.memory), complete_count)
        return self._encode_frames(features, range(start, end), is_final, self._chunks)
