"""Splits concatenated files into parts that can be demuxed separately.

FFmpeg reads only the first of several WAV or MP4 files, rejects a chained Ogg whose format changes, tries
to decode the tags between MP3 files, and treats a new PID in MPEG-TS as another stream.
"""

import heapq
import re
from collections.abc import Callable, Iterator
from itertools import islice, pairwise

from st.audio.byte_range import ByteRange
from st.audio.headers import EBML_MAGIC, get_id3_size, get_matroska_size, get_riff_size

TS_PACKET_SIZES = (188, 192, 204)

_MAX_BOUNDARIES = 20_000  # the remainder is demuxed as one part
_MAX_MP4_BOXES = 1_000_000
_MIN_PART_BYTES = 512  # multiplexed Ogg streams have their first pages closer together than this
_MAX_ID3_PADDING_BYTES = 4096

_FILE_SIGNATURES = [
    re.compile(signature)
    for signature in (
        rb"OggS\x00\x02\x00{8}",
        rb"fLaC[\x00\x80]\x00\x00\x22",
        rb"FLV\x01[\x01\x04\x05]\x00\x00\x00\x09",
        rb"caff\x00\x01\x00\x00desc",
        rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11\xa6\xd9\x00\xaa\x00\x62\xce\x6c",  # ASF
    )
]
_RIFF_HEADER = re.compile(rb"RIFF....WAVE|FORM....AIF[FC]", re.DOTALL)
_MATROSKA_HEADER = re.compile(re.escape(EBML_MAGIC))
_MP3_FRAME = re.compile(rb"\x00*\xff[\xe2-\xe7\xf2-\xf7\xfa-\xff]")  # unlike ADTS, its layer is not 0
_ID3_HEADER = re.compile(rb"ID3[\x02-\x04]\x00[\x00\x10\x20\x40\x80\xc0][\x00-\x7f]{4}")
_XING_FRAME = re.compile(rb"\xff[\xe2\xe3\xf2\xf3\xfa\xfb].{2,4}\x00{7,32}(?:Xing|Info|VBRI)", re.DOTALL)
# The first TS packet of a PAT (table 0) or PMT (table 2). The lookahead captures the section.
_TS_TABLE = re.compile(
    rb"\x47[\x40-\x5f].[\x10-\x1f]\x00(?=[\x00\x02][\xb0-\xb3]...[\xc0-\xff]\x00\x00)(?=(.{183}))", re.DOTALL
)


def split_parts(data: ByteRange) -> list[ByteRange]:
    """Return the parts of `data` in order. A file that is not concatenated has one."""
    starts = [0]
    for offset in islice(_find_boundaries(data), _MAX_BOUNDARIES):
        if starts[-1] + _MIN_PART_BYTES <= offset <= data.size - _MIN_PART_BYTES:
            starts.append(offset)
    return [data.get_subrange(start, end) for start, end in pairwise([*starts, data.size])]


def _find_boundaries(data: ByteRange) -> Iterator[int]:
    """Detect the format of `data`, and yield the offsets at which a concatenated file may start."""
    tag_size = get_id3_size(data.read_at(0, 10))
    header = data.read_at(tag_size, _MAX_ID3_PADDING_BYTES)
    if _RIFF_HEADER.match(header):
        return _follow_declared_sizes(data, _RIFF_HEADER, get_riff_size)
    if _MATROSKA_HEADER.match(header):
        return _follow_declared_sizes(data, _MATROSKA_HEADER, get_matroska_size)
    if header[4:8] == b"ftyp":
        return _find_mp4_boundaries(data)
    if signature := next((pattern for pattern in _FILE_SIGNATURES if pattern.match(header)), None):
        return (offset for offset, _ in data.find_matches(signature) if offset > tag_size)
    if any(
        b"\x47" * 5 in header[start::size]
        for size in TS_PACKET_SIZES
        for start in _find_ts_sync_offsets(header)
    ):
        return _find_ts_boundaries(data)
    return _find_mp3_boundaries(data) if _MP3_FRAME.match(header) else iter(())


def _find_ts_sync_offsets(header: bytes) -> Iterator[int]:
    """Yield the candidate offsets of the first TS sync byte. A capture may start inside a packet."""
    return (match.start() for match in re.finditer(b"\x47", header[: max(TS_PACKET_SIZES)]))


def _follow_declared_sizes(
    data: ByteRange, header: re.Pattern[bytes], get_size: Callable[[ByteRange, int], int | None]
) -> Iterator[int]:
    """Yield the offset of each `header` that follows the previous file, whose size `get_size` reads."""
    offset = 0
    while size := get_size(data, offset):
        if not (match := header.search(data.read_at(offset + size, 256))):  # after padding or an ID3v1 tag
            return
        offset += size + match.start()
        yield offset


def _find_mp4_boundaries(data: ByteRange) -> Iterator[int]:
    """Yield the offset of each top-level `ftyp` box."""
    offset = 0
    for _ in range(_MAX_MP4_BOXES):
        header = data.read_at(offset, 16)
        size = int.from_bytes(header[8:] if header[:4] == b"\0\0\0\1" else header[:4])
        if size < 8:
            return
        if header[4:8] == b"ftyp":
            yield offset
        offset += size


def _find_mp3_boundaries(data: ByteRange) -> Iterator[int]:
    """Yield the offset of each ID3v2 tag or Xing frame that does not directly follow a tag."""
    matches = heapq.merge(*map(data.find_matches, (_ID3_HEADER, _XING_FRAME)), key=lambda match: match[0])
    tag_end = -_MAX_ID3_PADDING_BYTES
    for offset, match in matches:
        if offset < tag_end:
            continue
        tag_size = get_id3_size(match[0])
        if offset >= tag_end + _MAX_ID3_PADDING_BYTES and offset + tag_size + _MIN_PART_BYTES < data.size:
            yield offset
        if tag_size:
            tag_end = offset + tag_size


def _find_ts_boundaries(data: ByteRange) -> Iterator[int]:
    """Yield the offset at which the programs, or the streams of a program, change."""
    tables: dict[bytes, bytes] = {}
    pat_offset = 0
    for offset, match in data.find_matches(_TS_TABLE):
        section = match[1]
        body = section[8 : 3 + (int.from_bytes(section[1:3]) & 0x3FF) - 4]  # without the CRC
        is_pat = section[0] == 0
        key, value = (b"", body) if is_pat else (section[3:5], _get_pmt_streams(body))
        pat_offset = offset if is_pat else pat_offset
        if tables.setdefault(key, value) != value:
            tables = {key: value}
            # A demuxer needs the PAT, which usually is in the packet before the PMT.
            yield pat_offset if offset - pat_offset < _MIN_PART_BYTES else offset


def _get_pmt_streams(body: bytes) -> bytes:
    """Return the type and PID of each elementary stream, without the descriptors."""
    streams, offset = b"", 4 + (int.from_bytes(body[2:4]) & 0xFFF)
    while offset + 5 <= len(body):
        streams += body[offset : offset + 3]
        offset += 5 + (int.from_bytes(body[offset + 3 : offset + 5]) & 0xFFF)
    return streams
