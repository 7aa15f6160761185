"""A failed download names its cause, gives advice that fits it, and leaks no credentials."""

import os
import socket
import ssl
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import huggingface_hub
import pytest
from huggingface_hub import constants

from st.errors import ModelError, Setting
from st.models.checkpoint import find_checkpoint
from streaming.server import tls
from tests.support.mock_hub import run_mock_hub

TOKEN = "hf_" + "secret" * 5


class ErrorHandler(BaseHTTPRequestHandler):
    """Answers with the server's `status` and `error_headers`, or disconnects if `status` is None."""

    def do_GET(self):
        if self.server.status:
            self.send_response(self.server.status)
            for name, value in {"Content-Length": "0", **self.server.error_headers}.items():
                self.send_header(name, value)
            self.end_headers()

    do_CONNECT = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def run_error_server(status, error_headers=(), tls_context=None):
    """Yield the server's host and port."""
    with ThreadingHTTPServer(("127.0.0.1", 0), ErrorHandler) as server:
        server.status, server.error_headers = status, dict(error_headers)
        if tls_context:
            server.socket = tls_context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.fixture
def closed_address():
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{bound_socket.getsockname()[1]}"


@pytest.fixture
def get_error_message(tmp_path, monkeypatch):
    def download(endpoint, name="a/model"):
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        huggingface_hub.close_session()  # the client reads the proxy variables when it opens a session
        with pytest.raises(ModelError) as raised:
            find_checkpoint(name, Setting("mt"))
        assert "secret" not in str(raised.value)
        return str(raised.value)

    for variable in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(variable)
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr("huggingface_hub.utils._http.time.sleep", lambda _: None)
    yield download
    huggingface_hub.close_session()


@pytest.mark.parametrize(
    ("status", "headers", "expected"),
    [
        (401, {"X-Error-Code": "RepoNotFound"}, "no such repository, or it is private): check the name"),
        (403, {"X-Error-Code": "GatedRepo"}, "gated): accept its terms"),
        (401, {"X-Error-Message": "Invalid credentials in Authorization header"}, "token was rejected"),
        (403, {}, "forbidden"),
        (429, {}, "rate limit was exceeded): try again later"),
        (503, {}, "HTTP 503): try again later"),
        (200, {}, "not from a model hub"),
        (None, {}, "connection was lost"),
    ],
)
def test_http_error_is_explained(status, headers, expected, get_error_message):
    with run_error_server(status, headers) as address:
        assert expected in get_error_message(f"http://{address}")


def test_refused_connection_is_explained(get_error_message, closed_address):
    message = get_error_message(f"http://user:secret@{closed_address}")
    assert "the connection was refused for 127.0.0.1): check the connection" in message


def test_dns_failure_is_explained(get_error_message, closed_address, monkeypatch):
    def fail_lookup(*_, **__):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", fail_lookup)
    assert "the DNS lookup failed" in get_error_message(f"http://{closed_address}")


def test_untrusted_certificate_is_explained(get_error_message, tmp_path, monkeypatch):
    monkeypatch.setattr(tls, "get_state_path", lambda name: tmp_path / name)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*tls.get_or_create_certificate(["127.0.0.1"]))
    with run_error_server(200, tls_context=context) as address:
        message = get_error_message(f"https://{address}")
    assert "TLS certificate verification failed" in message
    assert "SSL_CERT_FILE" in message


def test_timeout_is_explained(get_error_message, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent_server:
        assert "the request timed out" in get_error_message(
            f"http://127.0.0.1:{silent_server.getsockname()[1]}"
        )


def test_proxy_failure_is_explained(get_error_message, closed_address, monkeypatch):
    with run_error_server(407) as address:
        monkeypatch.setenv("HTTPS_PROXY", f"http://user:secret@{address}")
        assert "the proxy refused the request" in get_error_message(f"https://{closed_address}")
    monkeypatch.setenv("HTTPS_PROXY", f"http://{closed_address}")
    assert "refused at the proxy): check HTTPS_PROXY" in get_error_message(f"https://{closed_address}")


def test_invalid_name_or_token_is_explained(get_error_message, monkeypatch):
    with run_error_server(200) as address:
        assert "not a valid repository id" in get_error_message(f"http://{address}", "./no/such/directory")
        monkeypatch.setenv("HF_TOKEN", f"{TOKEN}…")
        assert "check HF_TOKEN" in get_error_message(f"http://{address}")


@pytest.mark.parametrize("is_partly_cached", [False, True])
def test_offline_mode_is_explained(
    is_partly_cached, get_error_message, closed_address, tmp_path, monkeypatch
):
    if is_partly_cached:
        repository, commit = tmp_path / "models--a--model", "a" * 40
        (repository / "snapshots" / commit).mkdir(parents=True)
        (repository / "snapshots" / commit / "config.json").write_text("{}")
        (repository / "refs").mkdir()
        (repository / "refs" / "main").write_text(commit)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert "(HF_HUB_OFFLINE is set): unset it" in get_error_message(f"http://{closed_address}")


def test_unexpected_error_is_quoted_without_credentials(get_error_message, closed_address, monkeypatch):
    def overflow(*_, **__):
        raise OverflowError(f"timeout is too large for {TOKEN} at https://user:secret@host/file?key=secret")

    monkeypatch.setattr(huggingface_hub.HfApi, "model_info", overflow)
    message = get_error_message(f"http://{closed_address}")
    assert "OverflowError: timeout is too large for at https://host/file?" in message
    assert "check the" not in message


def test_huge_timeout_is_capped(tmp_path):
    program = (
        "from huggingface_hub import constants; from st.models.hub import download_file;"
        "print(download_file('a/model', 'config.json').read_text(), constants.HF_HUB_ETAG_TIMEOUT)"
    )
    with run_mock_hub({"config.json": b"{}"}) as hub:
        environment = os.environ | {
            "HF_ENDPOINT": hub.url,
            "HF_HUB_CACHE": str(tmp_path),
            "ST_CACHE": str(tmp_path),
            "HF_HUB_OFFLINE": "0",
            "HF_HUB_ETAG_TIMEOUT": "1500000000",
            "HF_HUB_DOWNLOAD_TIMEOUT": "1500000000",
        }
        output = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert output.split() == ["{}", "86400"]
