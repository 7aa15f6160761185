"""A fine-tuned model learns, and transformers computes the same outputs from it as the engine."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers as hf

import st
from st.manifest import read_manifest, write_manifest
from st.models.checkpoint import find_checkpoint
from st.models.registry import open_model
from st.pipeline.config import read_config
from st.pipeline.system import System
from st.training.config import TrainingConfig
from st.training.data.collator import Collator
from st.training.data.dataset import TrainingDataset
from st.training.modules.losses import LossAccumulator
from st.training.modules.trainable_model import TrainableModel
from tests.support import random_models
from tests.support.jobs import compute_forced_log_probs, run_job
from tests.support.phrases import (
    assert_translates_test_clips,
    call_st_checked,
    generate_rows,
    get_speech_corpus,
    load_clips,
    read_training_record,
    train_small_model,
)
from tests.support.whispers import (
    extract_whisper_features,
    generate_french_with_transformers,
    has_pretrained_embeddings,
)


def test_weighted_tail_approximates_the_loss_of_padded_whisper(tmp_path):
    def compute_loss(exact):
        options = {
            "start_from": "base",
            "task": ("asr",),
            "speeds": (1,),
            "keep_silence": True,
            "exact": exact,
        }
        config = TrainingConfig(data=(get_speech_corpus() / "test.jsonl",), output=tmp_path, **options)
        dataset = TrainingDataset(config.data, config)
        trainable = TrainableModel(config, dataset, tmp_path)
        batch = trainable.create_collator(dataset).collate_batch(np.arange(2))
        return float(trainable.loss_module.eval()(batch, LossAccumulator())), batch.targets["asr"]

    model_directory = find_checkpoint("base").directory
    with torch.no_grad():
        (tail_loss, _), (padded_loss, target) = compute_loss(exact=False), compute_loss(exact=True)
        features = extract_whisper_features(
            model_directory, [samples for _, samples in sorted(load_clips(), key=lambda clip: clip[0].id)[:2]]
        )
        model = hf.WhisperForConditionalGeneration.from_pretrained(model_directory)
        expected_loss = float(
            model(**features, decoder_input_ids=target.input_ids, labels=target.labels).loss
        )
    assert padded_loss == pytest.approx(expected_loss, rel=0.005)
    assert tail_loss == pytest.approx(expected_loss, rel=0.1)


def test_whisper_learns_a_new_language_and_a_new_target(tmp_path):
    """The test of the own_data recipe covers the same with LoRA."""
    for split, count in (("train", 54), ("valid", 3)):
        rows = [replace(row, source="mdw") for row in read_manifest(get_speech_corpus() / f"{split}.jsonl")]
        write_manifest(tmp_path / f"{split}.jsonl", rows[:count])
    options = {"start_from": "tiny", "learning_rate": None, "epochs": 2, "average": 1, "precision": None}
    model_directory = train_small_model(
        tmp_path / "model", [tmp_path], target="fr", batch_seconds=8, **options
    )
    assert_translates_test_clips(
        st.load(model_directory, device="cpu", precision="fp32", beam=1), "fr", detect=True
    )
    row, samples = load_clips()[0]
    assert generate_french_with_transformers(model_directory, samples) == row.get_text("fr")
    assert not has_pretrained_embeddings(model_directory)


FAMILIES = {
    "t5": (lambda _: "google-t5/t5-small", "de", {"lora": 8, "learning_rate": 0.004}),
    "marian": (random_models.save_marian, "de", {"learning_rate": 0.003}),
    "m2m100": (random_models.save_m2m100, "mdw", {"learning_rate": 0.003}),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_text_model_learns_a_new_pair_and_matches_transformers(family, tmp_path):
    create_base, source, options = FAMILIES[family]
    (tmp_path / "base").mkdir()
    for split, count in (("train", 36), ("valid", 9)):
        write_manifest(
            tmp_path / f"{split}.jsonl", [replace(row, source=source) for row in generate_rows(split)][:count]
        )
    base = create_base(tmp_path / "base")
    model_directory = train_small_model(
        tmp_path / "model", [tmp_path], task="mt", start_from=base, epochs=3, batch_tokens=50, **options
    )
    history = read_training_record(model_directory)["history"]
    assert history[-1]["loss"] < 0.8 * history[0]["loss"]

    system = System(read_config(model_directory, precision="fp32", device="cpu"))
    translator = run_job(system.create_router().load_translator(source, "en"))
    model, loss, count = translator.model, 0, 0
    hf_model = hf.AutoModelForSeq2SeqLM.from_pretrained(model_directory)
    for row in generate_rows("test"):
        (prefix, prompt), tokens = model.build_prompt(source, "en"), model.tokenize_target(row.get_text("en"))
        log_probs = compute_forced_log_probs(run_job(translator.build_search_context(row.transcript)), tokens)
        input_ids = torch.tensor([[*prefix, *model.tokenize(row.transcript), model.eos_token]])
        logits = hf_model(input_ids=input_ids, decoder_input_ids=torch.tensor([[*prompt, *tokens]])).logits
        np.testing.assert_allclose(log_probs, logits[0, len(prompt) - 1 :].log_softmax(1).detach(), atol=2e-3)
        loss -= log_probs[range(len(tokens) + 1), [*tokens, model.eos_token]].sum()
        count += len(tokens) + 1
    assert loss / count == pytest.approx(read_training_record(model_directory)["result"]["loss"], abs=1e-3)


def test_piper_synthesizes_intelligible_speech_for_text_rows(tmp_path, base):
    write_manifest(tmp_path / "train.jsonl", list(generate_rows("test", "en"))[3:4])
    call_st_checked(
        "synthesise", tmp_path, "--voice", "en_US-ljspeech-medium", "--output", tmp_path / "speech"
    )
    (row,) = read_manifest(tmp_path / "speech/train.jsonl")
    assert row.speaker == "en_US-ljspeech-medium"
    assert "apples" in base.translate(row.audio.open_recording(), "en", "en").text.lower()


def test_whisper_with_128_mel_bins_trains_with_language_labels(tmp_path):
    (tmp_path / "base").mkdir()
    base, data = (
        random_models.save_distilled_whisper(tmp_path / "base"),
        [get_speech_corpus(lang) / "test.jsonl" for lang in ("de", "fr")],
    )
    model_directory = train_small_model(tmp_path / "model", data, start_from=base, valid=data, epochs=2)
    history = read_training_record(model_directory)["history"]
    assert history[1]["loss"] < history[0]["loss"]
    config = TrainingConfig(
        data=tuple(data), output=model_directory, start_from=str(base), target=("en",), speeds=(1.0,)
    )
    dataset = TrainingDataset(config.data, config, 128)
    model = open_model(find_checkpoint(str(model_directory)))
    batch = Collator(dataset, model, None, "", config).collate_batch(np.array([0, 9]))
    assert batch.targets["st"].labels[:, 0].tolist() == [model.languages["de"], model.languages["fr"]]
