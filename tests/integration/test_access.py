"""Access control: tokens, origins, downloads and certificates."""

import json
import os
import socket
import stat
from urllib.parse import urlsplit

import httpx2
import pytest
from websockets.sync.client import connect

from streaming.server.auth import AccessPolicy
from tests.support.commands import assert_cli_error, call_st, run_st
from tests.support.meetings import Client, Meeting, create_tls_context
from tests.support.recordings import ENGLISH
from tests.support.servers import (
    build_auth_headers,
    build_websocket_url,
    http,
    parse_error,
    run_serve_command,
    run_test_server,
)

START = {"source": "en", "targets": ["en"]}
PROXY_HEADERS = {"X-Forwarded-For": "192.0.2.7"}


def get_start_result(site, start=None, path="/v1/stream", **options):
    """Return "ready" if the server accepts the start message, or else its error code."""
    with Client(site, path, START | (start or {}), **options) as client:
        return client.first_message.get("code", "ready")


def test_token_is_required_and_accepted_on_every_protected_route(base):
    with run_test_server(base, access=AccessPolicy("secret")) as site:
        assert get_start_result(site) == get_start_result(site, {"token": "sécret"}) == "unauthorised"
        assert (
            get_start_result(site, {"token": "secret"})
            == get_start_result(site, path="/v1/stream?token=secret")
            == "ready"
        )
        assert get_start_result(site, additional_headers=build_auth_headers("secret")) == "ready"
        for path in ("/metrics", "/v1/languages", "/v1/models"):
            assert http.get(site + path).status_code == 401
            assert http.get(site + path, headers=build_auth_headers("secret")).status_code == 200
        assert http.post(f"{site}/v1/rooms", data={"languages": "en"}).status_code == 401
        meeting = Meeting(site, token="secret")
        assert meeting.connect_viewer("en").first_message["type"] == "ready"
        assert get_start_result(site, {"token": meeting.keys["host"]}) == "unauthorised"
        assert [http.get(site + path).status_code for path in ("/healthz", "/", "/room")] == [200] * 3


def test_foreign_origins_and_hosts_are_refused(base):
    with run_test_server(base, access=AccessPolicy(origins=["https://ours.example"])) as site:

        def create_room(**headers):
            return http.post(f"{site}/v1/rooms", data={"languages": "en"}, headers=headers)

        for origin in ("https://other.example", "null", "http://localhost.other.example"):
            assert parse_error(create_room(origin=origin))[:2] == (403, "forbidden_origin")
            assert get_start_result(site, path="/v1/room/read", origin=origin) == "forbidden_origin"
        assert create_room(origin=site).status_code == create_room(host="ours.example").status_code == 201
        assert (
            create_room(origin="https://ours.example").headers["access-control-allow-origin"]
            == "https://ours.example"
        )

        assert parse_error(create_room(host="other.example", origin="http://other.example"))[:2] == (
            403,
            "forbidden_host",
        )
        with (
            socket.create_connection(("127.0.0.1", urlsplit(site).port)) as rebound_socket,
            connect(
                "ws://other.example/v1/stream", sock=rebound_socket, origin="http://other.example"
            ) as client,
        ):
            assert json.loads(client.recv())["code"] == "forbidden_host"
        assert "default-src 'self'" in http.get(site).headers["content-security-policy"]


def test_only_the_operator_can_cause_a_download(base, english, monkeypatch):
    def fail_download(repository, *_, **__):
        downloads.append(repository)
        raise OSError

    downloads = []
    monkeypatch.setattr("huggingface_hub.snapshot_download", fail_download)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", fail_download)
    monkeypatch.setattr("huggingface_hub.HfApi.model_info", staticmethod(fail_download))
    with run_test_server(base) as site:
        assert (
            get_start_result(site, {"targets": ["cy"]}, additional_headers=PROXY_HEADERS)
            == "model_unavailable"
        )
        assert (
            get_start_result(
                site, {"source": "cy", "targets": ["cy"], "speak": "cy"}, additional_headers=PROXY_HEADERS
            )
            == "no_voice"
        )
        upload = {"files": {"file": ENGLISH.read_bytes()}, "data": {"target": "cy"}, "headers": PROXY_HEADERS}
        assert "operator can add it" in parse_error(http.post(f"{site}/v1/audio/translations", **upload))[2]
        meeting = Meeting(site)
        meeting.keys = http.post(
            f"{site}/v1/rooms", data={"languages": "en,cy"}, headers=PROXY_HEADERS
        ).json()["keys"]
        meeting.send_speech(english)
        assert "[en] Good morning" in meeting.get_transcript("cy")
        assert downloads == []
        assert get_start_result(site, {"targets": ["cy"]}) == "model_unavailable"
        assert downloads == ["Helsinki-NLP/opus-mt-tc-bible-big-deu_eng_fra_por_spa-mul"]


def test_the_operator_can_limit_languages_and_systems(base, monkeypatch):
    monkeypatch.setattr(base, "config", base.config.with_settings(system="direct"))
    with run_test_server(base, languages=["en", "de"]) as site:
        assert (
            get_start_result(site, {"targets": ["fr"]})
            == get_start_result(site, {"source": "fr"})
            == "unknown_language"
        )
        assert get_start_result(site, {"system": "cascade"}, additional_headers=PROXY_HEADERS) == "bad_config"
        assert (
            "does not offer French"
            in parse_error(http.post(f"{site}/v1/rooms", data={"languages": "en,fr"}))[2]
        )


def test_public_server_creates_a_token_and_a_certificate_and_logs_no_secret(base, tmp_path):
    environment = os.environ | {"XDG_STATE_HOME": str(tmp_path)}
    with run_serve_command("--model", "base", "--host", "0.0.0.0", "--tls", env=environment) as server:
        token_file, certificate = tmp_path / "st" / "token", tmp_path / "st" / "certificate.pem"
        token, tls_context = token_file.read_text(), create_tls_context(certificate)
        assert len(token) >= 32
        assert {stat.S_IMODE(file.stat().st_mode) for file in (tmp_path / "st").iterdir()} == {0o600}
        assert get_start_result(server.site, ssl=tls_context) == "unauthorised"
        assert get_start_result(server.site, path=f"/v1/stream?token={token}", ssl=tls_context) == "ready"
        with httpx2.Client(
            verify=tls_context, trust_env=False, headers=build_auth_headers(token)
        ) as https_client:
            link = https_client.post(f"{server.site}/v1/rooms", data={"languages": "en"}).json()["links"][
                "viewer"
            ]
        assert urlsplit(link).scheme == "https"
        assert urlsplit(link).hostname != "localhost"
        live = run_st(
            "live",
            "--target",
            "en",
            "--file",
            ENGLISH,
            "--url",
            server.site,
            ST_TOKEN=token,
            SSL_CERT_FILE=str(certificate),
        )
        assert "Good morning" in live.stdout
        server.terminate()
        output = server.greeting + "".join(server.communicate())
    assert output.splitlines() == [
        f"Open {server.site}/ to start a meeting. Its token is in {token_file}.",
        f"Ready at {build_websocket_url(server.site, '/v1/stream')}",
    ]


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (["--url", "example.org"], "--url is a site"),
        (["--url", "https://example.org/st"], "--url is a site"),
        (["--tls-key", "key.pem"], "add --tls-cert"),
        (["--tls-cert", __file__], "matching pair"),
        (["--token", "two words"], "A token is"),
        (["--languages", "en,Elvish"], "Unknown language"),
        (["--data", __file__], "--data to another directory"),
        (["--voice", "nobody"], "is no voice"),
    ],
)
def test_bad_options_fail_before_any_model_loads(options, expected_message):
    assert_cli_error(call_st("serve", "--port", 0, "--model", "missing/model", *options), expected_message)
