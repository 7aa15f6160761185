"""The toolkit's internal audio format, mono float32 at 16 kHz, and conversion to it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import av
import numpy as np
from numpy.typing import ArrayLike, NDArray

from st.errors import AudioError

SAMPLE_RATE = 16_000
MIN_SAMPLE_RATE, MAX_SAMPLE_RATE = 8_000, 192_000
_MAX_FLOAT_AMPLITUDE = 64  # loud audio may exceed 1, but a larger value means unscaled integers

Samples = NDArray[np.float32]

NO_SAMPLES: Samples = np.zeros(0, np.float32)


class AudioSource(Protocol):
    """Audio that can be read in blocks of `block_s` seconds, such as a `Recording` or a `Clip`."""

    def blocks(self, block_s: float) -> Iterator[Samples]: ...


@dataclass(frozen=True)
class Clip:
    """An `AudioSource` for samples in memory."""

    samples: Samples

    def blocks(self, block_s: float) -> Iterator[Samples]:
        size = round(block_s * SAMPLE_RATE)
        return (self.samples[start : start + size] for start in range(0, len(self.samples), size))


def encode_pcm(samples: Samples) -> bytes:
    """Return `samples` as 16-bit little-endian PCM, clipped to its range."""
    return (samples * 32768).clip(-32768, 32767).astype("<i2").tobytes()


class SampleConverter:
    """Converts a mono stream at `sample_rate`, in chunks of any size, to the internal format."""

    def __init__(self, sample_rate: int = SAMPLE_RATE) -> None:
        if not MIN_SAMPLE_RATE <= sample_rate <= MAX_SAMPLE_RATE:
            raise AudioError(
                f"Use a sample rate from {MIN_SAMPLE_RATE} to {MAX_SAMPLE_RATE}, not {sample_rate}."
            )
        self._sample_rate = sample_rate
        self._resampler = av.AudioResampler("flt", "mono", SAMPLE_RATE)
        self._odd_byte = b""

    def convert(self, chunk: bytes | ArrayLike) -> Samples:
        """Return the samples for `chunk`: 16-bit little-endian bytes, or an int16 or float array.

        Raise `AudioError` for an array of another type, shape or scale.
        """
        samples = self._convert_to_float(chunk)
        if self._sample_rate == SAMPLE_RATE or not len(samples):
            return samples
        frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
        frame.sample_rate = self._sample_rate
        outputs = self._resampler.resample(frame)
        return np.concatenate([NO_SAMPLES, *(output.to_ndarray()[0] for output in outputs)])

    def _convert_to_float(self, chunk: bytes | ArrayLike) -> Samples:
        """Return `chunk` as finite float32 samples. An odd trailing byte is kept for the next call."""
        if isinstance(chunk, bytes | bytearray | memoryview):
            data = self._odd_byte + bytes(chunk)
            self._odd_byte = data[len(data) & ~1 :]
            chunk = np.frombuffer(data, "<i2", len(data) // 2)
        array = np.asarray(chunk)
        if array.ndim == 2 and array.shape[1] == 1:  # the shape that audio libraries give to mono
            array = array[:, 0]
        if array.ndim != 1 or not (array.dtype == np.int16 or array.dtype.kind == "f"):
            raise AudioError(f"Give one channel of int16 or float samples, not {array.dtype} {array.shape}.")
        if array.dtype == np.int16:
            return np.divide(array, 32768, dtype=np.float32)
        samples = np.nan_to_num(array.astype(np.float32), posinf=1, neginf=-1)
        if np.abs(samples).max(initial=0) > _MAX_FLOAT_AMPLITUDE:
            raise AudioError("Float samples must lie in -1..1: divide 16-bit values by 32768.")
        return samples
