"""Limits the expansion of compressed input files."""

import gzip
import zipfile
from functools import lru_cache
from pathlib import Path

from st.errors import DataError

MAX_COMPRESSION_RATIO = 200
_EXEMPT_BYTES = 8_000_000  # the ratio applies only above this decompressed size
_BLOCK_BYTES = 2**20


def check_gzip_size(path: Path) -> None:
    """Raise `DataError` if the gzip file at `path` exceeds `MAX_COMPRESSION_RATIO`.

    The size in a gzip trailer is modulo 4 GiB and covers only the last member, so this decompresses
    the file and counts. The scan runs once per version of the file, before any row is parsed.
    """
    status = path.stat()
    _scan_gzip(path, (status.st_ino, status.st_size, status.st_mtime_ns))


def check_zip_size(path: Path) -> None:
    """Raise `DataError` if `path` is a ZIP archive whose members exceed `MAX_COMPRESSION_RATIO`."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            _check_ratio(path, sum(member.file_size for member in archive.infolist()), path.stat().st_size)


@lru_cache(maxsize=1024)
def _scan_gzip(path: Path, file_version: tuple[int, int, int]) -> None:
    """`file_version` is only part of the cache key."""
    with path.open("rb") as compressed, gzip.open(compressed) as decompressed:
        while decompressed.read(_BLOCK_BYTES):
            _check_ratio(path, decompressed.tell(), compressed.tell())


def _check_ratio(path: Path, decompressed_bytes: int, compressed_bytes: int) -> None:
    if decompressed_bytes > max(_EXEMPT_BYTES, MAX_COMPRESSION_RATIO * compressed_bytes):
        raise DataError(
            f"{path} decompresses to over {MAX_COMPRESSION_RATIO} times its size, which is the limit: "
            "if you trust it, give an uncompressed copy."
        )
