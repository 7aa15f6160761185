"""The executor that dispatches tasks to Ray actors, and retries those whose worker dies."""

import time
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import ray
from ray.exceptions import RayError, RayTaskError

from st.batch.executors.actor_supervisor import MAX_ATTEMPTS, ActorSupervisor, ObjectRef, WorkerHandle
from st.batch.executors.base import ProgressCallback, Task, TaskFailure, WorkerFactory
from st.errors import StError
from st.pipeline.config import SystemConfig

# For this long, workers take one task at a time while others are loading, so that work is left for those.
_STARTUP_PERIOD_S = 30


@dataclass
class _WorkItem[A]:
    item: A
    crash_count: int = 0  # of workers that ran it. After one it runs alone, to isolate the cause.


class RayExecutor[D]:
    def __init__(self, config: SystemConfig, create_worker: WorkerFactory[D]) -> None:
        self._supervisor = ActorSupervisor(config, create_worker)
        self.description, self._start_time_s = self._supervisor.description, time.monotonic()

    @property
    def size(self) -> int:
        return self._supervisor.worker_count

    def map[A, B](
        self, task: Task[A, B], items: Iterable[A], on_progress: ProgressCallback, exclusive: bool = False
    ) -> Iterator[tuple[A, B | TaskFailure]]:
        """Implement `Executor.map`. An StError of `task` propagates, and other errors are `TaskFailure`s."""
        supervisor, dispatcher = self._supervisor, _TaskDispatcher(task, items)
        while not dispatcher.is_done:
            dispatcher.dispatch_items(supervisor.loaded_workers, exclusive or self._is_starting_up())
            for call in supervisor.wait_for_calls(list(dispatcher.running)):
                worker, work_item = dispatcher.running.pop(call)
                try:
                    result, progress_s = ray.get(call)
                except RayTaskError as error:
                    if isinstance(error.cause, StError):
                        raise error.cause from None
                    yield work_item.item, TaskFailure(f"Its worker failed with {error.cause!r:.200}.")
                except RayError:
                    supervisor.remove_worker(worker)
                    work_item.crash_count += 1
                    if work_item.crash_count < MAX_ATTEMPTS:
                        dispatcher.retry_queue.append(work_item)
                    else:
                        reason = f"Its worker died {MAX_ATTEMPTS} times: check it, or free memory."
                        yield work_item.item, TaskFailure(reason)
                else:
                    on_progress(progress_s)
                    yield work_item.item, result

    def _is_starting_up(self) -> bool:
        is_loading = len(self._supervisor.loaded_workers) < self._supervisor.worker_count
        return is_loading and time.monotonic() < self._start_time_s + _STARTUP_PERIOD_S


class _TaskDispatcher[A, B]:
    """Assigns `items` to the least loaded workers, reading only one item ahead."""

    def __init__(self, task: Task[A, B], items: Iterable[A]) -> None:
        self._task, self._unread_items = task, map(_WorkItem, items)
        self._lookahead = deque(islice(self._unread_items, 1))
        self.retry_queue: deque[_WorkItem[A]] = deque()
        self.running: dict[ObjectRef, tuple[WorkerHandle, _WorkItem[A]]] = {}

    @property
    def is_done(self) -> bool:
        return not (self._lookahead or self.retry_queue or self.running)

    def dispatch_items(self, workers: Iterable[WorkerHandle], exclusive: bool) -> None:
        """Submit items until `workers` are at capacity, which is one task each if `exclusive`.

        A retry runs alone. The least loaded workers are reserved for retries, and start one when idle.
        """
        task_counts = Counter(worker for worker, _ in self.running.values())
        retrying = {worker for worker, work_item in self.running.values() if work_item.crash_count}
        available = sorted(
            (worker for worker in workers if worker not in retrying), key=task_counts.__getitem__
        )
        reserved, unreserved = available[: len(self.retry_queue)], available[len(self.retry_queue) :]

        def has_capacity(worker: WorkerHandle) -> bool:
            return task_counts[worker] < (1 if exclusive else worker.max_concurrency)

        for worker in reserved:
            if not task_counts[worker]:
                self._submit_item(worker, self.retry_queue.popleft())
        while self._lookahead and (unreserved := list(filter(has_capacity, unreserved))):
            worker = min(unreserved, key=task_counts.__getitem__)
            self._submit_item(worker, self._lookahead.popleft())
            task_counts[worker] += 1
            self._lookahead += islice(self._unread_items, 1)

    def _submit_item(self, worker: WorkerHandle, work_item: _WorkItem[A]) -> None:
        self.running[worker.actor.run_task.remote(self._task, work_item.item)] = worker, work_item
