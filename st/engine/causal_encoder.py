"""Incremental encoding of a growing speech segment, for models that were trained from scratch."""

import numpy as np

from st.audio.features import FFT_SIZE, HOP_LENGTH, MIN_LOG_POWER, slice_waveform
from st.audio.samples import Samples
from st.engine.backends.base import AudioInput
from st.engine.chunked_encoder import count_frames
from st.engine.model_runner import ModelRunner
from st.engine.requests import EMPTY_ENCODING, EncodeRequest, Encoding, Job

CHUNK_FRAMES = 16  # 0.64 s


class CausalEncoder:
    """Encodes one segment as it grows.

    A streaming model encodes each complete chunk once, and attends to the cached earlier chunks. Any other
    model encodes the whole segment at each update.
    """

    def __init__(self, runner: ModelRunner) -> None:
        self._runner, self._subsampling = runner, runner.architecture.subsampling
        self._is_streaming = runner.architecture.encoder.is_streaming
        self._complete_chunks = EMPTY_ENCODING

    def encode(self, samples: Samples, is_final: bool, high_accuracy: bool = False) -> Job[Encoding]:
        """Encode `samples`, the whole segment so far.

        If `is_final`, the segment is encoded as one chunk, so its last words have offline quality.
        `high_accuracy` has no effect: it only matches the signature of `ChunkedEncoder.encode`.
        """
        frame_samples = self._subsampling * HOP_LENGTH
        frame_count = count_frames(samples, frame_samples)
        if is_final or not self._is_streaming:
            self._complete_chunks = EMPTY_ENCODING
            return (yield self._build_request(samples, EMPTY_ENCODING, frame_count, keep_cache=False))

        # A frame is complete when all its FFT windows lie within `samples`.
        complete_frames = (len(samples) + HOP_LENGTH - FFT_SIZE // 2) // frame_samples
        while (end_frame := len(self._complete_chunks.memory) + CHUNK_FRAMES) <= complete_frames:
            self._complete_chunks = yield self._build_request(samples, self._complete_chunks, end_frame)
        encoding = self._complete_chunks
        while len(encoding.memory) < frame_count:
            end_frame = min(frame_count, len(encoding.memory) + CHUNK_FRAMES)
            encoding = yield self._build_request(samples, encoding, end_frame)
        return encoding

    def _build_request(
        self, samples: Samples, past: Encoding, end_frame: int, keep_cache: bool = True
    ) -> EncodeRequest:
        """Return a request for the frames of `samples` from the end of `past` up to `end_frame`."""
        start_frame = len(past.memory)
        context_start = max(start_frame - 1, 0)  # the input convolutions need one frame of left context
        positions = np.arange(start_frame, end_frame)
        waveform = slice_waveform(samples, self._subsampling * context_start, self._subsampling * end_frame)
        audio = AudioInput(waveform, MIN_LOG_POWER, positions - context_start)
        return EncodeRequest(self._runner, audio, positions, np.zeros(len(positions)), past, keep_cache)
