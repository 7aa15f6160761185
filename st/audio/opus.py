"""Decodes an Ogg Opus clip directly to 16 kHz, with the libopus that PyAV bundles.

This is hand-written for speed, because decoding dominates the preparation of a corpus of such clips. FFmpeg
decodes to 48 kHz and resamples, which takes three times as long, and libsndfile takes twice as long.
"""

import ctypes
import struct
import zlib
from collections.abc import Iterator
from functools import cache
from itertools import count

import av
import numpy as np

from st.audio.samples import SAMPLE_RATE, Samples

_MAX_PACKET_SAMPLES = 1920  # 120 ms
_GRANULES_PER_SAMPLE = 48_000 // SAMPLE_RATE
_LAST_PAGE_FLAG = 4
_BIT_REVERSAL_TABLE = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


class DamagedPageError(ValueError):
    """The checksum of an Ogg page other than the last one is wrong."""


def decode_opus(content: bytes) -> Samples:
    """Return the samples of the Ogg Opus file `content`.

    Raise `ValueError` unless it is one complete mono stream with no output gain and no gaps.
    """
    try:
        (_, (head,)), _tags, *pages = _parse_ogg_pages(content)
        magic, channel_count, pre_skip, gain = struct.unpack_from("<8sxBH4xh", head)
    except struct.error:
        raise ValueError("The Ogg stream is truncated.") from None
    if (magic, channel_count, gain) != (b"OpusHead", 1, 0) or not pages or not (opus := _load_libopus()):
        raise ValueError("The stream is not mono Opus with a gain of 0, or libopus is unavailable.")
    decoder = ctypes.create_string_buffer(opus.opus_decoder_get_size(1))
    opus.opus_decoder_init(decoder, SAMPLE_RATE, 1)
    packet_buffer, pcm = (ctypes.c_float * _MAX_PACKET_SAMPLES)(), bytearray()
    excess_counts = []  # for each page, the samples decoded beyond its granule position
    for granule, packets in pages:
        for packet in packets:
            if (
                sample_count := opus.opus_decode_float(
                    decoder, packet, len(packet), packet_buffer, len(packet_buffer), 0
                )
            ) < 0:
                raise ValueError(f"opus_decode_float returned the error code {sample_count}.")
            pcm += memoryview(packet_buffer)[:sample_count]
        excess_counts.append(len(pcm) // 4 - granule // _GRANULES_PER_SAMPLE)
    padding = excess_counts[-1] - (excess_counts[0] if len(pages) > 1 else 0)  # positions need not start at 0
    if not 0 <= padding <= _MAX_PACKET_SAMPLES:
        raise ValueError(f"The granule positions have a gap: padding={padding} samples.")
    return np.frombuffer(pcm, np.float32)[pre_skip // _GRANULES_PER_SAMPLE : len(pcm) // 4 - padding]


def _parse_ogg_pages(content: bytes) -> Iterator[tuple[int, list[bytes]]]:
    """Yield the granule position and the completed packets of each page of `content`.

    Raise `DamagedPageError` for a corrupt page, and `ValueError` for a missing page or a second stream.
    """
    packets, end = [b""], 0
    for expected_number in count():
        start = end
        flags, granule, page_number, checksum, segment_count = struct.unpack_from(
            "<5xBq4xI4sB", content, start
        )
        end += 27 + segment_count
        for size in content[end - segment_count : end]:
            packets[-1] += content[end : end + size]
            end += size
            if size < 255:
                packets.append(b"")
        # Ogg's CRC-32 is zlib's with the bits of each byte reversed, and without the initial and final XOR.
        page = (content[start : start + 22] + bytes(4) + content[start + 26 : end]).translate(
            _BIT_REVERSAL_TABLE
        )
        actual_checksum = (
            (zlib.crc32(page, 0xFFFF_FFFF) ^ 0xFFFF_FFFF).to_bytes(4, "big").translate(_BIT_REVERSAL_TABLE)
        )
        if actual_checksum != checksum and end < len(content):
            raise DamagedPageError
        if (
            page_number != expected_number
            or actual_checksum != checksum
            or (flags & _LAST_PAGE_FLAG and end != len(content))
        ):
            raise ValueError(f"The file is truncated or has another stream at page {expected_number}.")
        if len(packets) > 1:
            yield granule, packets[:-1]
        if flags & _LAST_PAGE_FLAG:
            return
        packets = packets[-1:]


@cache
def _load_libopus() -> ctypes.CDLL | None:
    """Return the libopus that PyAV is linked with, or None if the platform does not expose its symbols."""
    library = ctypes.CDLL(av.codec.codec.__file__)
    return library if hasattr(library, "opus_decode_float") else None
