"""Each limit that docs/server.md states for streams and uploads, tested just within it and just past it.

Timeouts are shortened. The limits that need no real server are in tests/unit/streaming.
"""

import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from urllib.parse import urlsplit

import av
import numpy as np
import pytest
from websockets.sync.client import connect

from streaming.runtime.admission import AdmissionController
from tests.support.recordings import ENGLISH
from tests.support.servers import http, run_test_server, wait_until
from tests.support.streams import (
    END,
    START,
    build_stream_url,
    get_last_reply,
    open_stream,
    read_until,
    stream_frames,
)

DONE = {"type": "done"}


@pytest.fixture(scope="module")
def site(base):
    with run_test_server(base, admission=AdmissionController(max_streams=3)) as site:
        yield site


def pad_message(message, length):
    return (json.dumps(message) if isinstance(message, dict) else message).ljust(length)


@pytest.mark.parametrize(
    ("build_frames", "within", "past"),
    [
        (lambda n: [pad_message(START, n), END], 1_000_000, 1_000_001),
        (lambda n: [START, pad_message(END, n)], 4096, 4097),
        (lambda n: [START | {"targets": ["en"] * n}, END], 32, 33),
        (lambda n: [START | {"sample_rate": n}, bytes(999), END], 8000, 7999),
        (lambda n: [START | {"sample_rate": n}, bytes(999), END], 192_000, 192_001),
    ],
    ids=["start message", "text message", "targets", "lowest rate", "highest rate"],
)
def test_message_limits(build_frames, within, past, site):
    assert get_last_reply(site, *build_frames(within)) == DONE
    assert get_last_reply(site, *build_frames(past))["code"] == "bad_message"


def test_binary_frame_size_limit(site):
    assert stream_frames(site, [bytes(32 * 2**20)], sample_rate=192_000) == [DONE]
    with open_stream(site) as client:
        client.socket.sendall(b"\x82\xff" + (32 * 2**20 + 1).to_bytes(8) + bytes(4))  # only its header
        assert (read_until(client), client.close_code) == ([], 1009)


def test_ping_rate_limit(site):
    ping = b"\x89\x80\0\0\0\0"
    with open_stream(site) as within, open_stream(site) as past:
        within.socket.sendall(ping * 100)
        within.send(END)
        past.socket.sendall(ping * 201)  # so that 101 fall in one second
        assert read_until(within) == [DONE]
        assert (read_until(past), past.close_code) == ([], 1006)


def test_start_message_timeout(site, monkeypatch):
    monkeypatch.setattr("streaming.server.websocket.START_TIMEOUT_S", 2)
    with (
        connect(build_stream_url(site), proxy=None) as within,
        connect(build_stream_url(site), proxy=None) as past,
    ):
        time.sleep(0.5)
        within.send(json.dumps(START))
        assert "within 2 s" in read_until(past)[-1]["message"]
        within.send(END)
        assert read_until(within)[-1] == DONE


def test_concurrent_long_start_message_limit(site):
    message = pad_message(START, 100_000).encode()
    frame = b"\x81\xff" + len(message).to_bytes(8) + bytes(4) + message
    with ExitStack() as stack:
        clients = [stack.enter_context(connect(build_stream_url(site), proxy=None)) for _ in range(17)]
        for client in clients:
            client.socket.sendall(frame[:-1])
        wait_until(lambda: any(client.close_code for client in clients))
        assert get_last_reply(site, START, END) == DONE
        within = [client for client in clients if not client.close_code]
        assert len(within) == 16
        for client in within:
            client.socket.sendall(frame[-1:])
            client.send(END)
            assert read_until(client)[-1] == DONE


def test_idle_stream_timeout(site, monkeypatch):
    monkeypatch.setattr("streaming.server.websocket.IDLE_TIMEOUT_S", 1.5)
    with open_stream(site) as within, open_stream(site) as past:
        for _ in range(10):
            within.send(bytes(2))
            time.sleep(0.2)
        within.send(END)
        assert (read_until(within), read_until(past)[-1]["code"]) == ([DONE], "idle")


def test_concurrent_stream_limit(site):
    with ExitStack() as clients:
        first, *_ = (clients.enter_context(open_stream(site)) for _ in range(3))
        assert get_last_reply(site, START)["code"] == "busy"
        first.send(END)
        read_until(first)
        assert get_last_reply(site, START, END) == DONE


def begin_upload(site, length):
    client = socket.create_connection(("127.0.0.1", urlsplit(site).port), timeout=90)
    client.sendall(
        b"POST /v1/audio/translations HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\n"
        b"Content-Type: multipart/form-data; boundary=b\r\nContent-Length: %d\r\n\r\n" % length
    )
    return client


def read_status(client):
    """Return the next HTTP status on `client`. It is 100 if the server is ready for the body."""
    return int(client.recv(4096).split()[1])


def test_upload_size_limit(site):
    with begin_upload(site, 10**9) as within, begin_upload(site, 10**9 + 1) as past:
        assert (read_status(within), read_status(past)) == (100, 413)


def test_concurrent_upload_limit(site):
    def is_upload_accepted():
        with begin_upload(site, 99) as client:
            return read_status(client) == 100

    with ExitStack() as clients:
        assert [read_status(clients.enter_context(begin_upload(site, 99))) for _ in range(17)] == [
            100
        ] * 16 + [429]
    wait_until(is_upload_accepted)


def test_at_most_four_uploads_are_translated_concurrently(site, monkeypatch):
    def post_upload(_):
        return http.post(f"{site}/v1/audio/translations", files={"file": ENGLISH.read_bytes()}).status_code

    def wait_for_release(*_, **__):
        started.append(True)
        releases.acquire(timeout=90)
        return []

    started, releases = [], threading.Semaphore(0)
    monkeypatch.setattr("st.System.segments", wait_for_release)
    with ThreadPoolExecutor(5) as threads:
        statuses = threads.map(post_upload, range(5))
        wait_until(lambda: len(started) >= 4)
        time.sleep(0.5)
        concurrent_count = len(started)
        releases.release(5)
        assert (concurrent_count, list(statuses)) == (4, [200] * 5)


def test_upload_stall_timeout(site, monkeypatch):
    monkeypatch.setattr("streaming.server.forms._STALL_TIMEOUT_S", 1.5)
    body = b"--b--\r\n   "
    with begin_upload(site, len(body)) as within, begin_upload(site, len(body)) as past:
        assert (read_status(within), read_status(past)) == (100, 100)
        for index in range(len(body)):
            within.sendall(body[index : index + 1])
            time.sleep(0.2)
        assert (read_status(within), read_status(past)) == (400, 408)  # the first was read, and has no file


@pytest.mark.parametrize(("duration_s", "expected_status"), [(12 * 3600, 200), (12 * 3600 + 1, 413)])
def test_upload_duration_limit(duration_s, expected_status, site, tmp_path, monkeypatch):
    """The file declares `duration_s`. Its audio is not processed."""
    monkeypatch.setattr("st.System.segments", lambda *_, **__: [])
    with av.open(str(tmp_path / "a.mka"), "w") as file:
        track = file.add_stream("pcm_s16le", rate=8000, layout="mono")
        for start_s in (0, duration_s - 1):
            frame = av.AudioFrame.from_ndarray(np.zeros((1, 8000), np.int16), "s16", "mono")
            frame.sample_rate, frame.pts = 8000, 8000 * start_s
            file.mux(track.encode(frame))
    response = http.post(f"{site}/v1/audio/translations", files={"file": (tmp_path / "a.mka").read_bytes()})
    assert response.status_code == expected_status
