"""Stored rooms of `st serve`, after a kill and on a full disk."""

import json
import sqlite3
from contextlib import closing

import psutil
import pytest

from tests.support.commands import run_st
from tests.support.meetings import Meeting
from tests.support.recordings import RATE, normalize_words
from tests.support.servers import (
    http,
    parse_error,
    run_serve_command,
    wait_until,
)


def test_published_text_survives_kill_and_meeting_continues(english, tmp_path):
    options = ["--model", "base", "--mt", "google-t5/t5-small", "--data", tmp_path / "data"]
    with run_serve_command(*options) as server:
        meeting = Meeting(server.site, title="Kept")
        with meeting.connect_viewer("de") as before, meeting.connect_speaker() as speaker:
            speaker.send_in_lockstep(english[: 9 * RATE])
            before.read_until(lambda v: "Bibliothek" in v.get_text() and "building" in v.get_text("original"))
            server.kill()
    assert not all(line["closed"] for line in before.lines.values())
    assert f"/room#{meeting.keys['host']}  Kept" in run_st("rooms", "--data", tmp_path / "data").stdout

    with run_serve_command(*options) as server:
        meeting.site = server.site
        meeting.send_speech(english, "B")
        with meeting.connect_viewer("de", after=before.revision) as after:
            after.read_until(lambda v: v.room and v.get_text().count("Guten Morgen") == 2)
            for line_id, line in before.lines.items():
                assert after.lines[line_id]["text"].startswith(line["text"])
                assert after.lines[line_id]["original"].startswith(line["original"])
            assert meeting.get_transcript("fr").count("Bonjour") == 2
            assert meeting.request("DELETE").status_code == 204
            with pytest.raises(AssertionError, match="has deleted"):
                after.read_until(lambda _: False)
        assert meeting.request("GET").status_code == 404
        assert not any(b"morning" in file.read_bytes() for file in (tmp_path / "data").glob("rooms.*"))
        assert not any((tmp_path / "data" / "locks").iterdir())


@pytest.mark.skipif(not psutil.LINUX, reason="limits another process's file size")
def test_full_disk_neither_corrupts_store_nor_stops_captions(english, tmp_path):
    def read_stored_speakers():
        with closing(sqlite3.connect(tmp_path / "rooms.sqlite")) as database:
            assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            return {json.loads(line)[0] for (line,) in database.execute("SELECT line FROM lines")}

    sample_count = round(4.35 * RATE)
    with run_serve_command("--model", "tiny", "--data", tmp_path) as server:
        meeting, process = Meeting(server.site, "en"), psutil.Process(server.pid)
        meeting.send_speech(english[:sample_count], "Before")
        _, unlimited = process.rlimit(psutil.RLIMIT_FSIZE)
        free_bytes = 1000  # less than a page, so that a write is torn
        process.rlimit(
            psutil.RLIMIT_FSIZE, ((tmp_path / "rooms.sqlite-wal").stat().st_size + free_bytes, unlimited)
        )

        with meeting.connect_viewer("en") as viewer:
            meeting.send_speech(english[:sample_count], "During")
            meeting.end()
            assert normalize_words(viewer.read_until_ended().get_text()).count("good morning") == 2
        (problem,) = meeting.request("GET").json()["problems"]
        assert "check its disk" in problem
        assert parse_error(http.post(f"{server.site}/v1/rooms", data={"languages": "en"}))[:2] == (
            507,
            "storage",
        )
        assert parse_error(meeting.request("DELETE"))[:2] == (507, "storage")
        assert "During: Good morning" in meeting.get_transcript("en")
        assert read_stored_speakers() == {"Before"}

        process.rlimit(psutil.RLIMIT_FSIZE, (unlimited, unlimited))
        wait_until(lambda: not meeting.request("GET").json()["problems"])
        assert read_stored_speakers() == {"Before", "During"}
