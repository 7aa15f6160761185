"""`st train` reaches the same weights after a kill and in two processes, and logs to TensorBoard."""

import subprocess
import time

import psutil
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.support.commands import ST, assert_cli_error, call_st, run_st
from tests.support.phrases import (
    build_train_command,
    call_st_checked,
    load_weights,
    read_training_record,
    train_small_model,
)

# These enable every source of randomness.
OPTIONS = {
    "speeds": "0.9,1.1",
    "dropout": 0.1,
    "subword_sampling": 0.2,
    "frequency_masks": 1,
    "time_masks": 1,
}
OPTIONS |= {"streaming": True, "task": "st,asr,mt", "epochs": 3}


@pytest.fixture(scope="module")
def reference_model(tmp_path_factory):
    """The result of an uninterrupted run in one process."""
    return train_small_model(tmp_path_factory.mktemp("reference"), accumulate=2, **OPTIONS)


def wait_for_first_epoch(process):
    next(line for line in process.stderr if line.startswith("Epoch 1"))


def test_killed_run_resumes_to_identical_weights(reference_model, tmp_path):
    arguments = build_train_command(tmp_path, accumulate=2, save_minutes=0, workers=2, **OPTIONS)
    with subprocess.Popen([ST, *map(str, arguments)], stderr=subprocess.PIPE, text=True) as process:
        wait_for_first_epoch(process)
        assert_cli_error(call_st(*arguments), "Another process is writing")
        time.sleep(0.1)
        process.kill()
    assert not (tmp_path / "model.safetensors").exists()
    assert "Resuming in epoch" in call_st_checked(*arguments).stderr
    torch.testing.assert_close(load_weights(tmp_path), load_weights(reference_model), rtol=0, atol=0)
    assert read_training_record(tmp_path)["result"] == read_training_record(reference_model)["result"]


def test_two_processes_match_one_that_accumulates_two_batches(reference_model, tmp_path):
    result = run_st(*build_train_command(tmp_path, processes=2, **OPTIONS))
    assert (result.returncode, result.stderr.count("Epoch 3")) == (0, 1), result.stderr
    assert read_training_record(tmp_path)["processes"] == 2
    torch.testing.assert_close(load_weights(tmp_path), load_weights(reference_model), rtol=0, atol=1e-4)


def test_fine_tuning_processes_exit_when_their_launcher_is_killed(reference_model, tmp_path):
    arguments = build_train_command(
        tmp_path, processes=2, start_from=reference_model, epochs=500, patience=500
    )
    with subprocess.Popen([ST, *map(str, arguments)], stderr=subprocess.PIPE, text=True) as process:
        wait_for_first_epoch(process)
        children = psutil.Process(process.pid).children(recursive=True)
        process.kill()
        process.stderr.read()  # returns when every child has closed the pipe
    assert (len(children), (tmp_path / "model.safetensors").exists()) == (3, False)


def test_tensorboard_log_has_scalars_and_attention_plots(reference_model):
    (log_directory,) = (reference_model / "tensorboard").iterdir()
    events = EventAccumulator(str(log_directory)).Reload()
    assert {"train/st", "train/letters", "valid/mt", "learning rate"} <= set(events.Tags()["scalars"])
    accuracies = [metrics["accuracy"] for metrics in read_training_record(reference_model)["history"]]
    assert [event.value for event in events.Scalars("valid/accuracy")] == pytest.approx(accuracies)
    assert len(events.Images("attention/layer 1")) == 3
