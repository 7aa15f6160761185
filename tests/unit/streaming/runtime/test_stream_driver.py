"""When a stream driver reads audio, with a fake session and a scheduler that the test steps."""

import asyncio
from concurrent.futures import Future
from types import SimpleNamespace

import pytest

from st.events import Text
from streaming.runtime.admission import AdmissionController
from streaming.runtime.messages import SessionOptions, SessionUpdate
from streaming.runtime.metrics import EngineMetrics
from streaming.runtime.stream_driver import StreamDriver

RATE = 16_000


class FakeSession:
    """Its only event for each update is the number of samples, as pending text."""

    is_drained = True

    def __init__(self):
        self.router, self.targets = None, ["en"]

    def estimate_cost(self):
        return 1

    def feed(self, samples, flush):
        yield from ()
        return [Text("en", 0, "", str(len(samples)))]


class ManualSystem:
    """Holds each submitted job until `run_next_job`."""

    def __init__(self):
        self.jobs = asyncio.Queue()

    def submit(self, job, deadline_s):
        self.jobs.put_nowait((job, future := Future()))
        return future

    def run_next_job(self):
        job, future = self.jobs.get_nowait()
        with pytest.raises(StopIteration) as stop:
            next(job)
        future.set_result(stop.value.value)


def create_driver(system, admission=None):
    options = SessionOptions(("en",), "en", RATE)
    return StreamDriver(system, FakeSession(), options, admission or AdmissionController(), EngineMetrics())


def test_update_includes_audio_that_arrived_while_it_was_queued(monkeypatch):
    clock = SimpleNamespace(now_s=100.0, monotonic=lambda: clock.now_s)
    monkeypatch.setattr("streaming.runtime.stream_driver.time", clock)
    system, admission, latenesses_s = ManualSystem(), AdmissionController(), []
    monkeypatch.setattr(admission, "record_lateness", latenesses_s.append)

    async def run_scenario():
        driver = create_driver(system, admission)
        clock.now_s += 3
        await driver.push_audio(0, bytes(6 * RATE))
        update = asyncio.create_task(driver.run_update())
        while system.jobs.empty():
            await asyncio.sleep(0)
        clock.now_s += 0.5
        await driver.push_audio(6 * RATE, bytes(RATE))
        system.run_next_job()
        return await update

    expected_events = (Text("en", 0, "", str(round(3.5 * RATE))),)
    assert asyncio.run(run_scenario()) == SessionUpdate(expected_events, (), 3.5, 3.5, None)
    assert latenesses_s == [0.5]  # only the time in the queue


@pytest.mark.parametrize("loop_iterations", range(4))
def test_update_is_canceled_even_if_audio_arrives_at_the_same_time(loop_iterations):
    async def run_scenario():
        driver = create_driver(ManualSystem())
        update = asyncio.create_task(driver.run_update())
        await asyncio.sleep(0.01)
        await driver.push_audio(0, bytes(2))
        for _ in range(loop_iterations):
            await asyncio.sleep(0)
        update.cancel()
        await asyncio.wait([update], timeout=5)
        return update.cancelled()

    assert asyncio.run(run_scenario())


def test_backpressure_starts_at_eight_seconds_of_audio():
    async def measure_accepted_audio_s():
        driver, frame = create_driver(ManualSystem()), bytes(RATE // 5)
        for index in range(100):
            push = asyncio.create_task(driver.push_audio(index * len(frame), frame))
            await asyncio.sleep(0)
            if not push.done():
                return index / 10
        return None

    assert asyncio.run(measure_accepted_audio_s()) == 8
