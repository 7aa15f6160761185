"""Limits on compressed files and on line length."""

import gzip
import json
import zipfile
from types import SimpleNamespace

import pytest

from data_prep.corpora import read_corpus
from st.errors import ConfigError, DataError
from st.manifest import read_manifest
from st.text import lines
from st.text.lines import MAX_LINE_LENGTH, read_numbered_lines
from st.text.subtitles.reader import read_cues
from st.text.yaml_file import read_settings

ROW = b'{"id": "a", "source": "de", "transcript": "Ja", "translations": {"en": "Yes"}}\n'
RATIO_ERROR = "decompresses to over 200 times its size"


def write_gzip_bomb(path, unit):
    """Write concatenated gzip members that decompress to 3 GB of `unit`."""
    path.write_bytes(gzip.compress(unit * (3_000_000 // len(unit))) * 1000)
    return path


def read_first_row(path):
    return next(read_corpus(path, "de", ["en"]))


@pytest.mark.parametrize(
    ("name", "unit", "read"),
    [
        ("train.jsonl.gz", b"a", read_first_row),
        ("train.jsonl.gz", ROW, read_first_row),
        ("train.jsonl.gz", ROW, lambda path: next(read_manifest(path))),
        ("cuts.jsonl.gz", b'{"supervisions": []}\n', read_first_row),
        ("calls.csv.gz", b"de,en\nJa,Yes\n", read_first_row),
        ("CALLS.TSV.GZ", b"\n", read_first_row),
        ("talk.srt.gz", b"00:01.000 --> 00:02.000\nJa\n\n", read_cues),
    ],
)
def test_gzip_bomb_is_rejected_before_its_first_row(name, unit, read, tmp_path):
    with pytest.raises(DataError, match=RATIO_ERROR):
        read(write_gzip_bomb(tmp_path / name, unit))


def test_large_repetitive_manifest_is_below_the_ratio_limit(tmp_path):
    row = {
        "source": "de",
        "audio": {"path": "/corpus/" * 20 + "talk.wav"},
        "transcript": "Guten Morgen. " * 9,
    }
    content = "".join(json.dumps(row | {"id": f"talk_{index}"}) + "\n" for index in range(60_000))
    path = tmp_path / "train.jsonl.gz"
    path.write_bytes(gzip.compress(content.encode(), 1))
    assert len(content) > 20_000_000
    assert sum(1 for _ in read_numbered_lines(path)) == 60_000


def test_small_file_may_exceed_the_ratio_limit(tmp_path):
    path = tmp_path / "train.jsonl.gz"
    path.write_bytes(gzip.compress(ROW * 5000))
    assert path.stat().st_size * 200 < len(ROW) * 5000
    assert len(list(read_manifest(path))) == 5000


def test_replaced_file_is_checked_again(tmp_path):
    path = tmp_path / "train.jsonl.gz"
    path.write_bytes(gzip.compress(ROW))
    assert read_first_row(path).transcript == "Ja"
    with pytest.raises(DataError, match=RATIO_ERROR):
        read_first_row(write_gzip_bomb(path, ROW))


@pytest.mark.parametrize(("name", "first_line"), [("train.jsonl", ROW), ("calls.csv", b"de,en\n")])
def test_line_above_the_length_limit_is_rejected(name, first_line, tmp_path):
    (tmp_path / name).write_bytes(first_line + b"a" * (MAX_LINE_LENGTH + 1))
    with pytest.raises(DataError, match="line 2: it exceeds the limit of 10,000,000 characters"):
        list(read_corpus(tmp_path / name, "de", ["en"]))


def test_length_limit_applies_to_each_line_of_a_carriage_return_file(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "MAX_LINE_LENGTH", 10)
    (tmp_path / "a.txt").write_bytes(b"first\rsecond\rthird\r")
    assert list(read_numbered_lines(tmp_path / "a.txt")) == [(1, "first"), (2, "second"), (3, "third")]


def test_oversized_settings_file_is_rejected(tmp_path):
    (tmp_path / "system.yaml").write_text("model: " + "a" * 1_000_000)
    with pytest.raises(ConfigError, match="exceeds the limit of 1,000,000 characters"):
        read_settings(tmp_path / "system.yaml")


def test_zip_bomb_in_place_of_pytorch_weights_is_rejected(tmp_path):
    from st.models.weights import load_state_dict  # imports torch

    path = tmp_path / "pytorch_model.bin"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("archive/data/0", bytes(20_000_000))
    with pytest.raises(DataError, match=RATIO_ERROR):
        load_state_dict(SimpleNamespace(checkpoint=SimpleNamespace(list_weight_files=lambda: [path])))
