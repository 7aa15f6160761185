"""Long and numerous rooms: bounded work in each event loop iteration, and eviction from memory."""

import asyncio
from collections import Counter
from itertools import count

import pysubs2
import pytest

from benchmarks.long_room import store_long_room
from streaming.rooms import export
from streaming.rooms.line import Line
from streaming.rooms.store import RoomStore
from tests.support.meetings import Meeting, Viewer
from tests.support.servers import build_auth_headers, http, parse_error, run_test_server, wait_until

LINE_COUNT, MAX_CALLS_PER_ITERATION = 1000, 100


@pytest.fixture
def fake_clock(monkeypatch):
    """Advance the slicer's clock by 0.2 ms at each reading, so that slices have a fixed number of items."""
    readings_s = count(step=0.0002)
    monkeypatch.setattr("streaming.server.time_slicing.perf_counter", lambda: next(readings_s))


@pytest.fixture
def get_max_calls(fake_clock, monkeypatch):
    """A function that returns the most calls of a `Line` method, or SQL rows, in one loop iteration."""
    calls, iteration_indices, current_iteration = Counter(), count(), []

    def record_calls(name, call_count=1):
        try:
            loop = asyncio.get_running_loop()
        except RuntimeError:
            return
        if not current_iteration:
            current_iteration.append(next(iteration_indices))
            loop.call_soon(current_iteration.clear)
        calls[name, current_iteration[0]] += call_count

    def count_calls(name):
        method = getattr(Line, name)

        def wrapper(*arguments, **keywords):
            record_calls(name)
            return method(*arguments, **keywords)

        monkeypatch.setattr(Line, name, wrapper)

    def run_statement(store, *arguments):
        changes_before = store._database.total_changes
        rows = execute_sql(store, *arguments)
        record_calls("rows", max(len(rows), store._database.total_changes - changes_before))
        return rows

    execute_sql = RoomStore._execute_sql
    monkeypatch.setattr(RoomStore, "_execute_sql", run_statement)
    for name in ("force_close", "build_message", "needs_translation", "get_words"):
        count_calls(name)
    return lambda name: max((total for (counted, _), total in calls.items() if counted == name), default=0)


def test_each_event_loop_iteration_handles_bounded_line_count(base, tmp_path, get_max_calls):
    record = store_long_room(RoomStore(tmp_path), LINE_COUNT, words_per_line=3)
    headers = build_auth_headers(record.keys["host"])
    with run_test_server(base, RoomStore(tmp_path)) as site:
        for lang in ("en", "de"):
            with Viewer(site, "/v1/room/read", {"key": record.keys["viewer"], "lang": lang}) as viewer:
                assert list(viewer.read_until_ended().lines) == list(range(LINE_COUNT))
        text = http.get(f"{site}/v1/room/transcript?lang=de", headers=headers).text
        assert text.count(": Die Bibliothek öffnet\n") == LINE_COUNT
        assert http.delete(f"{site}/v1/room", headers=headers).status_code == 204
    assert not any(b"Bibliothek" in file.read_bytes() for file in tmp_path.glob("rooms.*"))
    for name in ("force_close", "build_message", "needs_translation", "rows"):
        assert 0 < get_max_calls(name) <= MAX_CALLS_PER_ITERATION, name
    assert get_max_calls("get_words") == 0  # the export ran in a child process


@pytest.mark.parametrize("format", ["srt", "vtt"])
def test_child_process_renders_same_subtitles(format, base, tmp_path, monkeypatch):
    record = store_long_room(store := RoomStore(tmp_path), 250, words_per_line=4)
    expected = export.render_transcript(
        export.build_entries(list(store.read_lines(record)), "de", False), "de", format
    )
    monkeypatch.delattr(export, "render_transcript")
    with run_test_server(base, store) as site:
        url = f"{site}/v1/room/transcript?lang=de&format={format}"
        assert http.get(url, headers=build_auth_headers(record.keys["viewer"])).text == expected
    assert pysubs2.SSAFile.from_string(expected)


def create_ended_meeting(site):
    (meeting := Meeting(site, "en")).end()
    return meeting


@pytest.mark.parametrize("is_stored", [False, True])
def test_ended_rooms_do_not_block_new_rooms_and_stay_readable(is_stored, base, tmp_path, monkeypatch):
    monkeypatch.setattr("streaming.rooms.registry.MAX_ROOMS", 5)
    store = RoomStore(tmp_path) if is_stored else None
    with run_test_server(base, store) as site:
        meetings = [create_ended_meeting(site) for _ in range(12)]
        assert all(meeting.request("GET").json()["ended"] for meeting in meetings)
        assert not store or len(store._locks) == 5


def test_eviction_skips_rooms_in_use_and_loses_no_lines(base, tmp_path, monkeypatch):
    monkeypatch.setattr("streaming.rooms.registry.MAX_ROOMS", 2)
    record = store_long_room(store := RoomStore(tmp_path), 3)
    with run_test_server(base, store) as site:
        url, headers = f"{site}/v1/room/transcript", build_auth_headers(record.keys["viewer"])
        transcript = http.get(url, headers=headers).text
        with (
            (first := Meeting(site, "en")).connect_viewer("en"),
            (second := Meeting(site, "en")).connect_viewer("en"),
        ):
            assert set(store._locks) == {first.id, second.id}
            assert parse_error(http.post(f"{site}/v1/rooms", data={"languages": "en"}))[:2] == (429, "busy")
            assert http.get(url, headers=headers).text == transcript != ""
        wait_until(lambda: http.post(f"{site}/v1/rooms", data={"languages": "en"}).status_code == 201)


def test_ended_rooms_without_a_store_are_bounded(base, monkeypatch):
    monkeypatch.setattr("streaming.rooms.registry.MAX_ENDED_ROOMS", 2)
    with run_test_server(base) as site:
        open_meeting = Meeting(site, "en")
        meetings = [create_ended_meeting(site) for _ in range(4)]
        statuses = [meeting.request("GET").status_code for meeting in (open_meeting, *meetings)]
    assert statuses == [200, 404, 200, 200, 200]
