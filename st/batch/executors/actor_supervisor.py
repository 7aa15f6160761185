"""Keeps a Ray actor running at each worker placement, while actors die and nodes join or leave."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from st.batch.executors.base import Task, WorkerFactory
from st.batch.executors.placement import WorkerPlacement, choose_device, plan_placements
from st.batch.executors.system_bundle import SystemBundle
from st.batch.model_settings import map_local_model_names
from st.errors import ConfigError, Setting, StError
from st.pipeline.config import SystemConfig

MAX_ATTEMPTS = 3  # to start a worker, and to run a task

_MAX_CONCURRENCY = 96
_POLL_INTERVAL_S = 5  # for new nodes

ObjectRef = Any  # Ray's future

log = logging.getLogger(__name__)


class _WorkerActor:
    """The Ray actor, a process that holds one worker."""

    def load_worker[D](
        self, bundle: SystemBundle, device: str, core_count: int, create_worker: WorkerFactory[D]
    ) -> tuple[int, D]:
        """Create the worker, and return its maximum concurrency and its description."""
        context = bundle.unpack(device, core_count)
        try:
            self._worker = create_worker(context)
        except StError as error:  # the user does not know the paths of this node's copies
            raise error.replace_text(map_local_model_names(context.config, context.system.config)) from None
        return min(self._worker.max_concurrency, _MAX_CONCURRENCY), self._worker.description

    def run_task[A, B](self, task: Task[A, B], item: A) -> tuple[B, float]:
        """Return the result of `task` for `item`, and the seconds of audio that it processed."""
        progress_steps_s: list[float] = []
        return task(self._worker, item, progress_steps_s.append), sum(progress_steps_s)

    def block_forever(self) -> None:
        """Never return. The call fails when the actor dies, which reveals the death of an idle worker."""
        threading.Event().wait()


@dataclass(eq=False)
class WorkerHandle:
    placement: WorkerPlacement
    actor: Any
    monitored_call: ObjectRef  # `load_worker`, and then `block_forever`
    max_concurrency: int = 0  # 0 until the worker has loaded


class ActorSupervisor[D]:
    """Starts and replaces the workers. Construction blocks until the first of them has loaded."""

    def __init__(self, config: SystemConfig, create_worker: WorkerFactory[D]) -> None:
        self._bundle, self._create_worker = SystemBundle(config), create_worker
        self._device, self._threads = choose_device(ray.nodes(), config), config.threads
        self._workers: dict[WorkerPlacement, WorkerHandle] = {}
        self._failed_start_counts: Counter[WorkerPlacement] = Counter()
        self._first_description: list[D] = []  # empty until a worker has loaded, as D may be None
        self._start_missing_workers()
        log.info("Workers starting on the cluster: %d", self.worker_count)
        while not self._first_description:
            self.wait_for_calls([])
        self.description = self._first_description[0]

    @property
    def worker_count(self) -> int:
        return len(self._workers)

    @property
    def loaded_workers(self) -> list[WorkerHandle]:
        return [worker for worker in self._workers.values() if worker.max_concurrency]

    def wait_for_calls(self, calls: Sequence[ObjectRef]) -> list[ObjectRef]:
        """Return the finished `calls` once one finishes, a worker loads or dies, or a poll is due."""
        if time.monotonic() >= self._next_poll_s:
            self._start_missing_workers()
        workers_by_call = {worker.monitored_call: worker for worker in self._workers.values()}
        all_calls = [*workers_by_call, *calls]
        ray.wait(all_calls, timeout=_POLL_INTERVAL_S)
        finished_calls, _ = ray.wait(all_calls, num_returns=len(all_calls), timeout=0)
        for worker in filter(None, map(workers_by_call.get, finished_calls)):
            self._handle_load_or_death(worker)
        return [call for call in finished_calls if call not in workers_by_call]

    def remove_worker(self, worker: WorkerHandle) -> None:
        """Kill the actor of `worker`. The next poll replaces it if its node is alive."""
        if self._workers.get(worker.placement) is worker:
            log.warning("A worker on %s died. Its work will be done again.", worker.placement.host)
            ray.kill(self._workers.pop(worker.placement).actor)
            self._next_poll_s = 0.0

    def _start_missing_workers(self) -> None:
        """Start a worker at each placement that has none. Raises ConfigError if no node is suitable."""
        self._next_poll_s = time.monotonic() + _POLL_INTERVAL_S
        if not (placements := list(plan_placements(ray.nodes(), self._device, self._threads))):
            resources = f"{'a GPU and ' * (self._device == 'cuda')}{self._threads or 1} or more cores"
            raise ConfigError(
                t"No node of the cluster has {resources}: "
                t"add one, or change {Setting('device')} or {Setting('threads')}."
            )
        for placement in placements:
            if placement not in self._workers:
                self._workers[placement] = self._start_worker(placement)

    def _start_worker(self, placement: WorkerPlacement) -> WorkerHandle:
        options = {
            "num_cpus": placement.core_count,
            "num_gpus": int(self._device == "cuda"),
            "max_concurrency": _MAX_CONCURRENCY + 1,  # `block_forever` occupies a thread
            "scheduling_strategy": NodeAffinitySchedulingStrategy(placement.node_id, soft=False),
        }
        actor: Any = ray.remote(_WorkerActor).options(**options).remote()
        call = actor.load_worker.remote(self._bundle, self._device, placement.core_count, self._create_worker)
        return WorkerHandle(placement, actor, call)

    def _handle_load_or_death(self, worker: WorkerHandle) -> None:
        """Process the finished `monitored_call` of `worker`.

        Raises StError if the worker cannot load, or if its description differs from the first worker's.
        """
        placement = worker.placement
        try:
            worker.max_concurrency, description = ray.get(worker.monitored_call)
        except RayTaskError as error:
            reason = error.cause if isinstance(error.cause, StError) else repr(error.cause)
            raise StError(t"On {placement.host}: {reason}") from None
        except RayError:
            self._failed_start_counts[placement] += not worker.max_concurrency
            if self._failed_start_counts[placement] == MAX_ATTEMPTS:
                raise StError(
                    f"A worker on {placement.host} keeps dying as it starts: "
                    "check that st is installed there, and that the models fit in its memory."
                ) from None
            self.remove_worker(worker)
            return
        self._first_description = self._first_description or [description]
        if description != self._first_description[0]:
            raise ConfigError(
                t"{placement.host} differs from another node in a default model or a library's version: "
                t"give {Setting('model')} and {Setting('mt')}, and install the same packages on each."
            )
        del self._failed_start_counts[placement]
        worker.monitored_call = worker.actor.block_forever.remote()
