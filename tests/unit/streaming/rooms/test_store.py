"""The SQLite store of rooms."""

import gc
import sqlite3
from contextlib import closing

import pytest

import st
from benchmarks.long_room import store_long_room
from streaming.rooms.store import RoomStore


def test_newer_schema_version_is_rejected(tmp_path):
    with closing(sqlite3.connect(tmp_path / "rooms.sqlite")) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(st.StError, match="newer st"):
        RoomStore(tmp_path)


def test_unusable_data_directory_error_refers_to_setting(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(st.StError, match="Cannot use") as raised:
        RoomStore(tmp_path / "file")
    assert [setting.name for setting in raised.value.settings] == ["data_directory"]


def test_garbage_collector_tracks_one_object_per_line(tmp_path):
    record = store_long_room(store := RoomStore(tmp_path), 200)

    def count_tracked_objects():
        gc.collect()
        gc.collect()  # a tuple is untracked only after the tuples in it
        return len(gc.get_objects())

    count_before = count_tracked_objects()
    lines = list(store.read_lines(record))
    assert count_tracked_objects() - count_before < 1.5 * len(lines)


def test_interrupted_deletion_is_finished_when_store_reopens(tmp_path):
    kept, deleted = (store_long_room(store := RoomStore(tmp_path), 100, words_per_line=1) for _ in range(2))
    store.acquire(deleted.id)
    store.mark_deleted(deleted)
    next(store.purge_deleted(deleted))
    assert (store.acquire(deleted.id), store.list_records()) == (None, [kept])
    assert len(list(RoomStore(tmp_path).read_lines(kept))) == 100
    with closing(sqlite3.connect(tmp_path / "rooms.sqlite")) as database:
        assert database.execute("SELECT count(*) FROM lines").fetchone() == (100,)
