"""Early stopping, checkpoint averaging, the up-to-date check, feature extraction, and training's errors."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from st.audio.spans import Span
from st.manifest import read_manifest, write_manifest
from st.training.checkpoints import CheckpointManager
from st.training.config import TrainingConfig
from st.training.data.dataset import TrainingDataset
from tests.support.commands import assert_cli_error, call_st
from tests.support.corpora import use_thread_workers
from tests.support.phrases import (
    build_train_command,
    call_st_checked,
    generate_rows,
    get_speech_corpus,
    load_weights,
    read_training_record,
    train_small_model,
)


def call_mt_training(output_directory, data_directory, **settings):
    return call_st(*build_train_command(output_directory, [data_directory], **{"task": "mt"} | settings))


def test_training_stops_early_and_averages_the_best_epochs(text, tmp_path, monkeypatch):
    weights_by_epoch, load_average = {}, CheckpointManager.load_average

    def record_and_load_average(self, epochs):
        weights_by_epoch.update({epoch: load_file(self._get_epoch_path(epoch)) for epoch in epochs})
        load_average(self, epochs)

    monkeypatch.setattr(CheckpointManager, "load_average", record_and_load_average)
    unlearnable_rows = (replace(row, translations={"en": "Lamps Fish"}) for row in generate_rows("valid"))
    write_manifest(text / "valid.jsonl", unlearnable_rows)
    model_directory = train_small_model(
        tmp_path / "model", [text], task="mt", epochs=40, patience=3, average=3
    )
    record = read_training_record(model_directory)
    ranked = sorted(record["history"], key=lambda metrics: (-metrics["accuracy"], metrics["loss"]))
    assert len(record["history"]) == ranked[0]["epoch"] + 3 < 40
    assert sorted(weights_by_epoch) == sorted(metrics["epoch"] for metrics in ranked[:3])
    name = "decoder.layers.0.feed_forward.up.weight"
    averaged = [weights_by_epoch[epoch][f"network.{name}"] for epoch in record["result"]["averaged"]]
    torch.testing.assert_close(load_weights(model_directory)[name], torch.stack(averaged).mean(0))
    assert not list(model_directory.glob("checkpoints/*/"))


def test_model_is_retrained_only_when_an_input_changes(text, tmp_path):
    def is_retrained(**settings):
        result = call_mt_training(tmp_path / "model", text, epochs=1, **settings)
        assert result.returncode == 0, result.stderr
        return "Saved" in result.stderr

    assert is_retrained()
    assert not is_retrained()
    assert not is_retrained(workers=0)
    assert is_retrained(seed=2)
    text = shutil.move(text, tmp_path / "moved")
    assert not is_retrained(seed=2)
    write_manifest(text / "train.jsonl", list(generate_rows("train"))[1:])
    assert is_retrained(seed=2)
    (tmp_path / "model/model.safetensors").unlink()
    assert is_retrained(seed=2)


def test_divergence_is_reported_and_keeps_the_previous_model(text, tmp_path):
    previous_weights = load_weights(train_small_model(tmp_path / "model", [text], task="mt", epochs=1))
    result = call_mt_training(tmp_path / "model", text, learning_rate=1000, weight_decay=10, warm_up=0)
    assert (result.returncode, "lower --learning-rate" in result.stderr) == (1, True)
    torch.testing.assert_close(load_weights(tmp_path / "model"), previous_weights)


def test_speed_perturbation_scales_lengths_and_unreadable_audio_is_skipped(tmp_path, caplog):
    good_row, bad_row = list(read_manifest(get_speech_corpus() / "test.jsonl"))[:2]
    write_manifest(
        tmp_path / "a.jsonl", [good_row, replace(bad_row, audio=Span(str(tmp_path / "missing.wav")))]
    )
    config = TrainingConfig(data=(tmp_path / "a.jsonl",), output=tmp_path, task=("asr",), keep_silence=True)
    dataset = TrainingDataset(config.data, config)
    expected_frames = [good_row.audio.duration_s * 100 / speed for speed in (0.9, 1, 1.1)]
    assert len(dataset) == 1
    assert [features.frames for features in dataset[0][1].features] == pytest.approx(expected_frames, abs=1)
    assert f"left out: 1, such as {bad_row.id}" in caplog.text


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        ({"task": "asrr"}, "did you mean 'asr'"),
        ({"task": "mt=none"}, "give a number above 0"),
        ({"task": "st"}, "needs audio and a translation"),
        ({"target": "es"}, "has no row for --task mt"),
        ({"dropout": 1}, "--dropout cannot be 1: give a number from 0 to 0.9"),
        ({"learning_rate": "nan"}, "--learning-rate cannot be nan"),
        ({"width": 50}, "multiple of --heads"),
        ({"lora": 4}, "add --start-from"),
        ({"multi_decoder": True}, "needs --task st,asr"),
        ({"decoder_from": "nowhere"}, "There is no directory nowhere"),
        ({"vocabulary": "nothing.model"}, "no SentencePiece model"),
        ({"valid": "none.jsonl"}, "Cannot read none.jsonl"),
        ({"start_from": "tiny"}, "reads only speech"),
        ({"vocabulary_size": 9}, "give --vocabulary-size"),
    ],
    ids=str,
)
def test_invalid_option_is_reported_with_advice(settings, expected_message, text, tmp_path):
    assert_cli_error(call_mt_training(tmp_path / "model", text, **settings), expected_message)


def test_validation_manifest_is_required(text):
    (text / "valid.jsonl").unlink()
    assert_cli_error(call_mt_training(text / "model", text), "nothing to validate on")


def test_command_replaces_only_its_own_output(text, tmp_path):
    (tmp_path / "foreign/checkpoints").mkdir(parents=True)
    for output_directory in (text, tmp_path / "foreign"):
        assert_cli_error(call_mt_training(output_directory, text), "holds other files")
    first = train_small_model(tmp_path / "first", [text], task="mt", epochs=1)
    second = shutil.copytree(first, tmp_path / "second")
    assert_cli_error(call_st("combine", "--mt", first, "--output", second), "holds other files")
    call_st_checked("combine", "--mt", first, "--output", tmp_path / "combined")
    result = call_mt_training(tmp_path / "combined", text, start_from=tmp_path / "combined/mt")
    assert_cli_error(result, "would be replaced")


def test_direct_model_trains_without_transcripts(tmp_path):
    for split in ("train", "valid"):
        rows = read_manifest(get_speech_corpus() / f"{split}.jsonl")
        write_manifest(tmp_path / f"{split}.jsonl", (replace(row, transcript="") for row in rows))
    model_directory = train_small_model(tmp_path / "model", [tmp_path], epochs=12)
    assert read_training_record(model_directory)["result"]["accuracy"] > 0.85


def test_prepared_features_are_read_in_place_and_survive_a_move(tmp_path):
    with use_thread_workers():
        call_st_checked(
            "prepare", get_speech_corpus() / "test.jsonl", "--features", "--output", tmp_path / "a"
        )

    def load_first_spectrogram(directory):
        config = TrainingConfig(
            data=(directory / "test.jsonl",), output=directory, speeds=(1.0,), keep_silence=True
        )
        return TrainingDataset(config.data, config)[0][1].features[0].load()

    expected = load_first_spectrogram(tmp_path / "a")
    np.testing.assert_array_equal(load_first_spectrogram((tmp_path / "a").rename(tmp_path / "b")), expected)
    assert [path.stat().st_size for path in tmp_path.glob("b/.train/*/*.bin")] == [0]
