"""Every model type learns, and its directory works wherever a system is accepted."""

import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from websockets.sync.client import connect

import st
from st.audio.samples import encode_pcm
from st.decoding.policies import POLICIES
from st.events import Text
from st.manifest import read_manifest
from st.pipeline.config import read_config
from st.pipeline.system import System
from st.text.normalization import strip_case_and_punctuation
from tests.support.commands import assert_cli_error, call_st
from tests.support.jobs import compute_forced_log_probs, run_job
from tests.support.phrases import (
    assert_translates_test_clips,
    call_st_checked,
    get_speech_corpus,
    load_clips,
    read_training_record,
    train_small_model,
)
from tests.support.recordings import write_audio
from tests.support.servers import build_websocket_url, run_test_server

pytestmark = pytest.mark.usefixtures("quick_exports")


def load_system(directory, **settings):
    return create_system(directory, **settings).load_speech_models()


def create_system(directory, **settings):
    """Return the system without loading its models, as one without a speech model requires."""
    return System(read_config(directory, **{"precision": "fp32", "threads": 1, "device": "cpu"} | settings))


@pytest.fixture(scope="module")
def models_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


@pytest.fixture(scope="module")
def recognizer(models_directory):
    return train_small_model(models_directory / "recognizer", task="asr", streaming=True, epochs=16)


@pytest.fixture(scope="module")
def translator(models_directory):
    return train_small_model(models_directory / "translator", task="mt")


@pytest.fixture(scope="module")
def transfer_options(recognizer, translator):
    return {"streaming": True, "encoder_from": recognizer, "decoder_from": translator, "epochs": 5}


@pytest.fixture(scope="module")
def direct(models_directory, transfer_options):
    return train_small_model(models_directory / "direct", **transfer_options)


@pytest.fixture(scope="module")
def multi_decoder(models_directory, transfer_options):
    return train_small_model(
        models_directory / "multi-decoder", task="st,asr", multi_decoder=True, **transfer_options
    )


@pytest.mark.parametrize("search_settings", [{"beam": 1}, {"ctc_weight": 0}, {}, {"ctc_weight": 1}], ids=str)
def test_recognizer_transcribes_with_each_search(recognizer, search_settings):
    assert_translates_test_clips(load_system(recognizer, **search_settings), "de")


def test_cascade_works_after_its_sources_are_deleted_and_it_is_moved(recognizer, translator, tmp_path):
    copies = [shutil.copytree(model, tmp_path / model.name) for model in (recognizer, translator)]
    call_st_checked("combine", "--model", copies[0], "--mt", copies[1], "--output", tmp_path / "cascade")
    for copy in copies:
        shutil.rmtree(copy)
    assert_translates_test_clips(load_system((tmp_path / "cascade").rename(tmp_path / "moved")))


def test_transformer_learns_three_tasks_from_scratch(tmp_path):
    system = load_system(
        train_small_model(tmp_path, encoder="transformer", task="st,asr=0.5,mt=0.5", epochs=14)
    )
    assert_translates_test_clips(system)
    assert_translates_test_clips(system, "de")
    assert read_training_record(tmp_path)["result"]["losses"]["mt"] < 0.5


def test_transfer_copies_the_encoder_and_the_decoder_and_inherits_their_cost(
    transfer_options, recognizer, translator, tmp_path
):
    weights = load_file(
        train_small_model(tmp_path, **transfer_options | {"epochs": 1, "learning_rate": 1e-9})
        / "model.safetensors"
    )
    for source_model, prefixes in (
        (recognizer, ("source.", "encoder.")),
        (translator, ("decoder.", "memory.", "target.")),
    ):
        expected = {
            name: tensor
            for name, tensor in load_file(source_model / "model.safetensors").items()
            if name.startswith(prefixes)
        }
        torch.testing.assert_close({name: weights[name] for name in expected}, expected)
    core_minutes = (
        read_training_record(recognizer)["core_minutes"] + read_training_record(translator)["core_minutes"]
    )
    assert read_training_record(tmp_path)["inherited"] == {"training_core_min": pytest.approx(core_minutes)}


def test_hierarchical_ctc_translates_with_and_without_the_decoder(transfer_options, tmp_path):
    train_small_model(
        tmp_path, **transfer_options | {"encoder_layers": 3, "letter_layer": 2, "ctc": 1, "epochs": 12}
    )
    assert_translates_test_clips(load_system(tmp_path))
    assert_translates_test_clips(load_system(tmp_path, ctc_weight=1))


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_multi_decoder_transcribes_and_translates(multi_decoder, precision):
    system = load_system(multi_decoder, precision=precision)
    assert_translates_test_clips(system)
    assert_translates_test_clips(system, "de")


def test_multi_decoder_still_translates_after_lora_fine_tuning(multi_decoder, tmp_path):
    train_small_model(
        tmp_path,
        start_from=multi_decoder,
        task="st,asr",
        multi_decoder=True,
        lora=2,
        epochs=1,
        learning_rate=1e-4,
    )
    assert_translates_test_clips(load_system(tmp_path))


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("model", ["direct", "multi_decoder"])
def test_every_policy_runs_live(model, policy, request):
    system, (row, samples) = load_system(request.getfixturevalue(model)), load_clips()[0]
    events = system.stream(np.array_split(samples, 20), "en", policy=policy, latency="high")
    assert "".join(event.committed for event in events if isinstance(event, Text)).strip() == row.get_text(
        "en"
    )


def test_translate_and_evaluate_accept_a_trained_model(direct, tmp_path):
    (first, first_samples), (second, second_samples) = load_clips()[:2]
    talk_path = write_audio(
        tmp_path / "talk.wav", np.concatenate([first_samples, np.zeros(16_000, np.float32), second_samples])
    )
    assert call_st_checked("translate", talk_path, "--system", direct, "--target", "en").stdout.split() == (
        f"{first.get_text('en')} {second.get_text('en')}".split()
    )
    scores = call_st_checked(
        "evaluate", get_speech_corpus() / "test.jsonl", "--system", direct, "--target=en", "--format=json"
    )
    (result,) = json.loads(scores.stdout)["systems"]
    assert (result["name"], result["chrf"]) == ("direct", 100)
    assert result["training_core_min"] > read_training_record(direct)["core_minutes"]


def test_server_streams_from_a_trained_model(direct):
    (row, samples), texts = load_clips()[0], []
    with (
        run_test_server(st.load(direct, device="cpu")) as site,
        connect(build_websocket_url(site, "/v1/stream"), proxy=None) as socket,
    ):
        socket.send(json.dumps({"type": "start", "targets": ["en"]}))
        socket.send(encode_pcm(samples))
        socket.send(json.dumps({"type": "end"}))
        while (message := json.loads(socket.recv(60)))["type"] != "done":
            texts.append(message.get("committed", ""))
    assert "".join(texts).strip() == row.get_text("en")


def test_untrained_language_pair_is_rejected(direct, translator, tmp_path):
    talk_path = write_audio(tmp_path / "talk.wav", load_clips()[0][1])
    result = call_st("translate", talk_path, "--system", direct, "--target", "de", "--precision=fp32")
    assert_cli_error(result, "was trained only for de→en. A transcript")
    with pytest.raises(st.StError, match="not trained for de→fr"):
        create_system(translator).translate_text(["Zwei"], "fr", "de")


def test_translator_normalizes_decomposed_unicode_as_in_training(translator):
    assert create_system(translator).translate_text(["Zwei A\u0308pfel."], "en", "de") == ["Apples, two!"]


def test_ensemble_averages_the_probabilities_of_its_members(translator, tmp_path):
    other = train_small_model(tmp_path / "other", task="mt", seed=2, width=32, epochs=3)
    call_st_checked("combine", "--mt", translator, "--mt", other, "--output", tmp_path / "both")

    def compute_probabilities(directory):
        system = create_system(directory)
        search_context = run_job(
            run_job(system.create_router().load_translator("de", "en")).build_search_context("Zwei Fische.")
        )
        return np.exp(compute_forced_log_probs(search_context, [7, 8]))

    mean = (compute_probabilities(translator) + compute_probabilities(other)) / 2
    np.testing.assert_allclose(compute_probabilities(tmp_path / "both"), mean, atol=1e-5)


def test_speech_ensemble_translates_and_rejects_incompatible_members(
    direct, transfer_options, recognizer, tmp_path
):
    other = train_small_model(tmp_path / "other", **transfer_options | {"seed": 2, "epochs": 2})
    call_st_checked("combine", "--model", direct, "--model", other, "--output", tmp_path / "both")
    assert_translates_test_clips(load_system(tmp_path / "both"))
    result = call_st("combine", "--model", direct, "--model", recognizer, "--output", tmp_path / "no")
    assert_cli_error(result, "differ in their tasks and languages")


def test_restorer_adds_case_and_punctuation_before_translation(translator, tmp_path):
    restorer = train_small_model(tmp_path / "restorer", task="restore")
    system = create_system(translator, restorer=restorer)
    assert (
        run_job(
            run_job(system.create_router().load_translator("de", "en")).restore_punctuation(" sieben äpfel")
        )
        == " Sieben Äpfel."
    )
    rows = [row for row, _ in load_clips()]
    unpunctuated = [strip_case_and_punctuation(row.transcript) for row in rows]
    assert system.translate_text(unpunctuated, "en", "de") == [row.get_text("en") for row in rows]


def test_multilingual_model_detects_and_translates_two_source_languages(tmp_path):
    train_small_model(
        tmp_path, [get_speech_corpus("de"), get_speech_corpus("fr")], target="en,fr", plain="en", epochs=10
    )
    system = load_system(tmp_path)
    assert_translates_test_clips(system, "fr", "de", detect=True)
    assert_translates_test_clips(system, "en", "fr", detect=True, normalize=strip_case_and_punctuation)


def test_distillation_and_back_translation_write_the_expected_rows(translator, tmp_path):
    call_st_checked(
        "distil",
        get_speech_corpus(),
        "--mt",
        translator,
        "--target",
        "en",
        "--output",
        tmp_path / "distilled",
    )
    assert [file.name for file in (tmp_path / "distilled").glob("*.jsonl")] == ["train.jsonl"]
    distilled, original = (
        read_manifest(directory / "train.jsonl")
        for directory in (tmp_path / "distilled", get_speech_corpus())
    )
    assert [(row.audio, row.translations) for row in distilled] == [
        (row.audio, {"en": row.get_text("en")}) for row in original
    ]

    reverse_translator = train_small_model(tmp_path / "back", task="mt", reverse=True)
    (tmp_path / "news.txt").write_text("Fish, two!\r\n\r\nLamps, seven!\r\n")
    command = [
        "back-translate",
        tmp_path / "news.txt",
        "--mt",
        reverse_translator,
        "--source=de",
        "--target=en",
    ]
    call_st_checked(*command, "--output", tmp_path / "more")
    pairs = [(row.transcript, row.get_text("en")) for row in read_manifest(tmp_path / "more/news.txt.jsonl")]
    assert pairs == [("Zwei Fische.", "Fish, two!"), ("Sieben Lampen.", "Lamps, seven!")]
    assert "up to date" in call_st_checked(*command, "--output", tmp_path / "more").stderr
    (tmp_path / "news.txt").write_text("Fish, seven!")
    assert "Saved" in call_st_checked(*command, "--output", tmp_path / "more").stderr
