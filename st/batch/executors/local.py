"""The executor that runs one worker on threads of this process."""

from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from itertools import islice

from st.audio.spans import Span
from st.batch.executors.base import ProgressCallback, Task, WorkerContext, WorkerFactory
from st.pipeline.config import SystemConfig
from st.pipeline.system import System


class LocalExecutor[D]:
    size = 1

    def __init__(self, config: SystemConfig, create_worker: WorkerFactory[D]) -> None:
        context = WorkerContext(System(config), config, Span.open_recording, is_remote=False)
        self._worker = create_worker(context)
        self.description = self._worker.description

    def map[A, B](
        self, task: Task[A, B], items: Iterable[A], on_progress: ProgressCallback, exclusive: bool = False
    ) -> Iterator[tuple[A, B]]:
        """Implement `Executor.map`. An exception of `task` propagates."""
        thread_pool, pending_items = ThreadPoolExecutor(self._worker.max_concurrency), iter(items)
        # Queued tasks keep the threads busy while the caller writes results.
        max_submitted = 1 if exclusive else 2 * self._worker.max_concurrency
        submitted: dict[Future[B], A] = {}
        try:
            while True:
                for item in islice(pending_items, max_submitted - len(submitted)):
                    submitted[thread_pool.submit(task, self._worker, item, on_progress)] = item
                if not submitted:
                    return
                for future in wait(submitted, return_when=FIRST_COMPLETED).done:
                    yield submitted.pop(future), future.result()
        finally:
            thread_pool.shutdown(wait=False, cancel_futures=True)
