"""Decodes the packets of one audio stream, and detects data that is corrupt or that FFmpeg skipped."""

from collections.abc import Iterator
from enum import Enum, auto

import av
from av.container import InputContainer

from st.audio.byte_range import ByteRange
from st.audio.concatenation import TS_PACKET_SIZES
from st.audio.headers import TAG_MAGICS
from st.audio.truncation import MATROSKA

_DENSE_FORMATS = ("ogg", "flv", MATROSKA)  # only a small header separates their packets
_MAX_HEADER_BYTES = 512
_MAX_MP3_FRAME_BYTES = 2881
_MAX_TS_CHECK_BYTES = 1 << 22


class Corruption(Enum):
    INVALID_PACKET = auto()  # between valid packets
    SKIPPED_BYTES = auto()  # audio was lost only if the timestamps jump too
    READ_ERROR = auto()  # nothing more can be demuxed


class PacketDecoder:
    """Decodes `stream` of `container`. `data` has the bytes of the container, or is None for a pipe."""

    def __init__(self, container: InputContainer, stream: av.AudioStream, data: ByteRange | None) -> None:
        self._container, self._stream, self._data = container, stream, data
        self.decoded_end = 0  # the byte offset after the last valid packet of any stream
        self.block_count = 0  # of the Ogg pages, or other blocks of packets, that have been demuxed
        self._previous_offset = self._latest_offset = 0  # of the last two packets that have an offset

    def decode_frames(self) -> Iterator[av.AudioFrame | Corruption]:
        """Yield each decoded frame, and a `Corruption` at each point where data is invalid or missing."""
        format_name, stream = self._container.format.name, self._stream
        is_dense, is_mp3, stream_index = format_name in _DENSE_FORMATS, format_name == "mp3", stream.index
        has_decoded = has_failed = False
        demuxed_end = 0
        try:
            for packet in self._container.demux() if is_dense else self._container.demux(stream):
                if (offset := packet.pos) is not None:
                    if is_dense and demuxed_end and offset > demuxed_end + _MAX_HEADER_BYTES:
                        yield Corruption.SKIPPED_BYTES
                    # The packets of an Ogg page or a laced Matroska block all have its offset.
                    is_same_block = offset == self._latest_offset
                    self.block_count += not is_same_block
                    demuxed_end = (demuxed_end if is_same_block else offset) + packet.size
                    self._previous_offset, self._latest_offset = self._latest_offset, offset
                if is_dense and packet.stream_index != stream_index:
                    self.decoded_end = demuxed_end
                    continue
                try:
                    frames = stream.decode(packet)
                except av.FFmpegError:
                    has_failed |= not bytes(packet).lstrip(b"\0").startswith(TAG_MAGICS)
                    continue
                if not frames:
                    continue
                # The MP3 parser attaches a run of zeros to the next frame, and the decoder skips it.
                has_failed |= is_mp3 and packet.size > _MAX_MP3_FRAME_BYTES
                # Padding at either end of the stream fails to decode too, and is no damage.
                if has_failed and has_decoded:
                    yield Corruption.INVALID_PACKET
                has_decoded, has_failed = True, False
                if packet.size:
                    self.decoded_end = demuxed_end
                yield from frames
        except av.FFmpegError:
            yield Corruption.READ_ERROR

    def has_lost_ts_sync(self) -> bool:
        """Return whether an MPEG-TS sync byte is missing between the last two packets."""
        if not (self._data and self._previous_offset) or self._container.format.name != "mpegts":
            return False
        size = min(self._latest_offset - self._previous_offset, _MAX_TS_CHECK_BYTES)
        chunk = self._data.read_at(self._previous_offset, size)
        # In M2TS, a 4-byte timestamp precedes the sync byte.
        return all(chunk[start::step].strip(b"\x47") for step in TS_PACKET_SIZES for start in (0, 4))
