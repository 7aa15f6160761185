"""Downloads files from the Hugging Face hub into its client's cache, and verifies and repairs that cache."""

import errno
import hashlib
import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from st.errors import ModelError
from st.models.download_errors import explain_download_error
from st.utils.cache_directory import get_cache_directory
from st.utils.hashing import hash_file

_BLOB_HASH = re.compile("[0-9a-f]{40}|[0-9a-f]{64}")
_WRITE_ERROR_MESSAGES = [
    os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES)
]
# The client's HTTP library polls with a 32-bit count of milliseconds, which overflows after 24 days.
_MAX_TIMEOUT_S = 24 * 3600

log = logging.getLogger(__name__)


class WriteError(ModelError):
    """The cache is full or read-only."""


class FetchError(ModelError):
    """A download failed. Callers build their message from the fragments `reason` and `advice`."""

    def __init__(self, cause: BaseException) -> None:
        self.reason, self.advice = explain_download_error(cause)
        super().__init__(self.reason)


def get_hub_cache_directory() -> Path:
    from huggingface_hub import constants

    return Path(constants.HF_HUB_CACHE)


def limit_timeouts() -> None:
    """Cap the client's timeouts, which users raise through the environment to mean "never"."""
    from huggingface_hub import constants

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_TIMEOUT_S)
    constants.HF_HUB_DOWNLOAD_TIMEOUT = min(constants.HF_HUB_DOWNLOAD_TIMEOUT, _MAX_TIMEOUT_S)


def list_cached_repositories() -> list[str]:
    directories = sorted(get_hub_cache_directory().glob("models--*"))
    return [directory.name.removeprefix("models--").replace("--", "/") for directory in directories]


def get_repository_directory(repository: str) -> Path:
    """Return the path of `repository` in the cache, whether or not it exists."""
    return get_hub_cache_directory() / f"models--{repository.replace('/', '--')}"


def find_cached_file(repository: str, file_name: str) -> Path | None:
    """Return the cached path of `file_name` in `repository`, or None. This never uses the network."""
    from huggingface_hub import try_to_load_from_cache

    with suppress(ValueError, OSError):  # a malformed name, or an unreadable cache
        if isinstance(path := try_to_load_from_cache(repository, file_name), str):
            return Path(path)
    return None


def download_snapshot(repository: str, patterns: list[str], revision: str | None = None) -> Path:
    """Download the files that match `patterns` and are missing or corrupt, and return their directory.

    Raise `WriteError` or `FetchError` on failure.
    """
    from huggingface_hub import snapshot_download

    with _guard_download(repository):
        directory = Path(snapshot_download(repository, allow_patterns=patterns, revision=revision))
        for path in (path for pattern in patterns for path in directory.glob(pattern)):
            _repair_file(path, repository, path.name)
    return directory


def download_file(repository: str, file_name: str) -> Path:
    """Download one file of `repository`, and return its path. Raise `WriteError` or `FetchError`."""
    from huggingface_hub import hf_hub_download

    with _guard_download(repository):
        path = Path(hf_hub_download(repository, file_name))
        _repair_file(path, repository, file_name)
    return path


def check_repository(repository: str, revision: str | None = None) -> None:
    """Raise `FetchError` unless the hub answers and grants access to `repository`.

    Call this before `download_snapshot`, whose first request has no timeout and falls back to the cache.
    """
    from huggingface_hub import HfApi, constants

    with _guard_download(repository):
        HfApi().model_info(repository, revision=revision, timeout=constants.HF_HUB_ETAG_TIMEOUT)


def is_intact(path: Path, force_rehash: bool = False) -> bool:
    """Return whether the cached file at `path` matches its hash, which is the name of the blob it links to.

    Unless `force_rehash`, a blob that passed before is hashed again only if its size or mtime has changed.
    """
    if not path.is_symlink() or not _BLOB_HASH.fullmatch(expected_hash := path.readlink().name):
        return path.is_file()  # no hash is known, as on Windows, where the cache has no symlinks
    blob = path.resolve()
    with suppress(OSError):
        if not force_rehash and _get_marker_path(blob).read_bytes() == _get_stat_fingerprint(blob):
            return True
    with suppress(OSError):
        if _has_hash(blob, expected_hash):
            _mark_verified(blob)
            return True
        _get_marker_path(blob).unlink()
    return False


def remove_partial_downloads(repository: str) -> None:
    """Delete the partial files of killed downloads, which the client never resumes or removes.

    A running download holds its file's lock, so its file is kept.
    """
    directory = get_repository_directory(repository)
    lock_directory = get_hub_cache_directory() / ".locks" / directory.name
    for path in (directory / "blobs").glob("*.incomplete"):
        lock_path = lock_directory / f"{path.name.partition('.')[0]}.lock"
        with suppress(OSError), FileLock(lock_path, blocking=False):
            path.unlink()


def _repair_file(path: Path, repository: str, file_name: str) -> None:
    """If `path` is corrupt, download `file_name` again, at the revision of its snapshot."""
    from huggingface_hub import hf_hub_download

    if not is_intact(path):
        log.info("%s of %s is damaged, so it is fetched again.", file_name, repository)
        revision = path.parents[file_name.count("/")].name
        hf_hub_download(repository, file_name, revision=revision, force_download=True)
        _mark_verified(path.resolve())  # without hashing, because a mirror may name its blobs differently


@contextmanager
def _guard_download(repository: str) -> Iterator[None]:
    """Remove partial files around the block, and convert its exceptions to `WriteError` or `FetchError`."""
    limit_timeouts()
    try:
        remove_partial_downloads(repository)
        yield
        remove_partial_downloads(repository)  # of a process that died while this one waited for its lock
    except Exception as error:  # the client raises its own errors, its HTTP library's and the OS's
        # Its Xet downloader reports an OS error only as text.
        if reason := next((message for message in _WRITE_ERROR_MESSAGES if message in str(error)), None):
            raise WriteError(
                f"Cannot write {repository} to {get_hub_cache_directory()} ({reason}): "
                "set HF_HUB_CACHE to a directory with free space."
            ) from error
        raise FetchError(error) from error


def _has_hash(blob: Path, expected_hash: str) -> bool:
    """Check `blob` against `expected_hash`, which is SHA-256 for a large file and a git hash otherwise."""
    if len(expected_hash) == 64:
        return hash_file(blob) == expected_hash
    with blob.open("rb") as file:
        header = b"blob %d\0" % blob.stat().st_size
        digest = hashlib.file_digest(file, lambda: hashlib.sha1(header, usedforsecurity=False))
    return digest.hexdigest() == expected_hash


def _get_marker_path(blob: Path) -> Path:
    """Return the path of the file that records the last successful verification of `blob`."""
    return get_cache_directory() / "intact" / hashlib.sha256(bytes(blob)).hexdigest()[:16]


def _get_stat_fingerprint(blob: Path) -> bytes:
    status = blob.stat()
    return b"%d %d" % (status.st_size, status.st_mtime_ns)


def _mark_verified(blob: Path) -> None:
    with suppress(OSError):  # without a marker, the next run only hashes the blob again
        marker_path = _get_marker_path(blob)
        marker_path.parent.mkdir(parents=True, exist_ok=True)
        marker_path.write_bytes(_get_stat_fingerprint(blob))
