"""The shared writer of user-named outputs never loses a file."""

import errno
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from unittest.mock import Mock

import pytest

from st.errors import ConfigError
from st.utils.output_files import (
    ProtectedInputs,
    check_speech_output,
    open_incremental_output,
    open_output_file,
    remove_output,
    write_output,
)
from tests.support.corpora import read_file_tree, write_files


@pytest.fixture(params=["xattr", "no xattr"])
def directory(request, tmp_path, monkeypatch):
    """An output directory, on a file system with or without extended attributes."""
    monkeypatch.setenv("ST_CACHE", str(tmp_path / "cache"))
    if request.param == "no xattr":
        disable_xattr(monkeypatch)
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


def disable_xattr(monkeypatch):
    for name in ("getxattr", "setxattr"):
        monkeypatch.setattr(os, name, Mock(side_effect=OSError(errno.ENOTSUP, "unsupported")), raising=False)


def test_rerun_replaces_own_output_without_extra_files(directory):
    for text in ("first", "second", "third"):
        write_output(directory / "talk.srt", text)
    assert read_file_tree(directory) == {"talk.srt": b"third"}


def test_every_edited_version_is_kept(directory, caplog):
    path = directory / "talk.srt"
    for edit in ("edit 1", "edit 2", "edit 1"):
        write_output(path, "result")
        status = path.stat()
        path.write_text(edit)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    write_output(path, "result")
    assert read_file_tree(directory) == {
        "talk.srt": b"result",
        "talk.srt.bak": b"edit 1",
        "talk.srt.2.bak": b"edit 2",
    }
    assert "it is kept as talk.srt.2.bak" in caplog.text


@pytest.mark.parametrize(
    ("existing", "backups"), [("", {}), ("result", {}), ("notes", {"a.txt.bak": b"notes"})]
)
def test_foreign_file_is_backed_up_unless_empty_or_identical(existing, backups, directory):
    (directory / "a.txt").write_text(existing)
    write_output(directory / "a.txt", "result")
    write_output(directory / "a.txt", "later result")
    assert read_file_tree(directory) == {"a.txt": b"later result"} | backups


def test_deleting_the_cache_never_loses_an_edit(directory, tmp_path):
    write_output(directory / "a.txt", "result")
    (directory / "a.txt").write_text("edit")
    shutil.rmtree(tmp_path / "cache", ignore_errors=True)
    write_output(directory / "a.txt", "result")
    assert read_file_tree(directory) == {"a.txt": b"result", "a.txt.bak": b"edit"}


def test_checksum_table_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setenv("ST_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("st.utils.output_checksums._MAX_ROW_COUNT", 3)
    disable_xattr(monkeypatch)
    for index in range(8):
        write_output(tmp_path / f"{index}.txt", "result")
    with closing(sqlite3.connect(tmp_path / "cache/outputs.sqlite")) as table:
        assert table.execute("SELECT COUNT(*) FROM checksums").fetchone() == (3,)


def test_failed_write_leaves_the_edited_file_in_place(directory):
    (directory / "a.txt").write_text("edit")
    with pytest.raises(KeyboardInterrupt), open_output_file(directory / "a.txt") as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert read_file_tree(directory) == {"a.txt": b"edit"}


def test_symlink_target_is_backed_up_and_the_link_is_kept(directory):
    (directory / "real.txt").write_text("notes")
    (directory / "link.txt").symlink_to("real.txt")
    write_output(directory / "link.txt", "result")
    assert (directory / "link.txt").is_symlink()
    assert read_file_tree(directory) == {
        "link.txt": b"result",
        "real.txt": b"result",
        "real.txt.bak": b"notes",
    }


def test_descriptor_path_appends_to_the_open_file(directory):
    (directory / "log.txt").write_text("earlier\n")
    with (directory / "log.txt").open("a") as log:
        (directory.parent / "link").symlink_to(f"/dev/fd/{log.fileno()}")
        write_output(directory.parent / "link", "result\n")
    assert read_file_tree(directory) == {"log.txt": b"earlier\nresult\n"}


def test_pipe_and_device_are_written_in_place(directory):
    os.mkfifo(pipe := directory / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_output(pipe, "result")
        assert reader.read() == b"result"
    write_output(Path(os.devnull), "result")
    assert (list(directory.iterdir()), Path(os.devnull).is_char_device()) == ([pipe], True)


def test_removal_keeps_only_modified_files(directory):
    for name in ("model/own", "model/edited", "model/part/own"):
        write_output(directory / name, "result")
    (directory / "model/edited").write_text("edit")
    for _ in range(2):
        remove_output(directory / "model")
    assert sorted(directory.rglob("*")) == [directory / "model", directory / "model/edited.bak"]


def test_interrupted_live_output_is_kept_and_can_be_rerun(directory):
    with pytest.raises(KeyboardInterrupt), open_incremental_output(directory / "a.wav") as file:
        file.write(b"speech")
        raise KeyboardInterrupt
    assert read_file_tree(directory) == {"a.wav": b"speech"}
    check_speech_output(directory / "a.wav")
    (directory / "a.wav").write_bytes(b"recording")
    with pytest.raises(ConfigError, match="not an unmodified output"):
        check_speech_output(directory / "a.wav")


@pytest.mark.parametrize("name", ["in/terms.csv", "symlink", "hardlink", "directory_link/terms.csv"])
def test_input_is_recognized_under_any_name(name, tmp_path):
    glossary = write_files(tmp_path, {"in/terms.csv": "a;b"}) / "in/terms.csv"
    (tmp_path / "symlink").symlink_to(glossary)
    (tmp_path / "hardlink").hardlink_to(glossary)
    (tmp_path / "directory_link").symlink_to("in")
    with pytest.raises(ConfigError, match=f"would overwrite the input {glossary}"):
        ProtectedInputs([glossary]).check_output(tmp_path / name)
