"""Normalizes paths, and names generated files after their inputs."""

import hashlib
import os
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

ST_VERSION = version("st-toolkit")  # part of every cache key, because a release may compute other results


def make_absolute(path: Path) -> Path:
    """Return `path` as an absolute path. Symlinks stay, because their names may give a language or split."""
    return Path(os.path.normpath(path.absolute()))


def compute_file_id(*inputs: object) -> str:
    """Return the stem for an audio or feature file that depends only on `inputs`.

    This hashes their `repr` instead of calling `compute_key`, and must stay so: manifests refer to the
    files by name, so other names would change the manifests and make every trained model stale.
    """
    return hashlib.sha256(ascii((ST_VERSION, inputs)).encode()).hexdigest()[:24]


def get_file_signature(path: str) -> tuple[int, int, int] | None:
    """Return the size, modification time and mode of `path`, or None if it is inaccessible."""
    with suppress(OSError, ValueError):
        status = os.stat(path)  # noqa: PTH116 (faster)
        return status.st_size, status.st_mtime_ns, status.st_mode
    return None
