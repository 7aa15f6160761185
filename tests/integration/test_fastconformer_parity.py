"""Each FastConformer family computes what transformers computes, on every backend."""

import numpy as np
import pytest
import torch
import transformers as hf

from st.asr.base import RecognizerSettings
from st.asr.canary import CanaryRecognizer
from st.asr.transducer import TransducerRecognizer
from st.audio.nemo_features import GrowingSpectrogram, standardize_bins
from st.audio.segmenter import SpeechSegment
from st.decoding.transducer import search_transducer
from st.engine.backends.torch import reference
from st.engine.hardware import Hardware
from st.engine.loading.torch_backend import _load_cuda_kernels, load_backend
from st.engine.model_runner import ModelRunner
from st.models.checkpoint import find_checkpoint
from st.models.registry import open_model
from tests.support.fastconformers import MEL_BINS, PROMPTS, TRANSDUCERS, save_canary, save_transducer
from tests.support.graph_recorder import DEVICE, install_recorder
from tests.support.jobs import compute_forced_log_probs, gather_jobs, run_job
from tests.support.recordings import RATE

pytestmark = pytest.mark.usefixtures("quick_exports")

MEDIUM_WAIT_S = 0.5  # selects the chunks of 7 frames, which are the default of the random models
# These end at different offsets within a frame, and the last spans three subsampling windows.
SAMPLE_COUNTS = (RATE + 200, 2 * RATE + 1000, 5 * RATE + 500)


def load_recognizer(recognizer_class, name, precision):
    model = open_model(find_checkpoint(str(name)))
    return recognizer_class.from_model(model, RecognizerSettings(Hardware("cpu", precision, 2)))


def extract_features(samples, is_streaming=False):
    extractor_class = hf.NemotronAsrStreamingFeatureExtractor if is_streaming else hf.ParakeetFeatureExtractor
    return extractor_class(feature_size=MEL_BINS)(samples, sampling_rate=RATE, return_tensors="pt")


def encode(recognizer, samples):
    encoding = yield from recognizer.create_encoder(MEDIUM_WAIT_S).encode(samples, is_final=True)
    return encoding.auxiliary.states


def transcribe(recognizer, samples, lang="en"):
    """Return the encoder's states, and the emissions of greedy search."""
    states = yield from encode(recognizer, samples)
    (emissions,) = yield from search_transducer(
        recognizer.build_search_context(states, lang), (), beam_size=1
    )
    return states, emissions


def assert_matches_transformers(recognizer, hf_model, samples, actual, **options):
    """Compare the encoder's states, and each token with its frame."""
    (states, emissions), inputs = actual, extract_features(samples, recognizer.model.is_streaming)
    with torch.no_grad():
        encoded = hf_model.encoder(**inputs)
        output = hf_model.generate(**inputs, **options, max_new_tokens=1000)
    np.testing.assert_allclose(
        states, encoded.last_hidden_state[0, : encoded.attention_mask.sum()], atol=2e-3
    )
    frames = output.durations[0].cumsum(0) - output.durations[0]
    expected = zip(output.sequences[0].tolist(), frames.tolist(), strict=True)
    assert emissions
    assert [(each.token, each.frame) for each in emissions] == [
        (token, frame) for token, frame in expected if token != recognizer.model.blank_token
    ]


def test_spectrogram_matches_transformers_however_it_grew(english):
    spectrogram = GrowingSpectrogram(MEL_BINS)
    for count in (5000, 5100, *SAMPLE_COUNTS, 3 * RATE):  # the last is a cut
        actual = standardize_bins(spectrogram.compute_log_mel(english[:count]))
        np.testing.assert_allclose(
            actual, extract_features(english[:count]).input_features[0, :-1], atol=2e-3
        )


def test_parakeet_matches_transformers_on_real_weights(english):
    recognizer, samples = load_recognizer(TransducerRecognizer, "parakeet", "fp32"), english[: 4 * RATE]
    hf_model = hf.ParakeetForTDT.from_pretrained(recognizer.model.checkpoint.directory)
    assert_matches_transformers(recognizer, hf_model, samples, run_job(transcribe(recognizer, samples)))


@pytest.mark.parametrize("family", TRANSDUCERS)
def test_batched_transducer_matches_transformers(family, english, tmp_path):
    hf_model = save_transducer(family, tmp_path)
    recognizer = load_recognizer(TransducerRecognizer, tmp_path, "fp32")
    has_prompts = "prompts" in family
    assert recognizer.model.languages == ({"en": 0, "de": 5, "pt": 3} if has_prompts else {"en": 0})
    lang, options = ("de", {"prompt_ids": torch.tensor([PROMPTS["de-DE"]])}) if has_prompts else ("en", {})
    clips = [english[:count] for count in SAMPLE_COUNTS]
    results = run_job(gather_jobs(transcribe(recognizer, samples, lang) for samples in clips))
    for samples, actual in zip(clips, results, strict=True):
        assert_matches_transformers(recognizer, hf_model, samples, actual, **options)


@pytest.mark.parametrize("family", ["tdt", "nemotron with prompts"])
def test_int8_is_close_to_fp32_and_independent_of_the_batch(family, english, tmp_path):
    save_transducer(family, tmp_path)
    int8, fp32 = (
        load_recognizer(TransducerRecognizer, tmp_path, precision) for precision in ("int8", "fp32")
    )
    clips = [english[:count] for count in SAMPLE_COUNTS]
    for samples, (states, emissions) in zip(
        clips, run_job(gather_jobs(transcribe(int8, each) for each in clips)), strict=True
    ):
        alone_states, alone_emissions = run_job(transcribe(int8, samples))
        np.testing.assert_array_equal(states, alone_states)
        assert [each[:4] for each in emissions] == [each[:4] for each in alone_emissions]
        assert np.abs(states - run_job(encode(fp32, samples))).mean() < 0.04
    inputs = np.array([3, 9]), np.full((2, int8.model.config.state_size), 0.3, np.float32)
    frames = int8.build_search_context(states, "en").frames[:2]
    for actual, expected in zip(
        *(each.runner.backend.step_transducer(*inputs, frames) for each in (int8, fp32)), strict=True
    ):
        np.testing.assert_allclose(actual, expected, atol=0.08)


@pytest.mark.parametrize(("wait_s", "chunk_size"), [(0, 1), (0.25, 2), (0.5, 7), (1.5, 14)])
def test_streaming_encodes_each_frame_once_and_equals_offline(
    wait_s, chunk_size, english, tmp_path, monkeypatch
):
    hf_model, samples = save_transducer("nemotron", tmp_path), english[: 4 * RATE + 300]
    recognizer, row_counts = load_recognizer(TransducerRecognizer, tmp_path, "fp32"), []
    encode_batch = recognizer.runner.encode
    monkeypatch.setattr(
        recognizer.runner,
        "encode",
        lambda batch: row_counts.append(batch[0].row_count) or encode_batch(batch),
    )
    encoder = recognizer.create_encoder(wait_s)
    for count in range(3000, len(samples), 5150):
        run_job(encoder.encode(samples[:count], is_final=False))
    states = run_job(encoder.encode(samples, is_final=True)).auxiliary.states
    with torch.no_grad():
        expected = hf_model.encoder(
            **extract_features(samples, is_streaming=True), num_lookahead_tokens=chunk_size - 1
        )
    np.testing.assert_allclose(
        states, expected.last_hidden_state[0, : expected.attention_mask.sum()], atol=2e-3
    )
    assert sum(row_counts) == len(states)
    assert len(row_counts) > 3


@pytest.mark.parametrize("family", ["tdt", "nemotron with prompts"])
def test_graphed_transducer_matches_eager(family, english, tmp_path, monkeypatch):
    def transcribe_growing(recognizer, samples):
        encoder = recognizer.create_encoder(MEDIUM_WAIT_S)
        yield from encoder.encode(samples[: -RATE // 2], is_final=False)
        states = (yield from encoder.encode(samples, is_final=True)).auxiliary.states
        (emissions, *_) = yield from search_transducer(
            recognizer.build_search_context(states, "en"), (), beam_size=2
        )
        return states, [each.token for each in emissions]

    save_transducer(family, tmp_path)
    eager, graphed = (load_recognizer(TransducerRecognizer, tmp_path, "fp32") for _ in range(2))
    kernels = _load_cuda_kernels() if DEVICE == "cuda" else install_recorder(monkeypatch, reference)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    graphed.runner = ModelRunner(
        graphed.model.architecture, load_backend(graphed.model, DEVICE, "fp32", kernels)
    )
    clips = [english[:count] for count in SAMPLE_COUNTS]
    expected = [run_job(transcribe_growing(eager, samples)) for samples in clips]
    for _ in range(2):  # the second time, every graph is a replay
        results = run_job(gather_jobs(transcribe_growing(graphed, samples) for samples in clips))
        for (states, tokens), (expected_states, expected_tokens) in zip(results, expected, strict=True):
            np.testing.assert_allclose(states, expected_states, atol=2e-3)
            assert tokens == expected_tokens


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 2e-3), ("int8", 0.5)])
def test_canary_matches_transformers(precision, tolerance, english, tmp_path):
    hf_model, samples = save_canary(tmp_path), english[: 3 * RATE]
    recognizer = load_recognizer(CanaryRecognizer, tmp_path, precision)
    encoding = run_job(recognizer.create_encoder().encode(samples, is_final=True))
    context = recognizer.build_search_context(SpeechSegment(0, samples, None), encoding, "en", "fr")
    tokens = recognizer.model.tokenize_target("bonjour tout le monde")
    with torch.no_grad():
        logits = hf_model(
            **extract_features(samples), decoder_input_ids=torch.tensor([[*context.prompt, *tokens]])
        ).logits
    expected = logits[0, len(context.prompt) - 1 :].log_softmax(-1)
    np.testing.assert_allclose(compute_forced_log_probs(context, tokens), expected, atol=tolerance)
