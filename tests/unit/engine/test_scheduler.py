"""Batching, deadlines and error isolation in the scheduler."""

import gc
import threading
import time
import weakref

import numpy as np
import pytest

from st.engine.requests import BlockingCall, EncodeRequest
from st.engine.scheduler import BACKGROUND_DEADLINE, Scheduler
from tests.support.jobs import gather_jobs, run_job


class DoublingRunner:
    """A fake runner that doubles each input, records its batches, and raises on a negative input."""

    def __init__(self, max_batch_rows=256):
        self.batches, self.max_batch_rows = [], max_batch_rows

    def get_batch_key(self, request):
        return self

    def encode(self, requests):
        self.batches.append([request.source for request in requests])
        if min(self.batches[-1]) < 0:
            raise MemoryError
        return [2 * request.source for request in requests]

    def create_job(self, value, times=1):
        """Return a job that doubles `value` in each of `times` requests."""
        for _ in range(times):
            value = yield EncodeRequest(self, value, np.zeros(1), np.zeros(1))
        return value


def test_jobs_share_batches_and_leave_when_they_are_done():
    runner = DoublingRunner()
    assert run_job(
        gather_jobs([runner.create_job(1, 3), runner.create_job(10), runner.create_job(100, 2)])
    ) == [8, 20, 400]
    assert runner.batches == [[1, 10, 100], [2, 200], [4]]


def test_failure_in_a_batch_affects_only_its_own_job():
    runner = DoublingRunner()

    def catch_error(value):
        try:
            return (yield from runner.create_job(value))
        except MemoryError:
            return "failed"

    assert run_job(gather_jobs(map(catch_error, [1, -1, 3]))) == [2, "failed", 6]
    assert runner.batches[0] == [1, -1, 3]
    with pytest.raises(MemoryError):
        run_job(gather_jobs([runner.create_job(1), runner.create_job(-1)]))


def test_blocking_call_does_not_block_the_workers():
    scheduler, release = Scheduler(1), threading.Event()

    def download():
        return (yield BlockingCall(lambda: release.wait(60)))

    slow = scheduler.submit(download())
    assert scheduler.submit(DoublingRunner().create_job(1)).result() == 2
    assert not slow.done()
    release.set()
    assert slow.result() is True


def schedule_with_deadlines(runner, offsets_s):
    """Queue a job for each deadline offset while the only worker is busy, and return the batches.

    The jobs start with the values 1, 10, 100 and so on.
    """
    scheduler, is_blocked, release = Scheduler(1), threading.Event(), threading.Event()

    def block_worker():
        is_blocked.set()
        release.wait(60)
        yield []

    scheduler.submit(block_worker())
    is_blocked.wait(60)
    now_s = time.monotonic()
    results = [
        scheduler.submit(runner.create_job(10**n, 2), now_s + offset_s)
        for n, offset_s in enumerate(offsets_s)
    ]
    release.set()
    assert [result.result(60) for result in results] == [4 * 10**n for n in range(len(offsets_s))]
    return runner.batches


def test_earliest_deadline_runs_first():
    assert schedule_with_deadlines(DoublingRunner(max_batch_rows=1), [-1, -3, -2]) == [
        [10],
        [20],
        [100],
        [200],
        [1],
        [2],
    ]


def test_background_jobs_run_after_overdue_jobs():
    assert schedule_with_deadlines(
        DoublingRunner(), [BACKGROUND_DEADLINE, BACKGROUND_DEADLINE, -1, -1.1]
    ) == [
        [1000, 100],
        [2000, 200],
        [1, 10],
        [2, 20],
    ]


def test_all_worker_threads_run_concurrently():
    barrier = threading.Barrier(8, timeout=60)

    class BarrierRunner(DoublingRunner):
        def encode(self, requests):
            barrier.wait()
            return super().encode(requests)

    runner = BarrierRunner(max_batch_rows=1)
    results = Scheduler(8).submit(gather_jobs(runner.create_job(value, 3) for value in range(8)))
    assert results.result() == [8 * value for value in range(8)]


def test_many_jobs_on_many_workers_return_correct_results():
    runner, scheduler = DoublingRunner(max_batch_rows=7), Scheduler(5)
    jobs = [gather_jobs([runner.create_job(value, times) for times in range(5)]) for value in range(300)]
    results = [scheduler.submit(job) for job in jobs]
    assert [result.result(60) for result in results] == [[v * 2**n for n in range(5)] for v in range(300)]


def test_results_are_freed_without_the_garbage_collector():
    scheduler = Scheduler(1)
    gc.disable()
    try:
        result = weakref.ref(
            scheduler.submit(gather_jobs([DoublingRunner().create_job(np.ones(1))])).result()[0]
        )
        scheduler.submit(
            DoublingRunner().create_job(1)
        ).result()  # makes the worker release the previous batch
        assert result() is None
    finally:
        gc.enable()


def test_base_exception_fails_only_its_own_job():
    def panic():
        yield []
        raise BaseException("panic")

    scheduler = Scheduler(1)
    assert str(scheduler.submit(panic()).exception(60)) == "panic"
    assert scheduler.submit(DoublingRunner().create_job(1)).result(60) == 2
