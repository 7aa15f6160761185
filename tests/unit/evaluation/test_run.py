"""The stored form of a run, its reuse, and the name of its directory."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from st.evaluation.data.run import LiveSettings, Run
from st.evaluation.metrics.output import SystemOutput

PLANNED_RUN = Run(system="cascade", live=LiveSettings("wait-k", 1.0), provenance={"config": {"beam": 1}})


@pytest.fixture
def finished_run(tmp_path):
    speech_file = tmp_path / "runs/cascade-wait-k-1-s/speech/0_pred.wav"
    speech_file.parent.mkdir(parents=True)
    speech_file.touch()
    outputs = [SystemOutput("Yes", 900.0, [500.0], [600.0], erased=0)]
    run = replace(PLANNED_RUN, outputs=outputs, speech_files=[speech_file], is_speech_only=True)
    run.write_record(tmp_path)
    return run


def test_run_json_has_the_version_1_keys(finished_run, tmp_path):
    assert json.loads((tmp_path / "runs/cascade-wait-k-1-s/run.json").read_text()) == {
        "version": 1,
        "system": "cascade",
        "live": ["wait-k", 1.0],
        "is_of_text": False,
        "from_transcript": False,
        "whole_talks": False,
        "is_heard": True,
        "origin": {"config": {"beam": 1}},
        "cost": {},
        "outputs": [
            {"text": "Yes", "duration_ms": 900, "delays_ms": [500], "elapsed_ms": [600], "erased": 0}
        ],
        "speech": ["speech/0_pred.wav"],
    }


def test_finished_run_is_reused_only_with_the_same_inputs(finished_run, tmp_path):
    assert PLANNED_RUN.read_finished_run(tmp_path) == finished_run
    assert replace(PLANNED_RUN, provenance={"config": {"beam": 2}}).read_finished_run(tmp_path) is None
    assert replace(PLANNED_RUN, whole_talks=True).read_finished_run(tmp_path) is None


def test_finished_run_is_not_reused_without_its_speech(finished_run, tmp_path):
    finished_run.speech_files[0].unlink()
    assert PLANNED_RUN.read_finished_run(tmp_path) is None


def test_runs_with_plugin_policies_get_distinct_portable_directories():
    runs = [
        Run(system=system, live=LiveSettings(f"{module}:{class_name}", 0.5), provenance={})
        for system in ("direct", "cascade")
        for module in ("policies", "package." * 40 + "policies")
        for class_name in ("Eager", "EAGER")
    ]
    names = {run.get_directory(Path()).name.casefold() for run in runs}
    assert len(names) == len(runs)
    assert all(":" not in name and len(name) < 100 for name in names)
