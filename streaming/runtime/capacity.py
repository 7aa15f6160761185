"""Measures how many live streams this machine can serve."""

from time import perf_counter

from st.audio.recording import Recording
from st.audio.samples import Samples
from st.engine.requests import Job
from st.pipeline.system import System
from streaming import SAMPLE_PATH

_UPDATE_INTERVAL_S = 1.0  # of a stream on a full server
_UPDATE_COUNT = 7
_MAX_UTILIZATION = 0.6  # leaves headroom for sockets, and for longer sentences than the sample's
_STREAMS_PER_WORKER_THREAD = {"cpu": 3, "cuda": 64}
_MAX_ROUNDS, _TIME_BUDGET_S = 3, 3.0  # the budget is for the rounds after the first


def measure_capacity(system: System) -> float:
    """Return the capacity of `system` in live transcripts, by timing concurrent streams of the sample.

    The fastest round counts, because the first includes warm-up and other processes may disturb any.
    """
    blocks = list(Recording(SAMPLE_PATH).blocks(_UPDATE_INTERVAL_S))[:_UPDATE_COUNT]
    default_pair = ("de", "de") if "de" in system.source_languages else ("en", "en")
    capabilities = system.recognizer.capabilities
    has_speech_output = bool(system.config.vocoder and capabilities.unit_pairs)
    source, target = (
        capabilities.unit_pairs[0] if has_speech_output else capabilities.primary_pair or default_pair
    )
    stream_count = _STREAMS_PER_WORKER_THREAD[system.hardware.device] * system.hardware.worker_threads

    def run_stream(blocks: list[Samples]) -> Job[None]:
        speak = target if has_speech_output else None
        session = yield from system.open_session(target, source, system="auto", speak=speak)
        for block in blocks:
            yield from session.feed(block, flush=block is blocks[-1])

    def run_concurrent_streams() -> Job[None]:
        yield [run_stream(blocks) for _ in range(stream_count)]

    system.submit(run_stream(blocks[:2])).result()
    durations_s: list[float] = []
    while len(durations_s) < _MAX_ROUNDS and sum(durations_s[1:]) < _TIME_BUDGET_S:
        start_s = perf_counter()
        system.submit(run_concurrent_streams()).result()
        durations_s.append(perf_counter() - start_s)
    return _MAX_UTILIZATION * stream_count * len(blocks) * _UPDATE_INTERVAL_S / min(durations_s)
