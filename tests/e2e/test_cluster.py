"""Batch work on real Ray workers, and resumption after workers and commands are killed."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support.archives import TINY_OPTIONS, read_outputs, write_talks
from tests.support.commands import call_st, run_st
from tests.support.media import concatenate_files, write_tracks
from tests.support.paths import ROOT, TEST_DATA
from tests.support.ray_head import start_ray_head
from tests.support.recordings import ENGLISH, RATE, normalize_words

FAULTY_ST = (sys.executable, ROOT / "tests/support/fault_injection.py")


@pytest.fixture(scope="module")
def ray_head():
    with start_ray_head() as address_and_environment:
        yield address_and_environment


@pytest.fixture
def cluster_option(ray_head, monkeypatch):
    """Use it only in new processes: Ray reads its loopback setting on import, which may have happened here.

    The cluster has two cores, so `--threads 1` gives two workers.
    """
    address, environment = ray_head
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    return f"--cluster={address}"


@pytest.fixture(autouse=True)
def talks(english, tmp_path, monkeypatch):
    """The paths are relative, and the workers have another working directory."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FAULT_DIRECTORY", str(tmp_path / "faults"))
    write_talks(english)


def start_with_faults(*arguments, faults):
    """Start `st` with exactly these `faults`, which are given by the name of the recording."""
    shutil.rmtree("faults", ignore_errors=True)
    Path("faults").mkdir()
    for name, fault in faults.items():
        Path("faults", name).write_text(fault)
    command = [*FAULTY_ST, *arguments]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def wait_for_exit(process):
    stdout, stderr = process.communicate(timeout=300)
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def kill_when_files_exist(process, pattern, file_count):
    while len(list(Path().glob(pattern))) < file_count:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.05)
    process.kill()
    wait_for_exit(process)


def write_test_manifest(*spans):
    rows = [
        {"id": f"row-{index}", "source": "en", "audio": span, "transcript": "Good morning and welcome."}
        for index, span in enumerate(spans)
    ]
    Path("test.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return "test.jsonl"


def read_machine_independent_results(directory):
    systems = json.loads(Path(directory, "results.json").read_text())["systems"]
    texts = {
        name: text for name, text in read_outputs(Path(directory, "runs")).items() if name.endswith(".txt")
    }
    return texts, [
        [system.get(key) for key in ("name", "wer", "laal_ms", "models", "config")] for system in systems
    ]


def test_translation_resumes_after_workers_and_the_command_are_killed(cluster_option):
    Path("talks/truncated.wav").write_bytes(Path("talks/a.wav").read_bytes()[:70_000])
    command = ("translate", "talks", *TINY_OPTIONS, "--format", "json")
    local_result = call_st(*command, "--output", "local")

    command += ("--output", "out", cluster_option, "--threads=1")
    process = start_with_faults(*command, faults={"a.wav": "crash once", "b.mp4": "hang", "c.flac": "hang"})
    kill_when_files_exist(process, "out/.st-receipts/*.json", 1)
    assert not Path("faults/a.wav").exists()
    assert read_outputs("out")["a.en.json"] == read_outputs("local")["a.en.json"]

    shutil.copy("talks/a.wav", "talks/bad.wav")
    result = wait_for_exit(start_with_faults(*command, faults={"a.wav": "crash", "bad.wav": "crash"}))
    assert read_outputs("out") == read_outputs("local")
    assert "done already: 1" in result.stderr
    assert result.returncode == 1
    assert sorted(line for line in result.stderr.splitlines() if "st: " in line) == [
        "st: talks/bad.wav: Its worker died 3 times: check it, or free memory.",
        local_result.stderr.strip(),
    ]


def test_scores_equal_those_of_one_process_although_a_worker_crashes(cluster_option):
    clip = Path("talks/may/c.flac").read_bytes()
    Path("packed.bin").write_bytes(bytes(100) + clip + bytes(100))
    manifest = write_test_manifest(
        {"path": "talks/a.wav"},
        {"path": "packed.bin", "packed": [100, len(clip)]},
        {"path": str(ENGLISH), "start_s": 3, "duration_s": 2},
    )
    Path("terms.csv").write_text("Sintra")
    # A built-in class serves as the plug-in: the workers must receive the permission to import it.
    policy = "--policy=st.decoding.policies.confirmed:ConfirmedAlignAtt"
    command = (
        "compare",
        manifest,
        *TINY_OPTIONS,
        "--live",
        policy,
        "--glossary=terms.csv",
        "--format=json",
        "--threads=1",
    )
    assert call_st(*command, "--output=local").returncode == 0
    result = wait_for_exit(
        start_with_faults(*command, "--output=out", cluster_option, faults={"a.wav": "crash once"})
    )
    assert (result.returncode, result.stderr.count(" died.")) == (0, 1), result.stderr
    assert read_machine_independent_results("out") == read_machine_independent_results("local")
    assert result.stdout == Path("out/results.json").read_text()
    assert not list(Path("out").rglob("unfinished"))


def test_model_that_a_node_lacks_is_copied_to_it(cluster_option):
    shutil.copytree(TEST_DATA / "speaking-v1", "system")
    command = (
        "translate",
        "talks/a.wav",
        "--target=en",
        "--system=system",
        "--precision=fp32",
        "--threads=2",
    )
    expected, result = call_st(*command).stdout, run_st(*command, cluster_option)
    assert expected
    assert result.stdout == expected, result.stderr


def test_worker_reads_the_selected_track_of_each_concatenated_part(cluster_option, english, german, tmp_path):
    part = write_tracks(tmp_path / "a.mkv", [(german[: 3 * RATE], "ger"), (english[: 3 * RATE], "eng")])
    path = concatenate_files(tmp_path / "joined.mkv", part, part)
    options = ("--model", "base", "--device", "cpu", "--threads", "2", "--target", "original")
    result = run_st("translate", path, "--audio-track", "en", cluster_option, *options)
    assert (result.returncode, normalize_words(result.stdout).count("good morning")) == (0, 2)
    assert "Used audio track 1 (English)" in result.stderr
    assert "--audio-track selects another" in result.stderr


def test_killed_evaluation_resumes_even_if_a_row_was_removed():
    spans = [{"path": f"talks/{name}"} for name in ("a.wav", "may/c.flac", "b.mp4")]
    command = ("evaluate", write_test_manifest(*spans), *TINY_OPTIONS, "--output", "out")
    kill_when_files_exist(
        start_with_faults(*command, faults={"b.mp4": "hang"}), "out/runs/*/unfinished/*.json", 2
    )
    write_test_manifest(*spans[1:])
    result = wait_for_exit(start_with_faults(*command, faults={"c.flac": "crash"}))  # it must not run again
    assert (result.returncode, "(inputs done already: 1)" in result.stderr) == (0, True), result.stderr
    expected = call_st(
        "translate", "talks/may/c.flac", "talks/b.mp4", *TINY_OPTIONS, "--format", "json"
    ).stdout
    hypotheses = Path("out/runs/transcript/hypotheses.txt").read_text().splitlines()
    assert hypotheses == [json.loads(line)["text"] for line in expected.splitlines()]
