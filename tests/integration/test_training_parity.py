"""The training forward pass and the inference engine compute the same outputs."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import st
from st.asr.trained import TrainedRecognizer
from st.audio.features import compute_log_mel
from st.audio.segmenter import SpeechSegment
from st.engine.causal_encoder import CHUNK_FRAMES
from st.training.config import TrainingConfig
from st.training.data.dataset import TrainingDataset
from st.training.data.padding import PaddedTensor
from st.training.modules.losses import LossAccumulator
from st.training.modules.trainable_model import TrainableModel
from tests.support.corpora import generate_tone
from tests.support.jobs import compute_forced_log_probs, run_job
from tests.support.paths import TEST_DATA
from tests.support.phrases import SMALL_MODEL_OPTIONS, get_speech_corpus, load_clips

pytestmark = pytest.mark.usefixtures("quick_exports")

TOLERANCES = {"fp32": 2e-4, "int8": 0.15}


def create_untrained_model(directory, **overrides):
    """Save a randomly initialized model in `directory`, and return it with a collator of the test split."""
    options = SMALL_MODEL_OPTIONS | {"speeds": (1,), "target": ("en",), "keep_silence": True} | overrides
    config = TrainingConfig(data=(get_speech_corpus() / "test.jsonl",), output=directory, **options)
    dataset = TrainingDataset(config.data, config)
    trainable = TrainableModel(config, dataset, directory)
    trainable.save_weights()
    trainable.loss_module.eval().requires_grad_(False)
    return trainable, trainable.create_collator(dataset)


@pytest.fixture(scope="module")
def streaming_model(tmp_path_factory):
    return create_untrained_model(tmp_path_factory.mktemp("streaming"), task=("asr",), streaming=True)[0]


def load_recognizer(trainable, precision):
    directory = trainable.model.checkpoint.directory
    return st.load(model=directory, precision=precision, device="cpu", threads=1).create_router().recognizer


def compute_ctc_log_probs(trainable, samples, chunk_size=None):
    """Return the training forward pass's CTC output for `samples`, [frames, vocabulary]."""
    log_mel = torch.from_numpy(compute_log_mel(samples))
    encoder_output, _, (frame_count,) = trainable.loss_module.encode_speech(
        PaddedTensor(log_mel[None], torch.tensor([len(log_mel)])), chunk_size
    )
    return trainable.loss_module.network.ctc(encoder_output.states)[0, :frame_count].log_softmax(1).numpy()


def compute_engine_loss(search_context, tokens):
    """Return the engine's negative log-likelihood of `tokens` followed by the end token."""
    labels = [*tokens, search_context.eos_token]
    return -compute_forced_log_probs(search_context, tokens)[range(len(labels)), labels].sum()


@pytest.mark.parametrize("precision", TOLERANCES)
def test_streamed_output_equals_the_masked_offline_output(streaming_model, precision):
    samples = np.concatenate([samples for _, samples in load_clips()[:3]])
    samples = np.pad(samples, (0, -len(samples) % 640))
    recognizer = load_recognizer(streaming_model, precision)
    masked = compute_ctc_log_probs(streaming_model, samples, CHUNK_FRAMES)
    results = []
    for seed in (0, 1):
        encoder = recognizer.create_encoder()
        chunk_ends = np.random.default_rng(seed).integers(1, len(samples), 12)
        for end in [*sorted(chunk_ends), len(samples)]:
            encoding = run_job(encoder.encode(samples[:end], is_final=False))
        results.append(encoding.auxiliary.ctc)
    np.testing.assert_array_equal(*results)
    np.testing.assert_allclose(results[0], masked, atol=TOLERANCES[precision])
    unmasked = compute_ctc_log_probs(streaming_model, samples)
    assert np.abs(masked - unmasked).max() > 0.2  # the mask has an effect


def test_chunk_output_does_not_depend_on_later_audio(streaming_model):
    (_, prefix), (_, first_suffix), (_, second_suffix) = load_clips()[:3]
    shared_frames = len(prefix) // 640 // CHUNK_FRAMES * CHUNK_FRAMES
    first, second = (
        compute_ctc_log_probs(streaming_model, np.concatenate([prefix, suffix]), CHUNK_FRAMES)
        for suffix in (first_suffix, second_suffix)
    )
    np.testing.assert_allclose(first[:shared_frames], second[:shared_frames], atol=1e-5)


@pytest.mark.parametrize(
    ("model_options", "precision"),
    [({}, "fp32"), ({}, "int8"), ({"encoder": "transformer"}, "fp32")],
    ids=["conformer", "conformer-int8", "transformer"],
)
def test_padded_batch_loss_equals_the_engines_loss_per_clip(model_options, precision, tmp_path):
    trainable, collator = create_untrained_model(tmp_path, **model_options)
    trainable.loss_module(collator.collate_batch(np.arange(9)), accumulator := LossAccumulator())
    recognizer, loss = load_recognizer(trainable, precision), 0
    for row, samples in load_clips():
        samples = samples[: len(samples) // 160 * 160]
        encoding = run_job(recognizer.create_encoder().encode(samples, is_final=True))
        search_context = recognizer.build_search_context(
            SpeechSegment(0, samples, None), encoding, "de", "en"
        )
        tokens = trainable.model.tokenize_target(row.get_text("en"))
        loss += compute_engine_loss(search_context, tokens)
    assert loss == pytest.approx(float(accumulator.totals["st"][0]), rel=TOLERANCES[precision] / 10)


def test_multi_decoder_loss_is_equal_in_training_and_inference(tmp_path, monkeypatch):
    trainable, collator = create_untrained_model(tmp_path, task=("st", "asr"), multi_decoder=True)
    row, samples = min(load_clips(), key=lambda clip: clip[0].id)
    trainable.loss_module(collator.collate_batch(np.arange(1)), accumulator := LossAccumulator())
    recognizer, samples = load_recognizer(trainable, "fp32"), samples[: len(samples) // 160 * 160]

    def return_reference_transcript(search_context, prefix, beam):
        yield from ()
        return replace(prefix, tokens=tuple(trainable.model.tokenize_target(row.transcript)))

    monkeypatch.setattr("st.asr.multi_decoder.find_best_hypothesis", return_reference_transcript)
    encoding = run_job(recognizer.create_encoder().encode(samples, is_final=True))
    search_context = run_job(recognizer.prepare_search(SpeechSegment(0, samples, None), encoding, "de", "en"))
    tokens = trainable.model.tokenize_target(row.get_text("en"))
    loss = compute_engine_loss(search_context, tokens)
    assert loss == pytest.approx(float(accumulator.totals["st"][0]), rel=1e-4)


def test_version_1_model_keeps_its_outputs():
    system = st.load(TEST_DATA / "trained-v1", precision="fp32", device="cpu", threads=1)
    recognizer, samples = (
        system.create_router().recognizer,
        generate_tone(1) * generate_tone(1, 3) + generate_tone(1, 2500) / 9,
    )
    assert isinstance(recognizer, TrainedRecognizer)
    encoding = run_job(recognizer.create_encoder().encode(samples, is_final=True))
    search_context = run_job(recognizer.prepare_search(SpeechSegment(0, samples, None), encoding, "de", "en"))
    actual = [encoding.auxiliary.ctc[5, 9], *compute_forced_log_probs(search_context, [9])[:, 20]]
    assert actual == pytest.approx([-7.1862, -6.181, -6.2164], abs=1e-3)
