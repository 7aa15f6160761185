import json
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pytest

from st.utils.hashing import hash_file
from st.utils.stage_cache import ExpectedFile, RecordFile, StageCache, compute_key


@dataclass(frozen=True)
class Record:
    text: str
    sizes: tuple[int, ...] = ()


@pytest.fixture
def cache(tmp_path):
    return StageCache(tmp_path / "cache", Record)


def list_names(directory):
    return sorted(path.name for path in directory.iterdir() if path.name != ".lock")


def test_key_equals_that_of_the_stored_json_form():
    inputs = {"record": Record("a", (1, 2)), "path": Path("a/b"), "languages": {"fr", "de"}}
    stored = {"languages": ["de", "fr"], "path": "a/b", "record": {"sizes": [1, 2], "text": "a"}}
    assert compute_key(inputs) == compute_key(stored)
    assert compute_key(inputs) != compute_key(stored | {"path": "a/c"})


def test_key_rejects_a_value_without_a_stable_form():
    with pytest.raises(TypeError, match="object"):
        compute_key([object()])


@pytest.mark.parametrize("text", ["Grüße", os.fsdecode(b"latin-1 \xe9.wav")])
def test_record_round_trips_with_its_type(cache, text):
    cache.put("a", Record(text, (1, 2)))
    assert cache.get("a") == Record(text, (1, 2))
    assert cache.get("b") is None


@pytest.mark.parametrize("content", [b"", b'{"text": "a', b'{"text": 1}', b"\xff", b"[" * 100_000], ids=len)
def test_damaged_record_is_a_miss(cache, content):
    cache.put("a", Record("a"))
    (cache.directory / "a.json").write_bytes(content)
    assert cache.get("a") is None


def test_changed_or_missing_output_is_a_miss(cache, tmp_path):
    output = tmp_path / "output"
    output.write_text("one")
    cache.put("a", Record(hash_file(output), (3,)))

    def get_with_sha256():
        return cache.get("a", lambda record: [ExpectedFile(output, sha256=record.text)])

    def get_with_size():
        return cache.get("a", lambda record: [ExpectedFile(output, size_bytes=record.sizes[0])])

    assert get_with_sha256()
    output.write_text("two")
    assert get_with_size() and not get_with_sha256()
    output.write_text("three")
    assert not get_with_size()
    output.unlink()
    assert not cache.get("a", lambda _: [ExpectedFile(output)])


def test_record_file_is_current_only_for_its_own_inputs(tmp_path):
    (path := tmp_path / "training.json").write_text(json.dumps({"inputs": {"data": ["a/b"]}}))
    file = RecordFile(path, dict)
    assert file.read_if_current({"data": (Path("a/b"),)}, lambda record: record["inputs"])
    assert file.read_if_current({"data": (Path("a/c"),)}, lambda record: record["inputs"]) is None


def test_infinite_setting_is_current(tmp_path):
    file, inputs = RecordFile(tmp_path / "training.json", dict), {"clip_norm": float("inf")}
    file.write(inputs)
    assert file.read_if_current(inputs, lambda record: record) == inputs


def test_concurrent_callers_compute_once(cache):
    calls = []

    def compute():
        calls.append(1)
        return Record("a")

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: cache.get_or_compute("a", compute), range(8))) == {Record("a")}
    assert len(calls) == 1


def test_failed_computation_removes_only_its_own_artifacts(cache):
    def compute():
        cache.get_artifact_path("b", ".bin").touch()
        raise KeyboardInterrupt

    cache.put("a", Record("a"))
    with pytest.raises(KeyboardInterrupt):
        cache.get_or_compute("b", compute)
    assert list_names(cache.directory) == ["a.json"]


def test_prune_keeps_only_the_given_keys(cache):
    for key in "ab":
        cache.put(key, Record(key))
        cache.get_artifact_path(key, ".shards").mkdir()
    (cache.directory / ".st-1-2-3.partial").touch()
    cache.prune({"a"})
    assert list_names(cache.directory) == ["a.json", "a.shards"]


def test_prune_does_not_follow_a_symlinked_directory(cache, tmp_path):
    (tmp_path / "thesis.txt").touch()
    cache.directory.symlink_to(tmp_path)
    cache.prune()
    assert (tmp_path / "thesis.txt").exists()
