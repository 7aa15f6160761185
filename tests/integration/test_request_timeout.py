"""Connections that send no complete request are closed."""

import select
import socket
import ssl
from contextlib import ExitStack

import pytest

from streaming.server import tls
from streaming.server.request_timeout import REQUEST_TIMEOUT_S
from tests.support.meetings import Meeting
from tests.support.servers import run_test_server

HEALTH_CHECK = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n"
FORM = b"Content-Type: application/x-www-form-urlencoded\r\nContent-Length: 100000\r\n\r\n"
# With this many polls of 0.05 s, a test gives up before any of the libraries' own timeouts of 30 s or more.
MAX_POLLS = 400


@pytest.fixture(autouse=True)
def short_timeout(monkeypatch):
    for module in ("request_timeout", "transport", "forms"):
        monkeypatch.setattr(f"streaming.server.{module}.REQUEST_TIMEOUT_S", 1)


def connect(site):
    return socket.create_connection(("127.0.0.1", int(site.rpartition(":")[2])))


def read_until_closed(connection, trickle=b""):
    """Send `trickle` at every poll, and return what the server sent before it closed the connection."""
    received = b""
    poller = select.poll()
    poller.register(connection, select.POLLIN)
    try:
        for _ in range(MAX_POLLS):
            if not poller.poll(50):
                connection.sendall(trickle)
            elif data := connection.recv(65_536):
                received += data
            else:
                return received
    except ConnectionError, ssl.SSLError:
        return received
    pytest.fail(f"The connection was still open after {MAX_POLLS} polls.")


def test_default_timeout_is_the_documented_30_seconds():
    assert REQUEST_TIMEOUT_S == 30


def test_silent_sockets_are_closed_and_websockets_are_not(base):
    with run_test_server(base) as site, ExitStack() as stack:
        viewer = stack.enter_context((meeting := Meeting(site, "en")).connect_viewer("en"))
        connections = [stack.enter_context(connect(site)) for _ in range(300)]
        assert {read_until_closed(connection) for connection in connections} == {b""}
        meeting.end()
        assert viewer.read_until_ended().room["ended"]


@pytest.mark.parametrize(
    ("request_start", "expected_start"),
    [
        (HEALTH_CHECK + b"Slow: ", b""),
        (HEALTH_CHECK + b"\r\n" + HEALTH_CHECK + b"Slow: ", b"HTTP/1.1 200"),
        (HEALTH_CHECK + FORM, b"HTTP/1.1 200"),
        (b"POST /v1/rooms HTTP/1.1\r\nHost: localhost\r\n" + FORM + b"title=", b"HTTP/1.1 408"),
    ],
    ids=["headers", "second request", "unread body", "form"],
)
def test_slowly_sent_request_is_closed(request_start, expected_start, base):
    with run_test_server(base) as site, connect(site) as connection:
        connection.sendall(request_start)
        assert read_until_closed(connection, trickle=b"a")[:12] == expected_start


def test_tls_connections_are_closed_during_and_after_the_handshake(base, tmp_path, monkeypatch):
    monkeypatch.setattr(tls, "get_state_path", lambda name: tmp_path / name)
    certificate_path, key_path = tls.get_or_create_certificate(["127.0.0.1"])
    context = ssl.create_default_context(cafile=certificate_path)
    with run_test_server(base, tls_paths=(certificate_path, key_path)) as site, connect(site) as no_handshake:
        with context.wrap_socket(connect(site), server_hostname="127.0.0.1") as no_request:
            no_request.settimeout(20)
            assert no_request.recv(1) == b""
        assert read_until_closed(no_handshake) == b""
