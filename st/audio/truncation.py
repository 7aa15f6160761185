"""Detects a recording that ends earlier than its headers declare, which FFmpeg does not report."""

import re

import av

from st.audio.byte_range import ByteRange
from st.audio.headers import get_matroska_size, is_below_riff_size

MATROSKA = "matroska,webm"

_END_TIME_FORMATS = (MATROSKA, "asf", "nut", "ogg")  # their duration is the last timestamp
_TOLERANCE_S = 1.0
_MAX_OGG_PAGE_BYTES = 65_307
_MAX_TRAILER_BYTES, _MAX_TRAILER_FRACTION = 2048, 0.01  # the index and tags that follow the last packet


def is_truncated(data: ByteRange, stream: av.AudioStream, decoded_s: float, decoded_end: int) -> bool:
    """Return whether audio is missing from the end of `data`.

    `decoded_s` counts from the container's start time. `decoded_end` is the byte offset after the last
    valid packet. A duration that the file's structure contradicts is a stale header, not a truncation.
    """
    container = stream.container
    assert isinstance(container, av.container.InputContainer)
    format_name, trailer_size = container.format.name, data.size - decoded_end
    if format_name in ("wav", "avi"):
        return is_below_riff_size(data)
    if format_name == "ogg":
        return _is_ogg_truncated(data)
    if format_name == "flv":
        return _is_flv_truncated(data)
    if format_name == "flac" and not trailer_size:
        return False
    if format_name == MATROSKA:
        declared_size = get_matroska_size(data)
        max_trailer_size = max(_MAX_TRAILER_BYTES, _MAX_TRAILER_FRACTION * data.size)
        if declared_size and declared_size <= data.size and trailer_size <= max_trailer_size:
            return False
        return decoded_s < _get_matroska_track_duration_s(stream, container) - _TOLERANCE_S
    if container.duration_estimation_method != "stream":  # FFmpeg derived the duration from the data
        return False
    declared_s = float((stream.duration or 0) * (stream.time_base or 0))
    return decoded_s < declared_s - _get_lead_in_s(container) - _TOLERANCE_S


def get_duration_s(container: av.container.InputContainer) -> float:
    """Return the declared duration, or 0 if there is none."""
    return max(0, (container.duration or 0) / av.time_base - _get_lead_in_s(container))


def _get_lead_in_s(container: av.container.InputContainer) -> float:
    """Return the part of a declared duration that precedes the first timestamp."""
    return (
        max(0, container.start_time or 0) / av.time_base if container.format.name in _END_TIME_FORMATS else 0
    )


def _get_matroska_track_duration_s(stream: av.AudioStream, container: av.container.InputContainer) -> float:
    """Return the duration in the DURATION tag of `stream`, or else that of `container`."""
    if not (match := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", ""))):
        return get_duration_s(container)
    hours, minutes, seconds = map(float, match.groups())
    return 3600 * hours + 60 * minutes + seconds - _get_lead_in_s(container)


def _is_flv_truncated(data: ByteRange) -> bool:
    """Return whether the last FLV tag is incomplete.

    Each tag is followed by its size, which includes its 11-byte header.
    """
    tag_size = int.from_bytes(data.read_at(data.size - 4, 4))
    tag_offset = data.size - 4 - tag_size
    return tag_offset < 0 or int.from_bytes(data.read_at(tag_offset + 1, 3)) + 11 != tag_size


def _is_ogg_truncated(data: ByteRange) -> bool:
    """Return whether the last Ogg page is shorter than it declares. The file itself declares no length."""
    page = (
        b"OggS"
        + data.read_at(max(0, data.size - _MAX_OGG_PAGE_BYTES), _MAX_OGG_PAGE_BYTES).rpartition(b"OggS")[2]
    )
    return len(page) < 27 or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]])
