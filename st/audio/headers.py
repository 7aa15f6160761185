"""Parsers for the size fields of container headers, which FFmpeg does not expose."""

from st.audio.byte_range import ByteRange

EBML_MAGIC = b"\x1a\x45\xdf\xa3"
TAG_MAGICS = (b"ID3", b"TAG", b"APETAGEX", b"LYRICSBEGIN")

_UNKNOWN_RIFF_SIZE = 0x7FFF_0000  # a WAV file written to a pipe declares this much or more
_RIFF_TOLERANCE_BYTES = 64  # some writers miscount their header


def get_riff_size(data: ByteRange, offset: int = 0) -> int | None:
    """Return the size in bytes of the RIFF or AIFF file at `offset`, or None if it declares none."""
    header = data.read_at(offset, 8)
    size = int.from_bytes(header[4:], "big" if header.startswith(b"FORM") else "little")
    return 8 + size if size < _UNKNOWN_RIFF_SIZE else None


def exceeds_riff_size(data: ByteRange) -> bool:
    """Return whether anything but a tag follows the declared end of a RIFF file."""
    size = get_riff_size(data) or data.size
    return data.size > size + _RIFF_TOLERANCE_BYTES and not data.read_at(size, 16).startswith(TAG_MAGICS)


def is_below_riff_size(data: ByteRange) -> bool:
    """Return whether a RIFF file is shorter than its header declares."""
    return data.size + _RIFF_TOLERANCE_BYTES < (get_riff_size(data) or 0)


def get_matroska_size(data: ByteRange, offset: int = 0) -> int | None:
    """Return the size in bytes of the Matroska file at `offset`, or None if it declares none."""
    end = offset
    for _ in ("EBML header", "Segment"):  # each has a 4-byte ID and a variable-length size
        field = data.read_at(end + 4, 8)
        if not field or not field[0]:
            return None
        width = 9 - field[0].bit_length()
        unknown_size = (1 << 7 * width) - 1
        if (size := int.from_bytes(field[:width]) & unknown_size) == unknown_size:
            return None
        end += 4 + width + size
    return end - offset


def get_id3_size(header: bytes) -> int:
    """Return the size in bytes of the ID3v2 tag that starts `header`, or 0 if there is none."""
    if len(header) < 10 or not header.startswith(b"ID3"):
        return 0
    footer_size = 10 if header[5] & 0x10 else 0
    return (
        10
        + sum(byte << shift for byte, shift in zip(header[6:10], (21, 14, 7, 0), strict=True))
        + footer_size
    )
