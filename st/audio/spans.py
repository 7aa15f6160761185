"""Reads the time ranges of recordings that the rows of a manifest refer to."""

import io
import os
import stat
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path
from typing import Annotated, BinaryIO

import av
import numpy as np
import soundfile
from pydantic import Field

from st.audio.byte_range import ByteRange
from st.audio.concatenation import split_parts
from st.audio.downmix import downmix
from st.audio.headers import exceeds_riff_size, is_below_riff_size
from st.audio.opus import DamagedPageError, decode_opus
from st.audio.recording import Recording, format_damage
from st.audio.samples import NO_SAMPLES, SAMPLE_RATE, Samples
from st.errors import AudioError

_BLOCK_S = 10
_END_TOLERANCE_S = 1  # how far a span may exceed its recording, as the last subtitle often does
_MAX_FRAMES = 2**36  # a FLAC file of unknown length declares more
_MAX_S = 10**7  # four months
MAX_SPAN_HOURS = 4  # a span is held in memory, and days of silence compress to a few megabytes
_MAX_OPUS_BYTES = 300_000  # a short clip, which is cheap to decode completely


@dataclass(frozen=True, slots=True)
class Span:
    """A time range of the recording at `path`. Its fields are keys of the manifest format."""

    path: str
    start_s: Annotated[float, Field(ge=0, le=_MAX_S)] = 0
    duration_s: Annotated[float | None, Field(gt=0, le=_MAX_S)] = None  # None reads to the end
    channel: Annotated[int | None, Field(ge=0)] = None  # None mixes all channels
    packed: tuple[int, int] | None = None  # the recording's offset and size in bytes, inside an archive

    @property
    def whole_recording(self) -> Span:
        """The span of the entire recording, with the same channel."""
        return replace(self, start_s=0, duration_s=None)

    @property
    def validation_error(self) -> str:
        """The reason why this span is invalid for any recording, or "" if it is valid."""
        if not (abs(self.start_s) <= _MAX_S and abs(self.duration_s or 0) <= _MAX_S):
            return (
                f"The span's start_s={self.start_s} or duration_s={self.duration_s} is not finite "
                f"or exceeds {_MAX_S:,} s: correct its times."
            )
        if self.start_s < 0:
            return f"The span starts at {self.start_s:g} s, before the recording: correct its times."
        if self.duration_s is not None and self.duration_s * SAMPLE_RATE < 1:
            return f"The span at {self.start_s:g} s does not end after it starts: correct its times."
        if (self.channel or 0) < 0:
            return f"The span's channel is negative ({self.channel}): channels are numbered from 0."
        if "\0" in self.path or (
            not self.path.isascii() and self.path != self.path.encode(errors="replace").decode()
        ):
            return "Its file's name is not UTF-8, so a manifest cannot hold it: rename the file."
        return "" if self.path else "No recording is named: give one."

    def open_recording(self) -> Recording:
        """Open the recording that contains this span, or raise `AudioError`."""
        check_regular_file(self.path)
        content = self.packed and io.BytesIO(read_packed(self.path, self.packed))
        return Recording(self.path, content, self.channel)


def check_regular_file(path: str) -> None:
    """Raise `AudioError` unless `path` is a regular file.

    An untrusted manifest could name a pipe or a device, and reading that might never end.
    """
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):  # noqa: PTH116 (it is faster)
            raise AudioError(f"{path} is not a file: check the path.")
    except OSError as error:
        raise AudioError(f"Cannot read {path} ({error.strerror}): check the path.") from error
    except ValueError:
        raise AudioError(f"No file can be called {path!r}: check the path.") from None


def read_packed(path: str, packed: tuple[int, int]) -> bytes:
    """Return the bytes of the archive `path` at `packed`, an (offset, size) pair, or raise `AudioError`."""
    check_regular_file(path)
    try:
        with Path(path).open("rb") as archive:
            size = archive.seek(0, io.SEEK_END)
            if min(packed) < 0 or sum(packed) > size:
                raise AudioError(f"{path} has no {packed[1]} bytes at {packed[0]}: copy it again.")
            archive.seek(packed[0])
            return archive.read(packed[1])
    except OSError as error:
        raise AudioError(f"Cannot read {path} ({error.strerror}): check the path.") from error


def read_spans(spans: Sequence[Span]) -> Iterator[Samples | AudioError]:
    """Yield the samples of each of `spans`, or the `AudioError` that explains why it cannot be read.

    All `spans` must be of one recording, which is decoded at most once. Only the audio that later spans need
    is buffered, so spans that are sorted by `start_s` take little memory.
    """
    if not spans:
        return
    starts = (
        _MAX_S * SAMPLE_RATE if span.validation_error else _get_sample_range(span)[0]
        for span in reversed(spans)
    )
    earliest_starts = list(accumulate(starts, min))[::-1]
    with closing(_SequentialReader(spans[0])) as reader:
        for span, retain_from in zip(spans, earliest_starts, strict=True):
            if span.validation_error:
                yield AudioError(span.validation_error)
            else:
                samples = _read_without_ffmpeg(span)
                yield reader.read(span, retain_from) if samples is None else samples


def _get_sample_range(span: Span) -> tuple[int, int | None]:
    """Return the start and end of `span` in samples. The end is None for the end of the recording."""
    start = round(span.start_s * SAMPLE_RATE)
    return start, None if span.duration_s is None else start + round(span.duration_s * SAMPLE_RATE)


def _read_without_ffmpeg(span: Span) -> Samples | AudioError | None:
    """Read `span` from a simple WAV, FLAC or Opus file, in a fraction of FFmpeg's time.

    Return None for any other file and for most errors, which FFmpeg then reads or diagnoses.
    """
    with suppress(OSError, AudioError, ValueError, soundfile.SoundFileError):
        check_regular_file(span.path)
        content = span.packed and io.BytesIO(read_packed(span.path, span.packed))
        with content or Path(span.path).open("rb") as file:
            magic, size = file.read(4), file.seek(0, io.SEEK_END)
            if span.duration_s is None and _has_wrong_length(magic, ByteRange.from_file(file)):
                return None
            file.seek(0)
            if magic in (b"RIFF", b"fLaC"):
                return _read_lossless(file, span)
            if magic == b"OggS" and size < _MAX_OPUS_BYTES and not (span.start_s or span.channel):
                try:
                    samples, (_, end) = decode_opus(file.read()), _get_sample_range(span)
                except DamagedPageError:  # FFmpeg would treat the missing page as a pause
                    return AudioError(f"{span.path} is damaged: copy it again to get every word.")
                return samples[:end] if (end or 1) <= len(samples) else None
    return None


def _has_wrong_length(magic: bytes, data: ByteRange) -> bool:
    """Return whether the header of a WAV or FLAC file does not cover exactly the audio in `data`."""
    if magic == b"RIFF":
        return is_below_riff_size(data) or exceeds_riff_size(data)
    return magic == b"fLaC" and len(split_parts(data)) > 1


def _find_length_error(span: Span, sample_count: int) -> AudioError | None:
    """Return an error if `sample_count`, the length of `span`, exceeds `MAX_SPAN_HOURS`."""
    if sample_count <= MAX_SPAN_HOURS * 3600 * SAMPLE_RATE:
        return None
    return AudioError(
        f"The span of {span.path} exceeds the limit of {MAX_SPAN_HOURS} hours: give a shorter one."
    )


def _read_lossless(file: BinaryIO, span: Span) -> Samples | AudioError | None:
    """Read `span` with libsndfile, which seeks to the exact sample.

    Return None unless `file` is 16 kHz mono or stereo, and contains all of `span`.
    """
    with soundfile.SoundFile(file if span.packed else os.fsencode(span.path)) as sound_file:
        start, end = _get_sample_range(span)
        end = sound_file.frames if end is None else end
        is_in_range = start < end <= sound_file.frames < _MAX_FRAMES
        if (
            sound_file.samplerate != SAMPLE_RATE
            or not is_in_range
            or not (span.channel or 0) < sound_file.channels <= 2
        ):
            return None
        if error := _find_length_error(span, end - start):
            return error
        sound_file.seek(start)
        channels = sound_file.read(end - start, "float32", always_2d=True).T
    if channels.shape[1] < end - start:
        return None
    return downmix(channels if span.channel is None else channels[None, span.channel])


class _SequentialReader:
    """Decodes the recording of `span` with FFmpeg from its start, only as far as the reads require."""

    def __init__(self, span: Span) -> None:
        self._error: AudioError | None = None
        self._damage_s: list[tuple[float, float]] = []
        self._blocks = self._decode_blocks(span)
        self._buffer: deque[Samples] = deque()
        self._start = self._end = 0  # of the buffer, in samples

    def close(self) -> None:
        self._blocks.close()

    def read(self, span: Span, retain_from: int) -> Samples | AudioError:
        """Return the samples of `span`, or an error. Audio before sample `retain_from` may be discarded."""
        start, end = _get_sample_range(span)
        while (end is None or self._end < end) and (block := next(self._blocks, None)) is not None:
            self._buffer.append(block)
            self._end += len(block)
            if error := _find_length_error(span, (end or self._end) - start):
                return error
            while self._buffer and self._start + len(self._buffer[0]) <= retain_from:
                self._start += len(self._buffer.popleft())
        if self._error and (end is None or end > self._end):
            return self._error
        for damage_start_s, damage_end_s in self._damage_s:
            if damage_start_s * SAMPLE_RATE < (end or self._end) and span.start_s <= damage_end_s:
                return AudioError(format_damage(span.path, [damage_start_s]))
        if start >= self._end or (end or 0) > self._end + _END_TOLERANCE_S * SAMPLE_RATE:
            return AudioError(
                f"{span.path} ends at {self._end / SAMPLE_RATE:.1f} s, "
                f"before the span at {span.start_s:g} s does: correct its times."
            )
        offsets = accumulate(map(len, self._buffer), initial=self._start)
        slices = (
            block[max(0, start - offset) : None if end is None else max(0, end - offset)]
            for offset, block in zip(offsets, self._buffer, strict=False)
        )
        return np.concatenate([NO_SAMPLES, *slices])

    def _decode_blocks(self, span: Span) -> Generator[Samples]:
        """Yield the blocks of the recording. An error is stored, so that only the spans it affects fail."""
        try:
            recording = span.open_recording()
            self._damage_s = recording.damage_s
            yield from recording.blocks(_BLOCK_S)
        except AudioError as error:
            self._error = error
        except av.FFmpegError as error:
            self._error = AudioError(f"{span.path} cannot be decoded ({error.strerror}): copy it again.")
