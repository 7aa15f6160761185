"""The int8 engine on Whisper base: batching, chunked encoding and the KV cache."""

from dataclasses import replace

import numpy as np
import pytest

from st.asr.whisper import WhisperRecognizer
from st.audio.segmenter import SpeechSegment
from st.decoding.greedy import greedy_search
from st.decoding.hypothesis import Hypothesis
from st.engine.chunked_encoder import ChunkedEncoder
from st.engine.hardware import Hardware
from st.engine.requests import Branch, DecodeRequest
from st.engine.weighted_tail import sample_weighted_tail
from st.models.checkpoint import find_checkpoint
from st.models.registry import open_model
from tests.support.jobs import compute_forced_log_probs, gather_jobs, run_job
from tests.support.recordings import RATE, split_chunks


@pytest.fixture(scope="module")
def model():
    return open_model(find_checkpoint("base"))


@pytest.fixture(scope="module")
def runner(model):
    return Hardware("cpu", "int8", 2).load_runner(model)


def build_encode_request(runner, samples):
    return next(ChunkedEncoder(runner, False).encode(samples, True))


def encode_and_build_context(model, runner, samples, exact=False, update_lengths=()):
    """Encode each prefix of `samples` in `update_lengths`, then all of it. Return the search context."""
    recognizer = WhisperRecognizer(model, runner, exact)
    encoder = recognizer.create_encoder()
    for length in update_lengths:
        run_job(encoder.encode(samples[:length], is_final=False))
    return recognizer.build_search_context(
        SpeechSegment(0, samples, None), run_job(encoder.encode(samples, is_final=True)), "en", "en"
    )


def test_output_is_bit_identical_in_any_batch(model, runner, english, german):
    request = build_encode_request(runner, english[: 3 * RATE])
    other_requests = [
        build_encode_request(runner, samples) for samples in (german * 30, english[:5000] / 100)
    ]
    (alone,) = runner.encode([request])
    first, shared, last = runner.encode([other_requests[0], request, other_requests[1]])
    prompt = model.build_prompt("en", "en")
    decode = DecodeRequest(runner, alone, [Branch(prompt)], return_distribution=True)
    batch = [
        DecodeRequest(runner, first, [Branch(prompt * 9)], 5),
        replace(decode, encoding=shared),
        DecodeRequest(runner, last, [Branch([7])] * 3),
    ]
    ((expected,),), (_, (actual,), _) = runner.decode([decode]), runner.decode(batch)
    assert np.array_equal(expected.distribution, actual.distribution)
    assert expected.log_probs == actual.log_probs
    assert np.array_equal(expected.alignment, actual.alignment)


@pytest.mark.parametrize("seconds", [1.7, 2.5, 2.85, 4.1, 6.3, 10])
def test_chunked_encoding_approximates_padded_encoding(seconds, model, runner, english):
    samples = english[: round(seconds * RATE)]
    exact = encode_and_build_context(model, runner, samples, exact=True)
    tokens = run_job(greedy_search(exact, Hypothesis())).tokens
    expected = compute_forced_log_probs(exact, tokens)
    for update_lengths, max_divergence in (((), 0.06), (range(RATE, len(samples), RATE // 2), 0.15)):
        context = encode_and_build_context(model, runner, samples, update_lengths=update_lengths)
        actual = compute_forced_log_probs(context, tokens)
        assert (np.exp(expected) * (expected - actual)).sum(
            1
        ).mean() < max_divergence  # KL divergence, in nats


def test_update_row_count_is_independent_of_segment_length(runner, english):
    encoder, rows = ChunkedEncoder(runner, False), []
    for length in range(RATE, 10 * RATE, RATE // 2):
        job = encoder.encode(english[:length], is_final=False)
        request = next(job)
        rows.append(request.row_count)
        with pytest.raises(StopIteration):
            job.send(runner.encode([request])[0])
    assert set(rows[1:]) == {50 + 25 + 25 + 16}


def test_high_accuracy_refreshes_the_segment_at_a_bounded_cost(runner, english):
    encoder, refresh_times_s, rows = ChunkedEncoder(runner, False), [], 0
    for half_seconds in range(2, 21):
        job = encoder.encode(
            english[: half_seconds * RATE // 2], is_final=half_seconds == 20, high_accuracy=True
        )
        request = next(job)
        refresh_times_s += [] if request.positions[0] else [half_seconds / 2]
        rows += request.row_count
        with pytest.raises(StopIteration):
            job.send(runner.encode([request])[0])
    assert refresh_times_s == [1, 1.5, 2, 2.5, 3.5, 5, 7, 10]
    assert rows < 19 * 200


@pytest.mark.parametrize("start", [30, 150, 700, 1300, 1425])
def test_weighted_tail_receives_as_much_attention_as_the_padding(start, runner):
    attention = runner.backend.tables["padding"]
    positions, weights = sample_weighted_tail(attention, start, 16)
    assert len(positions) == 16
    assert positions.min() >= start
    assert (attention[positions] * weights).sum() == pytest.approx(attention[start:].sum(), rel=0.15)


def test_draft_reduces_passes_without_changing_the_output(model, runner, english):
    context = encode_and_build_context(model, runner, english)
    tokens = run_job(greedy_search(context, Hypothesis())).tokens
    for draft in ((*tokens[:6], 11, *tokens[7:]), (500, 600), (*tokens, 13, 13)):
        assert run_job(greedy_search(context, Hypothesis(), draft)).tokens == tokens
    job = greedy_search(context, Hypothesis(), tokens)
    with pytest.raises(StopIteration):  # after one pass
        job.send(runner.decode([next(job)])[0])


def test_top_k_returns_the_most_probable_unsuppressed_tokens(model, runner, english):
    encoding = encode_and_build_context(model, runner, english).encoding
    branch = Branch([*model.build_prompt("en", "en"), 2205, 2446])
    ((output,),) = runner.decode(
        [DecodeRequest(runner, encoding, [branch], 6, top_k=9, return_distribution=True)]
    )
    allowed = output.distribution.copy()
    allowed[:, model.suppressed_tokens] = -np.inf
    assert output.tokens == np.argsort(-allowed, kind="stable")[:, :9].tolist()
    np.testing.assert_allclose(output.log_probs, -np.sort(-allowed)[:, :9], atol=1e-4)


def test_prefill_matches_step_by_step_decoding(model, runner, english):
    """The prefill uses dense attention, and single steps use the paged kernel."""
    context = encode_and_build_context(model, runner, english)
    actual = run_job(greedy_search(context, Hypothesis()))
    _, output = run_job(context.prefill(Hypothesis(), actual.tokens))
    assert len(actual.tokens) > 20
    differences = np.subtract([row[0] for row in output.log_probs[:-1]], actual.log_probs)
    assert np.abs(differences).mean() < 0.03  # 8-bit rounding amplifies small differences
    np.testing.assert_allclose(output.alignment[:-1, context.content_positions], actual.alignment, atol=0.02)


def test_long_stream_reuses_kv_cache_slots(model, english):
    runner = Hardware("cpu", "int8", 1).load_runner(model)
    for _ in range(6):
        context = encode_and_build_context(
            model, runner, english[: 4 * RATE], update_lengths=range(RATE, 4 * RATE, RATE)
        )
        run_job(greedy_search(context, Hypothesis()))
    assert max(runner.encoder_allocator.capacity, runner.decoder_allocator.capacity) < 1500


def test_concurrent_streams_produce_the_same_events_as_isolated_streams(base, english, german):
    def run_stream(samples, source):
        session, events = (yield from base.open_session("en", source)), []
        for chunk in split_chunks(samples, 0.5):
            events += yield from session.feed(chunk)
        return events + (yield from session.feed(samples[:0], flush=True))

    inputs = [(english, "en"), (german, "de"), (english[RATE:], None)]
    alone = [base.submit(run_stream(*arguments)).result() for arguments in inputs]
    assert all(alone)
    assert base.submit(gather_jobs(run_stream(*arguments) for arguments in inputs)).result() == alone
