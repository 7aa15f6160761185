"""Session costs, the capacity measurement, admission and metrics, with real models."""

import math
from contextlib import ExitStack

import pytest

from st.audio.samples import encode_pcm
from st.pipeline.session import Session
from streaming.runtime.admission import AdmissionController
from streaming.runtime.capacity import measure_capacity
from tests.support.meetings import Client
from tests.support.recordings import ENGLISH_TEXT, RATE, compute_wer, split_chunks
from tests.support.servers import get_metrics, run_test_server
from tests.support.streams import END, START, get_committed_text, open_stream, read_until


def test_translations_cost_more_than_transcripts(base, cascade):
    def get_cost(system, targets, source):
        return system.submit(system.open_session(targets, source)).result().estimate_cost()

    assert get_cost(base, "en", "en") == 1
    assert 1 < get_cost(base, "en", "de") == get_cost(base, "en", None) < get_cost(base, ["de", "en"], "de")
    one_translation = get_cost(cascade, "fr", "en")
    assert 1 < one_translation == get_cost(cascade, ["en", "fr"], "en") == get_cost(cascade, "fr", None)
    assert get_cost(cascade, ["de", "fr"], "en") - 1 == pytest.approx(2 * (one_translation - 1))


@pytest.fixture
def measure_simulated_machine(base, monkeypatch):
    """Measures a machine that can keep up with exactly `max_streams`, on a simulated clock."""

    def measure(max_streams, warm_up_s=0):
        durations_s = []

        def feed(session, samples, flush):
            yield []
            is_first_timed_call = len(durations_s) == 2
            durations_s.append(len(samples) / RATE / max_streams + warm_up_s * is_first_timed_call)
            return []

        monkeypatch.setattr(Session, "feed", feed)
        monkeypatch.setattr("streaming.runtime.capacity.perf_counter", lambda: sum(durations_s))
        return measure_capacity(base)

    return measure


@pytest.mark.parametrize("max_streams", [4, 50, 2000])
def test_capacity_uses_most_of_the_machine_and_leaves_headroom(max_streams, measure_simulated_machine):
    assert 0.5 * max_streams < measure_simulated_machine(max_streams) < 0.8 * max_streams


def test_slow_first_round_does_not_lower_the_capacity(measure_simulated_machine):
    assert measure_simulated_machine(50, warm_up_s=30) == pytest.approx(measure_simulated_machine(50))


@pytest.mark.parametrize("limit", [{"capacity": 2.5}, {"max_streams": 2}])
def test_full_server_refuses_a_stream_counts_it_and_serves_the_others(limit, base, english, monkeypatch):
    # On a slow machine, late updates would make the server refuse streams below `limit`.
    monkeypatch.setattr("streaming.runtime.admission._MAX_MEDIAN_LATENESS_S", math.inf)
    with run_test_server(base, admission=AdmissionController(**limit)) as site, ExitStack() as sockets:
        first, _ = (sockets.enter_context(open_stream(site)) for _ in range(2))
        with Client(site, "/v1/stream", START) as third:
            assert (third.first_message["code"], third.receive_remaining(), third.socket.close_code) == (
                "busy",
                [],
                1013,
            )
        assert "has 2 streams" in third.first_message["message"]
        assert get_metrics(site)["st_streams",] == 2

        for frame in [*map(encode_pcm, split_chunks(english)), END]:
            first.send(frame)
        text = get_committed_text(read_until(first))
        assert compute_wer(ENGLISH_TEXT, text) < 5
        sockets.enter_context(open_stream(site))
        metrics = get_metrics(site)

    assert metrics["st_refusals_total", "busy"] == 1
    assert metrics["st_lag_seconds_count",] == len(text.split())
    assert metrics["st_audio_seconds_total",] == pytest.approx(len(english) / RATE)
    assert metrics["st_queue_seconds_count", "decoder"] == metrics["st_batch_size_sum", "decoder"] > 0
