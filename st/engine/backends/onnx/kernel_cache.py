"""A disk cache for compiled Numba kernels, which tolerates concurrent processes and I/O errors.

Numba's own cache numbers a function's files in a shared index. Two processes can then assign one number to
different signatures, a corrupt file fails every later run, and a full disk fails the call. Here each
signature has its own file with a checksum, and any error only causes a recompilation.
"""

import hashlib
import pickle
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

from st.utils.atomic_write import write_atomically
from st.utils.cache_directory import get_cache_directory

numba.config.CACHE_DIR = numba.config.CACHE_DIR or str(get_cache_directory() / "kernels")  # type: ignore[attr-defined]

_CHECKSUM_BYTES = 32


def enable_disk_cache(kernel: Any) -> None:
    """Cache the compiled code of the Numba dispatcher `kernel`, in place of `kernel.enable_caching()`."""
    with suppress(RuntimeError):  # no cache directory is writable, so every run compiles the kernel
        kernel._cache = _KernelCache(kernel.py_func)


class _KernelCache(FunctionCache):
    """Numba's cache of one function, with `_ChecksummedFiles` as its storage."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        version = repr((numba.__version__, self._impl.locator.get_source_stamp())).encode()
        self._cache_file: Any = _ChecksummedFiles(Path(self.cache_path, self._impl.filename_base), version)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)


class _ChecksummedFiles:
    """Stores each key's compiled code in its own file. The checksum also rejects another `version`."""

    def __init__(self, path_prefix: Path, version: bytes) -> None:
        self._path_prefix, self._version = path_prefix, version

    def load(self, key: object) -> Any:
        """Return the compiled code for `key`, or None if its file is missing or fails the checksum."""
        with suppress(OSError):
            content = self._get_path(key).read_bytes()
            checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
            if checksum == self._compute_checksum(payload):
                return pickle.loads(payload)
        return None

    def save(self, key: object, compiled: Any) -> None:
        payload = dumps(compiled)
        with write_atomically(self._get_path(key)) as file:
            file.write(self._compute_checksum(payload) + payload)

    def _get_path(self, key: object) -> Path:
        return Path(f"{self._path_prefix}.{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}.kernel")

    def _compute_checksum(self, payload: bytes) -> bytes:
        return hashlib.sha256(self._version + payload).digest()
