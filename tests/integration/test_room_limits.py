"""Boundary tests of each room limit in docs/server.md, at its real value."""

import asyncio
import json
import resource
import time
from collections import Counter
from contextlib import AsyncExitStack, ExitStack
from types import SimpleNamespace

import pytest
from websockets.asyncio.client import connect

from st.audio.samples import encode_pcm
from streaming.rooms.line import Line
from streaming.rooms.registry import RoomRegistry
from streaming.rooms.store import RoomStore
from streaming.runtime.admission import AdmissionController
from tests.support.meetings import Meeting
from tests.support.recordings import RATE, make_silence
from tests.support.servers import build_websocket_url, http, parse_error, run_test_server, wait_until

LANGUAGES = "en de fr es it pt nl pl sv da fi cs ro".split()


@pytest.fixture(scope="module")
def site(base):
    with run_test_server(base) as site:
        yield site


@pytest.fixture
def clock(monkeypatch):
    """A fake clock for the room and speaker idle timeouts. It advances only when a test changes `now_s`."""
    clock = SimpleNamespace(now_s=round(time.monotonic()))
    for module in ("streaming.rooms.meeting", "streaming.rooms.speaker"):
        monkeypatch.setattr(f"{module}.time", SimpleNamespace(monotonic=lambda: clock.now_s))
    return clock


def post_room(site, **fields):
    return http.post(f"{site}/v1/rooms", data={"languages": "en", **fields})


def test_language_count_title_length_and_name_length_are_limited(site):
    assert len(post_room(site, languages=",".join(LANGUAGES[:12])).json()["languages"]) == 12
    assert parse_error(post_room(site, languages=",".join(LANGUAGES)))[:2] == (400, "bad_config")
    assert post_room(site, title="ü" * 100).json()["title"] == "ü" * 100
    assert parse_error(post_room(site, title="ü" * 101))[:2] == (400, "bad_config")
    meeting = Meeting(site, "en")
    with meeting.connect_speaker("ü" * 60) as speaker:
        assert speaker.first_message["type"] == "ready"
    assert meeting.connect_speaker("ü" * 61).first_message["code"] == "bad_config"


def test_server_accepts_100_open_rooms(base):
    with run_test_server(base) as site:
        meetings = [Meeting(site, "en") for _ in range(100)]
        assert parse_error(post_room(site))[:2] == (429, "busy")
        meetings[0].request("DELETE")
        assert post_room(site).status_code == 201


def test_room_accepts_32_concurrent_speakers(site):
    meeting = Meeting(site, "en")
    with ExitStack() as sockets:
        speakers = [sockets.enter_context(meeting.connect_speaker()) for _ in range(32)]
        assert {speaker.first_message["type"] for speaker in speakers} == {"ready"}
        assert meeting.connect_speaker().first_message["code"] == "busy"
        sockets.enter_context(meeting.connect_speaker(id=speakers[0].first_message["id"])).finish()
        assert sockets.enter_context(meeting.connect_speaker()).first_message["type"] == "ready"


def test_speaker_counts_toward_max_streams(base):
    with run_test_server(base, admission=AdmissionController(max_streams=1)) as site:
        with Meeting(site, "en").connect_speaker() as speaker:
            assert Meeting(site, "en").connect_speaker().first_message["code"] == "busy"
            speaker.finish()
        with Meeting(site, "en").connect_speaker() as speaker:
            assert speaker.first_message["type"] == "ready"


def test_room_accepts_2000_viewers(site):
    async def connect_viewer(sockets, lang):
        socket = await sockets.enter_async_context(
            connect(build_websocket_url(site, "/v1/room/read"), proxy=None)
        )
        await socket.send(json.dumps({"type": "start", "key": meeting.keys["viewer"], "lang": lang}))
        return json.loads(await socket.recv()).get("code", "ready")

    async def connect_viewers():
        async with AsyncExitStack() as sockets:
            return [await connect_viewer(sockets, LANGUAGES[index % 2]) for index in range(2001)]

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 4096 + 512), hard))  # both ends are in this process
    meeting = Meeting(site, "en,de")
    assert asyncio.run(connect_viewers()) == ["ready"] * 2000 + ["busy"]


def test_room_refuses_speakers_at_20000_lines(base, english, tmp_path):
    store = RoomStore(tmp_path)
    with run_test_server(base, store) as site:
        meeting = Meeting(site, "en")
    (record,) = store.list_records()
    for index in range(19_999):
        store.save_line(record, Line(index, "A", "en", 0, 0))
    with run_test_server(base, store) as meeting.site:
        meeting.send_speech(english[:RATE])
        assert len(list(store.read_lines(record))) == 20_000
        assert meeting.connect_speaker().first_message["code"] == "busy"


def test_unstored_room_expires_after_one_idle_day(base, clock):
    with run_test_server(base) as site:
        requested, unused, viewed = (Meeting(site, "en") for _ in range(3))
        with viewed.connect_viewer("en"):
            clock.now_s += 24 * 3600 - 1
            assert requested.request("GET").is_success
            clock.now_s += 1
            assert [meeting.request("GET").status_code for meeting in (requested, unused, viewed)] == [
                200,
                404,
                200,
            ]


def test_stored_room_is_released_after_ten_idle_minutes(base, clock, tmp_path, monkeypatch):
    def record_sweep(registry):
        sweep_meetings(registry)
        sweep_counts[registry] += 1

    sweep_counts, sweep_meetings = Counter(), RoomRegistry._sweep_meetings
    monkeypatch.setattr(RoomRegistry, "_sweep_meetings", record_sweep)
    monkeypatch.setattr("streaming.rooms.registry._SWEEP_INTERVAL_S", 0.01)
    with (
        run_test_server(base, RoomStore(tmp_path)) as first,
        run_test_server(base, RoomStore(tmp_path)) as second,
    ):
        meeting = Meeting(first, "en")
        meeting.site = second
        for step_s, status in [(599, 503), (1, 200)]:
            clock.now_s += step_s
            # The first server gets no requests. Each server's second sweep starts after the clock changed.
            sweep_counts.clear()
            wait_until(lambda: sum(count >= 2 for count in list(sweep_counts.values())) == 2)
            assert meeting.request("GET").status_code == status


def test_speaker_times_out_after_two_minutes_without_audio(base, clock, monkeypatch):
    def advance_clock(seconds):
        clock.now_s += seconds
        update_count = len(updates)
        wait_until(lambda: len(updates) > update_count + 2)

    updates = []
    monkeypatch.setattr("streaming.runtime.stream_driver.STALL_TIMEOUT_S", 0.01)
    monkeypatch.setattr(
        "streaming.rooms.speaker.Speaker._apply_update", lambda _, update: updates.append(update)
    )
    with run_test_server(base) as site, Meeting(site, "en").connect_speaker() as speaker:
        advance_clock(120)
        speaker.socket.send(encode_pcm(make_silence(0.01)))
        assert speaker.receive()["type"] == "received"
        clock.now_s += 121
        assert speaker.receive()["code"] == "idle"
