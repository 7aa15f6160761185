"""Each stage of a recipe runs in its own process, so a finished stage frees its memory."""

import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from tests.support.commands import ST, run_st
from tests.support.corpora import write_files

TRAINING_RECIPE = """
stages:
  - train: {data: "${recipe}/text", task: mt, target: en, epochs: 1, width: 16, hidden_size: 16, heads: 2,
            text_layers: 1, decoder_layers: 1, threads: 1, device: cpu, output: "${output}/model"}
"""
# Prints the resident memory in MB after the recipe, and the peak of its finished subprocesses.
MEMORY_PROBE = """
import resource, sys, psutil
from st.cli.main import main
assert main(sys.argv[1:]) == 0
print(psutil.Process().memory_info().rss / 1e6, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e3)
"""


def test_finished_training_stage_frees_its_memory(text, tmp_path):
    recipe = write_files(tmp_path, {"recipe.yaml": TRAINING_RECIPE}) / "recipe.yaml"
    command = [sys.executable, "-c", MEMORY_PROBE, "run", recipe, "--output", tmp_path / "out"]
    recipe_mb, stage_mb = map(float, subprocess.check_output(command).split())
    assert (tmp_path / "out/model/model.safetensors").is_file()
    assert recipe_mb < stage_mb / 3


def test_failed_stage_reports_its_error_and_stops_the_recipe(tmp_path):
    write_files(tmp_path, {"recipe.yaml": "stages: [{rooms: {data: missing}}, {completion: {shell: bash}}]"})
    result = run_st("run", "recipe.yaml", cwd=tmp_path)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.splitlines()[-1].startswith("st: missing holds no rooms")


@pytest.mark.parametrize(
    ("signal_number", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)]
)
def test_stage_ends_with_the_recipe(signal_number, status, tmp_path):
    """The stage blocks on opening a FIFO, which has no writer."""
    os.mkfifo(tmp_path / "talk.wav")
    write_files(
        tmp_path, {"recipe.yaml": "stages: [{live: {file: talk.wav, target: en, model: missing/model}}]"}
    )
    with subprocess.Popen([ST, "run", "recipe.yaml"], cwd=tmp_path, stderr=subprocess.PIPE) as recipe:
        while len(psutil.Process(recipe.pid).children()) < 2:  # the stage and the resource tracker
            assert recipe.poll() is None
            time.sleep(0.05)
        time.sleep(0.5)
        recipe.send_signal(signal_number)
        try:
            recipe.communicate(timeout=120)  # stderr closes only when the stage has exited too
        finally:
            recipe.kill()
    assert recipe.returncode == status
