"""Runs a server in a subprocess for the duration of one measurement."""

import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPException

from benchmarks.live.protocols import ServerProtocol

HOST = "127.0.0.1"
START_TIMEOUT_S = 600  # a first start fetches and converts models


@contextmanager
def run_server(command: list[str], protocol: ServerProtocol) -> Iterator[tuple[str, int]]:
    """Start `command` on a free port, and yield its WebSocket URL and process ID once it is healthy."""
    port, deadline_s = _find_free_port(), time.monotonic() + START_TIMEOUT_S
    command = [*command, "--host", HOST, "--port", str(port)]
    with (
        tempfile.TemporaryFile("w+") as log_file,
        subprocess.Popen(command, stdout=log_file, stderr=log_file) as process,
    ):
        try:
            while not _is_healthy(port, protocol.health_path):
                if process.poll() is not None or time.monotonic() > deadline_s:
                    log_file.seek(0)
                    sys.exit(f"{log_file.read()}\nThe server did not start: {' '.join(command)}")
                time.sleep(0.2)
            yield f"ws://{HOST}:{port}{protocol.stream_path}", process.pid
        finally:
            process.kill()  # a graceful shutdown might first process its backlog


def _find_free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        return listener.getsockname()[1]


def _is_healthy(port: int, path: str) -> bool:
    with closing(HTTPConnection(HOST, port, timeout=5)) as connection:
        try:
            connection.request("GET", path)
            return connection.getresponse().status == 200
        except OSError, HTTPException:
            return False
