"""Continuous batching, earliest deadline first: jobs join and leave the batch at every step."""

import math
import threading
import time
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import count
from operator import attrgetter
from typing import Any

from st.engine.requests import (
    BlockingCall,
    DecodeRequest,
    EncodeRequest,
    Job,
    ModelRequest,
    TransducerRequest,
)

BACKGROUND_DEADLINE = 1e12  # a `deadline_s` that is later than that of any live job
# Jobs whose deadlines lie within this window all run the encoder first, and then share decoder batches.
_BATCHING_WINDOW_S = 0.25
_STAGE_NAMES = {EncodeRequest: "encoder", DecodeRequest: "decoder", TransducerRequest: "decoder"}
_MAX_BLOCKING_CALLS = 256  # they mostly wait on the network, and must not queue behind each other
# A worker resubmits itself this often. The executor refuses that at interpreter shutdown, which stops it.
_TIME_SLICE_S = 0.2


@dataclass(frozen=True)
class BatchReport:
    """The timing of one executed batch."""

    stage: str  # "encoder", "decoder", or "start" for jobs that start or resume with no model request
    queue_times_s: list[float]  # one for each task in the batch
    duration_s: float


def _return_none() -> None:
    return None


@dataclass(eq=False, slots=True)
class _Task:
    """A job and its scheduling state.

    A worker executes `request`, if there is one, and then resumes `job` with the result of `get_response`.
    """

    job: Job[Any]
    deadline_s: float
    future: Future[Any]
    get_response: Callable[[], Any] = _return_none
    request: Any = None
    batch_key: Hashable = None
    enqueued_s: float = 0.0

    @property
    def priority(self) -> float:
        """The sort key of the queue, lowest first."""
        return self.deadline_s + _BATCHING_WINDOW_S * isinstance(self.request, DecodeRequest)


class Scheduler:
    """Runs jobs on `worker_threads`, so that one thread's Python code overlaps another's matmuls."""

    def __init__(self, worker_threads: int) -> None:
        self.on_batch: Callable[[BatchReport], None] = lambda _: None
        self._worker_executor = ThreadPoolExecutor(worker_threads, "st-worker")
        self._blocking_executor = ThreadPoolExecutor(_MAX_BLOCKING_CALLS, "st-blocking")
        self._lock = threading.Lock()
        self._queue: list[_Task] = []
        self._idle_workers = worker_threads
        self._starting_workers = 0  # submitted to the executor, but not yet running

    def submit[T](self, job: Job[T], deadline_s: float = BACKGROUND_DEADLINE) -> Future[T]:
        """Schedule `job`, and return the future of its result. `deadline_s` is a `time.monotonic` value."""
        task = _create_task(job, deadline_s)
        self._enqueue_tasks([task])
        return task.future

    def _enqueue_tasks(self, tasks: Sequence[_Task], from_worker: bool = False) -> None:
        """Queue `tasks`, and start idle workers for them. A calling worker takes one task itself."""
        now_s = time.monotonic()
        for task in tasks:
            task.enqueued_s = now_s
        with self._lock:
            self._queue += tasks
            unassigned_count = len(self._queue) - self._starting_workers - from_worker
            start_count = max(0, min(self._idle_workers, unassigned_count))
            self._idle_workers -= start_count
            self._starting_workers += start_count
        for _ in range(start_count):
            try:
                self._worker_executor.submit(self._run_worker)
            except RuntimeError as error:  # the interpreter is shutting down
                with self._lock:
                    abandoned_tasks, self._queue = self._queue, []
                    self._idle_workers += 1
                    self._starting_workers -= 1
                for task in abandoned_tasks:
                    task.future.set_exception(error)

    def _run_worker(self) -> None:
        """Process batches until the queue is empty or `_TIME_SLICE_S` has passed."""
        end_s = time.monotonic() + _TIME_SLICE_S
        with self._lock:
            self._starting_workers -= 1
        try:
            while time.monotonic() < end_s and (batch := self._dequeue_batch()):
                self._process_batch(batch)
        finally:
            with self._lock:
                self._idle_workers += 1
            self._enqueue_tasks([])

    def _dequeue_batch(self) -> list[_Task]:
        """Remove and return the most urgent task, and others with its batch key.

        Each starting worker is left an equal share. An overdue task is never batched with one whose deadline
        is in the future, and a job starts only within `_BATCHING_WINDOW_S` of the most urgent deadline.
        """
        with self._lock:
            if not self._queue:
                return []
            self._queue.sort(key=attrgetter("priority"))
            first, now_s = self._queue[0], time.monotonic()
            max_deadline_s = now_s if first.deadline_s <= now_s else math.inf
            if first.request is None:
                max_deadline_s = min(max_deadline_s, first.deadline_s + _BATCHING_WINDOW_S)
            candidates = [
                task
                for task in self._queue
                if task.batch_key == first.batch_key and task.deadline_s <= max_deadline_s
            ]
            batch = _limit_batch_rows(candidates[: math.ceil(len(candidates) / (self._starting_workers + 1))])
            dequeued = set(batch)
            self._queue = [task for task in self._queue if task not in dequeued]
            return batch

    def _process_batch(self, batch: Sequence[_Task]) -> None:
        """Execute the requests of `batch`, resume its jobs, and queue their next requests."""
        start_s, first_request = time.monotonic(), batch[0].request
        queue_times_s = [start_s - task.enqueued_s for task in batch]
        if first_request is not None:
            _compute_responses(batch)
        self._enqueue_tasks([task for task in batch if self._advance_job(task)], from_worker=True)
        stage = _STAGE_NAMES.get(type(first_request), "start")
        self.on_batch(BatchReport(stage, queue_times_s, time.monotonic() - start_s))

    def _advance_job(self, task: _Task) -> bool:
        """Run the job of `task` until it yields or ends. Return whether it yielded a model request."""
        get_response, task.get_response = task.get_response, _return_none
        task.request = task.batch_key = None
        try:
            request = _resume_job(task.job, get_response)
            if isinstance(request, ModelRequest):
                task.request, task.batch_key = request, request.runner.get_batch_key(request)
                return True
            self._start_dependencies(task, request)
        except StopIteration as stop:
            task.future.set_result(stop.value)
        except BaseException as error:  # such as a panic in a Rust library
            task.future.set_exception(error)
        return False

    def _start_dependencies(self, task: _Task, request: BlockingCall | list[Job[Any]]) -> None:
        """Start the blocking call or the child jobs of `request`, and queue `task` when all are done."""
        if isinstance(request, BlockingCall):
            children, futures = [], [self._blocking_executor.submit(request.call)]
            task.get_response = futures[0].result
        else:
            children = [_create_task(job, task.deadline_s) for job in request]
            futures = [child.future for child in children]
            task.get_response = lambda: [future.result() for future in futures]
        # `futures` itself must stay out of the callback, which would form a reference cycle with it.
        completions, future_count = count(), len(futures)

        def record_completion(_: object = None) -> None:
            if next(completions) == future_count:
                self._enqueue_tasks([task])

        for future in futures:
            future.add_done_callback(record_completion)
        self._enqueue_tasks(children, from_worker=True)
        record_completion()  # one call more than there are futures, so that an empty list resumes too


def _create_task(job: Job[Any], deadline_s: float) -> _Task:
    """Wrap `job` in a task whose future cannot be canceled."""
    task = _Task(job, deadline_s, Future())
    task.future.set_running_or_notify_cancel()
    return task


def _limit_batch_rows(tasks: list[_Task]) -> list[_Task]:
    """Return the first of `tasks`, and each later one that fits in the runner's `max_batch_rows`."""
    if tasks[0].request is None:
        return tasks
    batch: list[_Task] = []
    remaining_rows = tasks[0].request.runner.max_batch_rows
    for task in tasks:
        if (row_count := task.request.row_count) <= remaining_rows or not batch:
            batch.append(task)
            remaining_rows -= row_count
    return batch


def _resume_job(
    job: Job[Any], get_response: Callable[[], Any]
) -> ModelRequest | BlockingCall | list[Job[Any]]:
    """Send `job` the result of `get_response`, or throw its exception. Return what `job` yields next."""
    try:
        response = get_response()
    except Exception as error:
        return job.throw(error)
    return job.send(response)


def _compute_responses(batch: Sequence[_Task]) -> None:
    """Execute the requests of `batch` together, and set each task's `get_response`."""
    try:
        outputs = _execute_requests([task.request for task in batch])
        for index, task in enumerate(batch):
            task.get_response = partial(outputs.__getitem__, index)
    except Exception:  # retry each request alone, so that only the one that caused the error fails
        for task in batch:
            task.get_response = partial(_execute_single_request, task.request)


def _execute_requests(requests: list[Any]) -> Sequence[Any]:
    runner = requests[0].runner
    if isinstance(requests[0], TransducerRequest):
        return runner.step_transducer(requests)
    return runner.encode(requests) if isinstance(requests[0], EncodeRequest) else runner.decode(requests)


def _execute_single_request(request: ModelRequest) -> Any:
    return _execute_requests([request])[0]
