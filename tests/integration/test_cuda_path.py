"""CUDA graphs and multi-output decoding. Without a GPU, a recorder replaces CUDA graphs."""

import sys
from dataclasses import replace

import numpy as np
import pytest

from st.asr.whisper import WhisperRecognizer
from st.audio.features import MIN_LOG_POWER, slice_waveform
from st.audio.segmenter import SpeechSegment
from st.decoding import find_best_hypothesis
from st.decoding.hypothesis import Hypothesis
from st.engine.backends.base import AudioInput
from st.engine.backends.torch import reference
from st.engine.loading.torch_backend import _load_cuda_kernels, load_backend
from st.engine.model_runner import ModelRunner
from st.engine.requests import EMPTY_ENCODING, Branch, DecodeRequest, EncodeRequest
from st.models.checkpoint import find_checkpoint
from st.models.registry import open_model
from st.mt.incremental import Seq2SeqStream
from st.mt.seq2seq import PairModel
from st.text.glossary.entries import NO_GLOSSARY
from tests.support.graph_recorder import DEVICE, install_recorder
from tests.support.jobs import compute_forced_log_probs, gather_jobs, run_job
from tests.support.paths import TEST_DATA
from tests.support.recordings import RATE

TRAINED_MODEL = str(TEST_DATA / "trained-v1")


@pytest.fixture
def kernels(monkeypatch):
    """Triton's interpreter is too slow for whole searches, so a CPU replays the reference functions."""
    return _load_cuda_kernels() if DEVICE == "cuda" else install_recorder(monkeypatch, reference)


def load_model(name, kernels=None):
    model = open_model(find_checkpoint(name))
    backend = load_backend(model, DEVICE if kernels else "cpu", "fp32", kernels)
    return model, ModelRunner(model.architecture, backend)


def transcribe(recognizer, samples, beam=1, **limits):
    encoder = recognizer.create_encoder()
    for length in range(RATE, len(samples), RATE):
        yield from encoder.encode(samples[:length], is_final=False)
    encoding = yield from encoder.encode(samples, is_final=True)
    context = replace(
        recognizer.build_search_context(SpeechSegment(0, samples, None), encoding, "en", "en"), **limits
    )
    return (yield from find_best_hypothesis(context, Hypothesis(), beam))


def test_graphed_batch_matches_eager_single_sequences(english, kernels):
    clips = [(english[: 3 * RATE], 1), (english[RATE : round(6.3 * RATE)], 1), (english[-4 * RATE :], 3)]
    eager, graphed = (
        WhisperRecognizer(*load_model("tiny", kernel_module), exact=False)
        for kernel_module in (None, kernels)
    )
    expected = [run_job(transcribe(eager, *clip)) for clip in clips]
    for _ in range(2):  # the second time, the KV cache has stopped growing and every graph is a replay
        for actual, alone in zip(
            run_job(gather_jobs(transcribe(graphed, *clip) for clip in clips)), expected, strict=True
        ):
            assert len(actual.tokens) > 5
            assert actual.tokens == alone.tokens
            np.testing.assert_allclose(actual.log_probs, alone.log_probs, atol=5e-3)
            np.testing.assert_allclose(actual.alignment, alone.alignment, atol=1e-3)


def test_graphed_translation_with_relative_positions_matches_eager(kernels):
    texts = [
        "Good morning.",
        "The new library in the city opens in the spring, and everyone can borrow books.",
    ]
    results = []
    for kernel_module in (None, kernels):
        translator = PairModel(*load_model("google-t5/t5-small", kernel_module), "en", "de")
        results.append(
            run_job(
                gather_jobs(Seq2SeqStream(translator, NO_GLOSSARY, 1).translate([text]) for text in texts)
            )
        )
    assert results[0][0] == " Guten Morgen."
    assert results[1] == results[0]


def test_multi_step_decoding_reuses_captured_graphs(english, kernels, monkeypatch):
    model, runner = load_model("tiny", kernels)
    recognizer, backend, passes = WhisperRecognizer(model, runner, exact=False), runner.backend, []
    for _ in range(2):
        run_job(transcribe(recognizer, english[: 6 * RATE]))
    graphs, count, decode = backend.graph_runner.graphs, len(backend.graph_runner.graphs), backend.decode
    monkeypatch.setattr(backend, "decode", lambda *inputs: passes.append(1) or decode(*inputs))
    actual = run_job(transcribe(recognizer, english[: 6 * RATE]))
    assert len(passes) == 1 + -(-len(actual.tokens) // 4)
    assert backend.graph_runner.graphs is graphs
    assert len(graphs) == count
    assert run_job(transcribe(recognizer, english[: 6 * RATE], max_tokens=6)).tokens == actual.tokens[:6]


def test_graphed_conformer_continuation_matches_eager(english, kernels):
    def encode_and_score(model, runner):
        def build_request(start, end, past):
            steps, positions = model.architecture.subsampling, np.arange(start, end)
            audio = AudioInput(
                slice_waveform(english, steps * start, steps * end), MIN_LOG_POWER, positions - start
            )
            return EncodeRequest(runner, audio, positions, np.zeros(end - start), past, keep_cache=True)

        first, _ = runner.encode([build_request(0, 20, EMPTY_ENCODING), build_request(0, 3, EMPTY_ENCODING)])
        encodings = runner.encode([build_request(20, 90, first), build_request(0, 7, EMPTY_ENCODING)])
        requests = [
            DecodeRequest(runner, encoding, [Branch([1, 5, 6])], 3, return_distribution=True)
            for encoding in encodings
        ]
        return [output.distribution for (output,) in runner.decode(requests)]

    expected = encode_and_score(*load_model(TRAINED_MODEL))
    np.testing.assert_allclose(encode_and_score(*load_model(TRAINED_MODEL, kernels)), expected, atol=5e-3)


def test_triton_kernels_match_the_reference_on_real_weights(english, monkeypatch):
    triton_kernels = pytest.importorskip("st.engine.backends.torch.kernels")
    if DEVICE == "cpu":
        triton_kernels = install_recorder(monkeypatch, triton_kernels)
    samples, results = english[:RATE], []
    for kernel_module in (None, triton_kernels):
        recognizer = WhisperRecognizer(*load_model("tiny", kernel_module), exact=False)
        encoding = run_job(recognizer.create_encoder().encode(samples, is_final=True))
        context = recognizer.build_search_context(SpeechSegment(0, samples, None), encoding, "en", "en")
        results.append(compute_forced_log_probs(context, recognizer.model.tokenize_target("Good morning")))
    np.testing.assert_allclose(*results, atol=2e-2)


def test_missing_triton_falls_back_to_the_reference(monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "st.engine.backends.torch.kernels", None)
    assert _load_cuda_kernels.__wrapped__() is reference
    assert "Triton does not run" in caplog.text
