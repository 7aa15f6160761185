"""The token and the self-signed certificate that a server stores."""

import time
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

from streaming.server.auth import get_or_create_token, read_stored_token
from streaming.server.tls import get_or_create_certificate


def test_servers_that_start_together_share_one_token(tmp_path, monkeypatch):
    def generate_token_slowly(_):
        time.sleep(0.05)
        return str(uuid4())

    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.setattr("secrets.token_urlsafe", generate_token_slowly)
    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(lambda _: get_or_create_token(), range(4))) == {read_stored_token()}


def test_certificate_is_reused_while_it_covers_the_hosts(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    first, same, other = (
        get_or_create_certificate(hosts)[0].read_bytes() for hosts in (["a", "::1"], ["a"], ["b"])
    )
    assert first == same != other
