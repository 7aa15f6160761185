"""Lets workers read files on the command's machine, so that the nodes need no shared file system."""

import io
import os
import stat
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from st.audio.byte_range import ByteRange
from st.errors import AudioError

CHUNK_BYTES = 1 << 21
_MAX_CONCURRENT_READS = 16


class _FileServer:
    """An actor on the command's node. Relative paths start from the command's `working_directory`."""

    def __init__(self, working_directory: Path) -> None:
        self._working_directory = working_directory

    def get_size(self, path: str) -> int:
        """Return the size of `path` in bytes. Raises OSError unless it is a regular file."""
        status = (self._working_directory / path).stat()
        if not stat.S_ISREG(status.st_mode):
            raise OSError(0, "a cluster needs a file, not a pipe")
        return status.st_size

    def read_bytes(self, path: str, offset: int, byte_count: int) -> bytes:
        with (self._working_directory / path).open("rb") as file:
            return os.pread(file.fileno(), byte_count, offset)


class RemoteFiles:
    """A handle to the file server, which is created on the command's machine and sent to the workers."""

    def __init__(self) -> None:
        node_id = ray.get_runtime_context().get_node_id()
        options = {
            "num_cpus": 0,
            "max_concurrency": _MAX_CONCURRENT_READS,
            "max_restarts": -1,
            "max_task_retries": -1,
            "scheduling_strategy": NodeAffinitySchedulingStrategy(node_id, soft=False),
        }
        self._server: Any = ray.remote(_FileServer).options(**options).remote(Path.cwd())

    def open(self, path: str, packed: tuple[int, int] | None = None) -> io.BufferedReader:
        """Open `path`, or only its `packed` (offset, size) range. The reader buffers one chunk at a time."""
        start_offset, size = packed or (0, _get_reply(self._server.get_size.remote(path), path))

        def read_remote_bytes(offset: int, byte_count: int) -> bytes:
            return _get_reply(self._server.read_bytes.remote(path, offset, byte_count), path)

        return io.BufferedReader(ByteRange(read_remote_bytes, start_offset, size, path), CHUNK_BYTES)


def _get_reply(call: Any, path: str) -> Any:
    """Return the result of the file server's `call`. Raises AudioError for `path` if it failed."""
    try:
        return ray.get(call)
    except ray.exceptions.RayTaskError as error:
        reason = getattr(error.cause, "strerror", error.cause)
        raise AudioError(f"Cannot read {path} ({reason}): check the path.") from None
