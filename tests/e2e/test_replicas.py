"""Several `st serve` replicas behind the nginx configuration in deploy/."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from unittest.mock import patch

import numpy as np
import pytest
from playwright.sync_api import expect
from websockets.exceptions import InvalidStatus

from streaming.server.auth import AccessPolicy
from streaming.server.listener import bind_socket
from streaming.server.tls import get_or_create_certificate
from tests.support.browser import launch_chromium
from tests.support.recordings import (
    ENGLISH,
    ENGLISH_TEXT,
    RATE,
    compute_wer,
    make_silence,
    normalize_words,
    write_audio,
)
from tests.support.replicas import NGINX, TOKEN, Proxy, Replica, start_replicas
from tests.support.servers import build_auth_headers, parse_error, run_test_server, wait_until

pytestmark = pytest.mark.skipif(not NGINX, reason="needs nginx: run `make programs`")

MAX_STREAMS = 2


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        return get_or_create_certificate(["127.0.0.1"])


@pytest.fixture(scope="module")
def proxy(certificate, tmp_path_factory):
    with Proxy(tmp_path_factory.mktemp("nginx"), *certificate).run() as proxy:
        yield proxy


@pytest.fixture(scope="module")
def replica_pool(proxy, tmp_path_factory):
    options = ["--url", proxy.site, "--data", tmp_path_factory.mktemp("data"), "--max-streams", MAX_STREAMS]
    replica_pool = [Replica(port, *options) for port in proxy.ports]
    yield replica_pool
    for replica in replica_pool:
        replica.stop()


@pytest.fixture
def replicas(replica_pool):
    """Both replicas, restarted if a test stopped one, and with no open streams."""
    start_replicas(replica_pool)
    wait_until(lambda: get_stream_counts(replica_pool) == [0, 0])
    return replica_pool


def get_stream_counts(replicas):
    return [replica.get_metric("st_streams") for replica in replicas]


def sort_holder_first(replicas, meeting):
    """Return `replicas`, starting with the only one that holds the room of `meeting`."""
    holders = [replica for replica in replicas if replica.holds_room(meeting)]
    assert len(holders) == 1
    return *holders, *(replica for replica in replicas if replica not in holders)


def connect_with_retries(connect):
    """Call `connect` until the server accepts the connection, and return that client."""

    def try_connect():
        with suppress(InvalidStatus):
            client = connect()
            return client if client.first_message["type"] == "ready" else None

    return wait_until(try_connect)


def test_rooms_are_balanced_and_requests_are_routed_to_their_holder(proxy, replicas, english):
    meetings = [proxy.create_meeting() for _ in range(12)]
    assert {sort_holder_first(replicas, meeting)[0] for meeting in meetings} == set(replicas)
    meeting = meetings[0]
    assert meeting.links["viewer"] == f"{proxy.site}/room#{meeting.keys['viewer']}"
    with ExitStack() as sockets:
        viewers = [sockets.enter_context(meeting.connect_viewer("en")) for _ in range(4)]
        meeting.send_speech(english[: 3 * RATE])
        for role in [*meeting.keys] * 2:
            assert meeting.request("GET", role=role).json()["role"] == role
            assert meeting.request("GET", "/qr", role).is_success
            assert "A: Good morning" in meeting.get_transcript("en")
            # nginx must buffer this large_file body, to resend it to the second replica.
            glossary = {"glossary": "Sintra" + f"{' ' * 999}\n" * 300}
            assert meeting.request("PUT", "/glossary", files=glossary).json()["viewers"] == {"en": 4}
        meeting.end()
        assert all("Good morning" in viewer.read_until_ended().get_text() for viewer in viewers)
    assert meeting.request("DELETE").status_code == 204
    assert parse_error(meeting.request("GET"))[:2] == (404, "no_room")
    assert meeting.connect_viewer("en").first_message["code"] == "no_room"
    with pytest.raises(InvalidStatus) as refusal:
        proxy.open_stream("/v1/room/read", key=meetings[1].keys["viewer"], lang="en")
    assert b"add ?room=" in refusal.value.response.body


def test_streams_go_to_least_busy_replica_and_are_refused_only_when_all_are_full(proxy, replicas):
    meeting = proxy.create_meeting()
    with ExitStack() as sockets:
        for _ in range(3):  # viewers do not count as streams
            sockets.enter_context(meeting.connect_viewer("en"))
        for count in range(1, MAX_STREAMS + 1):
            for _ in replicas:
                assert sockets.enter_context(proxy.open_stream()).first_message["type"] == "ready"
            assert get_stream_counts(replicas) == [count, count]
        refused = proxy.open_stream()
        assert (refused.first_message["code"], refused.receive_remaining(), refused.socket.close_code) == (
            "busy",
            [],
            1013,
        )
        assert meeting.connect_viewer("en").first_message["type"] == "ready"
        assert proxy.create_meeting().request("GET").is_success


def test_full_replica_declines_streams_and_new_rooms(proxy, replicas):
    full, free = replicas
    with ExitStack() as sockets:
        for _ in range(MAX_STREAMS):  # bypass nginx, so that it considers this replica the least busy
            sockets.enter_context(full.open_stream())
        for _ in range(MAX_STREAMS):
            assert sort_holder_first(replicas, proxy.create_meeting())[0] is free
            assert sockets.enter_context(proxy.open_stream()).first_message["type"] == "ready"


def test_room_fails_over_after_kill_and_does_not_fail_back(proxy, replicas, english):
    meeting = proxy.create_meeting()
    killed, other = sort_holder_first(replicas, meeting)
    before, speaker = meeting.connect_viewer("en"), meeting.connect_speaker()
    speaker.send(english)
    before.read_until(lambda v: "library" in v.get_text())
    killed.process.kill()
    before.receive_remaining()

    # All clients reconnect concurrently, the speaker as if none of its audio had been acknowledged.
    with ThreadPoolExecutor() as executor:
        speaker_future = executor.submit(
            connect_with_retries, lambda: meeting.connect_speaker(id=speaker.first_message["id"], offset=0)
        )
        viewers = list(
            executor.map(
                connect_with_retries, [lambda: meeting.connect_viewer("en", after=before.revision)] * 3
            )
        )
    with speaker_future.result() as speaker:
        assert speaker.first_message["received"] > 2 * RATE
        speaker.send(english[speaker.first_message["received"] // 2 :])
        speaker.finish()
    with proxy.open_stream() as stream:
        assert stream.first_message["type"] == "ready"

    killed.start()
    assert sort_holder_first(replicas, meeting) == (other, killed)
    viewers += [meeting.connect_viewer("en") for _ in range(2)]
    meeting.send_speech(english[: 3 * RATE], "B")
    meeting.end()
    for viewer in viewers:
        with viewer:
            lines = viewer.read_until_ended().lines
        assert all(lines[line_id]["text"].startswith(line["text"]) for line_id, line in before.lines.items())
        assert sorted(lines) == list(range(len(lines)))
        assert [normalize_words(viewer.get_text()).count(words) for words in ("good morning", "library")] == [
            2,
            1,
        ]
        assert viewer.get_text() == viewers[0].get_text()


def test_suspended_replica_keeps_its_room_locks(proxy, replicas):
    meeting = proxy.create_meeting()
    suspended, other = sort_holder_first(replicas, meeting)
    suspended.process.send_signal(signal.SIGSTOP)
    try:
        assert not other.holds_room(meeting)
    finally:
        suspended.process.send_signal(signal.SIGCONT)
    assert suspended.holds_room(meeting)


def test_page_reconnects_after_replica_kill_and_shutdown(proxy, replicas, english, tmp_path):
    greeting = np.concatenate([english[: round(2.2 * RATE)], make_silence(1.5)])
    audio_path = write_audio(tmp_path / "a.wav", greeting)
    meeting = proxy.create_meeting()
    first, second = sort_holder_first(replicas, meeting)

    with launch_chromium(
        "--use-fake-device-for-media-stream", f"--use-file-for-fake-audio-capture={audio_path}"
    ) as browser:
        context = browser.new_context(ignore_https_errors=True, permissions=["microphone"])
        page, overlay = context.new_page(), context.new_page()
        overlay.goto(meeting.links["viewer"].replace("#", "?overlay&lang=en#"))
        page.goto(meeting.links["speaker"])

        def wait_for_more_lines():
            # A line that had only pending text when its server was killed stays empty.
            line_count = page.locator(".line").count()
            for tab in (page, overlay):
                later_lines = tab.locator(f".line:nth-child(n + {line_count + 1})")
                expect(later_lines.locator(".text .committed:not(:empty)").first).to_be_attached(
                    timeout=90_000
                )

        page.get_by_label("Your name").fill("A")
        page.get_by_role("button", name="Start speaking").click()
        expect(page.locator("#lines")).to_contain_text("morning", timeout=90_000)
        first.process.kill()
        wait_for_more_lines()
        first.start()
        second.process.terminate()
        second.process.wait()
        wait_for_more_lines()
        page.get_by_role("button", name="Stop").click()
        expect(page.locator("#state")).to_have_text("Nobody is speaking", timeout=90_000)
        displayed_text = "".join(page.locator(".text .committed").all_text_contents())
        expect(page.get_by_role("alert")).to_have_count(0)
    with meeting.connect_viewer("en") as viewer:
        assert viewer.read_until(lambda v: v.room).get_text() == displayed_text


def test_proxied_clients_need_token_and_are_never_the_operator(proxy, replicas):
    assert proxy.open_stream(token=None).first_message["code"] == "unauthorised"
    assert proxy.http.post(f"{proxy.site}/v1/rooms", data={"languages": "en"}).status_code == 401
    assert proxy.http.get(f"{proxy.site}/metrics", headers=build_auth_headers(TOKEN)).status_code == 404
    assert "operator can add it" in proxy.open_stream(targets=["cy"]).first_message["message"]
    headers = build_auth_headers(TOKEN) | {"Host": "localhost", "X-Forwarded-For": "127.0.0.1"}
    upload = {
        "files": {"file": ENGLISH.read_bytes()},
        "data": {"target": "cy", "language": "en"},
        "headers": headers,
    }
    assert (
        "operator can add it"
        in parse_error(proxy.http.post(f"{proxy.site}/v1/audio/translations", **upload))[2]
    )


def test_proxied_uploads_get_replica_size_limits(proxy, replicas, english, tmp_path):
    url, headers = f"{proxy.site}/v1/audio/transcriptions", build_auth_headers(TOKEN)
    large_file = write_audio(tmp_path / "a.wav", np.concatenate([english, make_silence(40)])).read_bytes()
    assert len(large_file) > 2**20
    assert (
        compute_wer(
            ENGLISH_TEXT, proxy.http.post(url, files={"file": large_file}, headers=headers).json()["text"]
        )
        < 20
    )
    assert proxy.send_upload_headers(10**9 + 1).status == 413
    assert proxy.send_upload_headers(10**9, "wrong-token").status == 401
    refused = proxy.http.post(f"{proxy.site}/v1/rooms", files={"glossary": large_file}, headers=headers)
    assert parse_error(refused)[:2] == (413, "too_large")


def test_proxy_logs_contain_no_key_or_token(proxy, replicas):
    meeting = proxy.create_meeting()
    key = meeting.keys["host"]
    replicas[0].process.kill()  # so that there are errors to log
    for _ in replicas:
        with proxy.open_stream(f"/v1/stream?token={TOKEN}", token=None) as stream:
            assert stream.first_message["type"] == "ready"
    proxy.http.get(f"{proxy.site}/room%23{key}", headers={"Referer": meeting.links["host"]})
    proxy.http.get(f"{proxy.site}/page/missing.js?key={key}", headers=build_auth_headers(key))
    wait_until(lambda: "/page/missing.js 404" in proxy.read_logs())
    wait_until(lambda: '"502, 101"' in proxy.read_logs())
    assert TOKEN not in proxy.read_logs()
    assert key not in proxy.read_logs()


@contextmanager
def run_replica_in_process(base, port, token=TOKEN):
    """Serve the system `base` on `port` in this process, without a store."""
    with ExitStack() as server:
        with patch("tests.support.servers.bind_socket", lambda host, _: bind_socket(host, port)):
            server.enter_context(run_test_server(base, access=AccessPolicy(token)))
        yield


def test_unstored_room_is_lost_when_its_replica_stops(base, certificate, tmp_path):
    with Proxy(tmp_path, *certificate).run() as proxy, ExitStack() as other:
        with run_replica_in_process(base, proxy.ports[0]):
            meeting = proxy.create_meeting()
            other.enter_context(run_replica_in_process(base, proxy.ports[1]))
            assert all(meeting.request("GET").is_success for _ in range(4))
        assert {parse_error(meeting.request("GET"))[:2] for _ in range(4)} == {(503, "elsewhere")}
        with run_replica_in_process(base, proxy.ports[0]):
            assert parse_error(meeting.request("GET"))[:2] == (404, "no_room")


def test_replica_without_token_refuses_proxied_requests(base, certificate, tmp_path):
    with (
        Proxy(tmp_path, *certificate).run() as proxy,
        run_replica_in_process(base, proxy.ports[0], token=None),
    ):
        assert "has no token" in parse_error(proxy.http.get(f"{proxy.site}/v1/models"))[2]
