"""Decodes one audio track to mono at 16 kHz, on one timeline across all parts of a file."""

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from operator import itemgetter

import av
import numpy as np
from av.container import InputContainer

from st.audio.byte_range import ByteRange
from st.audio.downmix import downmix
from st.audio.media_file import MediaFile
from st.audio.packets import Corruption, PacketDecoder
from st.audio.samples import SAMPLE_RATE, Samples
from st.audio.tracks import AudioTrack, find_equivalent_track, list_tracks
from st.audio.truncation import is_truncated
from st.errors import AudioError

_MIN_GAP_S, _MAX_GAP_S = 0.1, 3600  # a shorter gap is timestamp jitter, and a longer one is invalid
_RAW_FORMATS = ("mp3", "aac", "ac3", "eac3")  # bare frames, whose timestamps FFmpeg estimates
# (container, codec) pairs in which a timestamp gap is damage that FFmpeg skipped
_GAPLESS_FORMATS = (("flac", "flac"), ("ogg", "flac"), ("ogg", "vorbis"))
_DAMAGE_RANGE_S = 3.0  # a timestamp gap this soon after corrupt data is a result of it
_MAX_SAMPLE_RATE = 3_072_000  # above any real recording; the time to build the resampler grows with the rate
_MONO = ("FC",)

type _Chunk = tuple[tuple[str, ...], np.ndarray]  # channel names, and [channels, samples]


class TrackDecoder:
    """Decodes `track` of `media`, and records where it is damaged or truncated."""

    def __init__(
        self, media: MediaFile, track: AudioTrack, channel: int | None, damage_s: list[tuple[float, float]]
    ) -> None:
        """Damaged ranges are appended to `damage_s` as they are found. `channel` None mixes all channels."""
        self._media, self._track, self._channel, self._damage_s = media, track, channel, damage_s
        self.is_truncated = False  # at the end of the last part
        self._sample_count = 0
        self._origin_s: float | None = None  # the timestamp of sample 0
        self._corruption_s = -math.inf

    @property
    def position_s(self) -> float:
        return self._sample_count / SAMPLE_RATE

    def decode_blocks(self, block_s: float) -> Iterator[Samples]:
        """Yield mono blocks of `block_s` seconds. The last one may be shorter."""
        block_size = round(block_s * SAMPLE_RATE)
        buffered: list[_Chunk] = []
        buffered_size = 0
        for chunk in self._decode_parts():
            buffered.append(chunk)
            buffered_size += chunk[1].shape[1]
            self._sample_count += chunk[1].shape[1]
            if buffered_size >= block_size:
                samples, end = _mix_chunks(buffered), buffered_size - buffered_size % block_size
                buffered, buffered_size = [(_MONO, samples[None, end:].copy())], buffered_size - end
                yield from (samples[start : start + block_size] for start in range(0, end, block_size))
        if buffered_size:
            yield _mix_chunks(buffered)

    def _decode_parts(self) -> Iterator[_Chunk]:
        """Yield the resampled audio of the track in each part of the file."""
        for container, data in self._media.open_parts():
            if self.is_truncated or not container:  # more audio may follow, so this is a damaged range
                self.is_truncated = False
                self._add_damage(0)
            if container and (track := find_equivalent_track(list_tracks(container), self._track)):
                yield from self._decode_part(container, container.streams.audio[track.index], data)

    def _decode_part(
        self, container: InputContainer, stream: av.AudioStream, data: ByteRange | None
    ) -> Iterator[_Chunk]:
        """Yield the resampled audio of `stream`, with silence in timestamp gaps to match the video."""
        format_name, start_s = container.format.name, (container.start_time or 0) / av.time_base
        origin_s = self._align_part(format_name, start_s)
        damage_count = len(self._damage_s)
        packets = PacketDecoder(container, stream, data)
        for (_, _, layout), frames in groupby(self._record_corruption(packets), _get_frame_format):
            resampler = av.AudioResampler("fltp", None, SAMPLE_RATE)
            names = tuple(channel.name for channel in layout.channels)
            for frame in frames:
                gap_s = 0 if (time_s := frame.time) is None else time_s - origin_s - self.position_s
                if gap_s > _MIN_GAP_S and format_name not in _RAW_FORMATS:
                    if format_name == "ogg" and packets.block_count <= 2 and not self._follows_corruption():
                        origin_s += gap_s  # FFmpeg gives a late stream's first page the timestamp 0
                    elif gap_s < _MAX_GAP_S:
                        is_gapless = (format_name, stream.cctx.name) in _GAPLESS_FORMATS
                        yield from self._fill_gap(gap_s, is_gapless or packets.has_lost_ts_sync())
                for output in self._resample_frame(resampler, frame):
                    yield self._make_chunk(names, output)
            for output in resampler.resample(None):
                yield self._make_chunk(names, output)
        if data and is_truncated(data, stream, self.position_s + origin_s - start_s, packets.decoded_end):
            # Raw frames have no timestamps, so damage also makes their decoded duration too short.
            self.is_truncated = not (format_name in _RAW_FORMATS and len(self._damage_s) > damage_count)

    def _resample_frame(self, resampler: av.AudioResampler, frame: av.AudioFrame) -> list[av.AudioFrame]:
        """Resample `frame`, or raise `AudioError` if its channel count or sample rate is unsupported."""
        if frame.sample_rate <= _MAX_SAMPLE_RATE:
            with suppress(av.FFmpegError):
                return resampler.resample(frame)
        raise AudioError(
            f"{self._media.path} declares {frame.layout.nb_channels} channels at {frame.sample_rate} Hz, "
            "which cannot be converted: its header may be damaged."
        )

    def _fill_gap(self, gap_s: float, is_damage: bool) -> Iterator[_Chunk]:
        """Yield `gap_s` seconds of silence, and record it as damage if `is_damage` or after corruption."""
        if is_damage or self._follows_corruption():
            self._add_damage(gap_s)
        for remaining in range(round(gap_s * SAMPLE_RATE), 0, -SAMPLE_RATE):
            yield _MONO, np.zeros((1, min(remaining, SAMPLE_RATE)), np.float32)

    def _follows_corruption(self) -> bool:
        return self.position_s < self._corruption_s + _DAMAGE_RANGE_S

    def _align_part(self, format_name: str, start_s: float) -> float:
        """Return the timestamp of sample 0. Only in MPEG-TS may a part continue the previous timeline."""
        origin_s = start_s - self.position_s
        if (
            self._origin_s is None
            or format_name != "mpegts"
            or not -1 < origin_s - self._origin_s < _MAX_GAP_S
        ):
            self._origin_s = origin_s
        return self._origin_s

    def _record_corruption(self, packets: PacketDecoder) -> Iterator[av.AudioFrame]:
        """Yield the frames of `packets`, and record the position of each corruption between them."""
        for item in packets.decode_frames():
            if isinstance(item, av.AudioFrame):
                yield item
                continue
            self._corruption_s = self.position_s
            if item is not Corruption.SKIPPED_BYTES:
                self._add_damage(math.inf if item is Corruption.READ_ERROR else 0)

    def _add_damage(self, duration_s: float) -> None:
        """Record `duration_s` of damage from the current position. Ranges under 1 s apart are merged."""
        start_s = self.position_s
        if self._damage_s and start_s < self._damage_s[-1][1] + 1 < math.inf:
            start_s = self._damage_s.pop()[0]
        self._damage_s.append((start_s, self.position_s + duration_s))

    def _make_chunk(self, names: tuple[str, ...], frame: av.AudioFrame) -> _Chunk:
        """Return the selected channel of `frame`, or all its channels, which are called `names`."""
        channels = frame.to_ndarray()
        if self._channel is None:
            return names, channels
        return _MONO, channels[None, min(self._channel, len(channels) - 1)]  # the layout may have changed


def _get_frame_format(frame: av.AudioFrame) -> tuple[int, str, av.AudioLayout]:
    return frame.sample_rate, frame.format.name, frame.layout


def _mix_chunks(chunks: list[_Chunk]) -> Samples:
    """Downmix `chunks` to mono, and concatenate them."""
    return np.concatenate(
        [
            downmix(np.concatenate([channels for _, channels in group], 1), names)
            for names, group in groupby(chunks, itemgetter(0))
        ]
    )
