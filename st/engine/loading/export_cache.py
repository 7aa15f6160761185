"""Caches each model's int8 export on disk, so that only the model's first use needs torch.

An export is created atomically, with a record of its source directory and its files' checksums. A corrupt
export is created again. Creating one also removes the exports that are outdated.
"""

import hashlib
import json
import logging
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import xxhash
from filelock import FileLock

from st.errors import ModelError
from st.models.checkpoint import Checkpoint
from st.utils.cache_directory import get_cache_directory

EXIT_WRITE_ERROR = 74  # the conversion process's exit status after an `OSError`

_PREFIX = "int8-v5-"  # increment the version whenever the exported files change
_DIRECTORY_NAME = re.compile(r"(int8-v\d+-[0-9a-f]{16})(\.partial-\w+)?")  # matches every version
_RECORD_FILE = "record.json"
_OTHER_VERSION_MAX_AGE_S = 30 * 24 * 3600  # two installed versions of st may share the cache

log = logging.getLogger(__name__)


def get_export_directory(checkpoint: Checkpoint) -> Path:
    """Return the cache path for `checkpoint`, which changes with its config and its weight files."""
    files = [(f.resolve(), f.stat().st_size, f.stat().st_mtime_ns) for f in checkpoint.list_weight_files()]
    key = hashlib.sha256(repr((files, checkpoint.config)).encode()).hexdigest()[:16]
    return get_cache_directory() / f"{_PREFIX}{key}"


def ensure_exported(checkpoint: Checkpoint) -> Path:
    """Return the directory of a valid export of `checkpoint`, and create it if necessary.

    Raise `ModelError` if the conversion fails or the cache is not writable.
    """
    directory = get_export_directory(checkpoint)
    if _is_intact(directory):
        return directory
    log.info("Preparing %s for this CPU, once.", checkpoint.name)
    try:
        directory.parent.mkdir(parents=True, exist_ok=True)
        remove_outdated_exports()
        with _lock_export(directory.name, blocking=True):
            if not _is_intact(directory):  # another process may have created it in the meantime
                _create_export(checkpoint, directory)
    except OSError as error:
        raise _build_write_error(error.strerror) from error
    return directory


def remove_outdated_exports() -> None:
    """Remove the partial exports of killed processes, and the exports of changed or deleted models."""
    for directory in get_cache_directory().glob("int8-v*"):
        if (match := _DIRECTORY_NAME.fullmatch(directory.name)) and _is_outdated(directory):
            with suppress(OSError), _lock_export(match[1], blocking=False):  # locked while it is created
                shutil.rmtree(directory)


def _is_outdated(directory: Path) -> bool:
    """Return whether the export is corrupt, of a changed checkpoint, or an old one of another version."""
    try:
        if not directory.name.startswith(_PREFIX):
            return time.time() - directory.stat().st_mtime > _OTHER_VERSION_MAX_AGE_S
        source = json.loads((directory / _RECORD_FILE).read_bytes())["source"]
        return get_export_directory(Checkpoint(source, Path(source))) != directory
    except PermissionError:  # it belongs to another user
        return False
    except OSError, ValueError, LookupError:
        return True


def _is_intact(directory: Path) -> bool:
    """Return whether `directory` has a record, and all its files match their recorded checksums."""
    with suppress(OSError, ValueError, LookupError):
        checksums = json.loads((directory / _RECORD_FILE).read_bytes())["checksums"]
        return all(_compute_checksum(directory / name) == expected for name, expected in checksums.items())
    return False


def _compute_checksum(path: Path) -> str:
    """Hash `path` with XXH3, which is fast enough to run at every start-up."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_64).hexdigest()


@contextmanager
def _lock_export(name: str, blocking: bool) -> Iterator[None]:
    """Hold the inter-process lock of the export `name`. Unless `blocking`, raise `OSError` if it is taken."""
    lock_path = get_cache_directory() / f"{name}.lock"
    with FileLock(lock_path, blocking=blocking):
        try:
            yield
        finally:
            with suppress(OSError):
                lock_path.unlink()


def _create_export(checkpoint: Checkpoint, directory: Path) -> None:
    """Convert `checkpoint` in a temporary directory, and rename that to `directory`."""
    partial_prefix = f"{directory.name}.partial-"
    for stale_directory in (directory, *directory.parent.glob(f"{partial_prefix}*")):
        shutil.rmtree(stale_directory, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix=partial_prefix, dir=directory.parent) as temporary_directory:
        staging_directory = Path(temporary_directory, "export")
        staging_directory.mkdir()
        _run_conversion_process(checkpoint, staging_directory)
        checksums = {path.name: _compute_checksum(path) for path in staging_directory.iterdir()}
        record = {"source": str(checkpoint.directory.absolute()), "checksums": checksums}
        (staging_directory / _RECORD_FILE).write_text(json.dumps(record))
        staging_directory.rename(directory)


def _run_conversion_process(checkpoint: Checkpoint, output_directory: Path) -> None:
    """Convert in a subprocess, so that torch and the fp32 weights never use this process's memory."""
    module = "st.engine.loading.conversion_process"
    command = [sys.executable, "-P", "-m", module, str(checkpoint.directory), str(output_directory)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as process:
        assert process.stdout
        last_line = process.stdout.read().decode(errors="replace").strip().rpartition("\n")[2]
        status = process.wait()  # leaving the block first would close its stdin, which terminates it
    if status == EXIT_WRITE_ERROR:
        raise _build_write_error(last_line)
    if status:
        cause = last_line if status > 0 else "Its process was killed: free some memory."
        raise ModelError(f"Cannot prepare {checkpoint.name}. {cause}")


def _build_write_error(reason: str | None) -> ModelError:
    return ModelError(
        f"Cannot write to {get_cache_directory()} ({reason}): set ST_CACHE to a directory with free space."
    )
