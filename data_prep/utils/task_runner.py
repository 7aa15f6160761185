"""Runs tasks in worker processes, with progress bars."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from rich.progress import Progress

from st.utils.child_processes import set_child_environment
from st.utils.progress import create_progress_bars
from st.utils.workers import count_usable_cores, open_process_pool

_ROWS_PER_UPDATE = 1000


@dataclass(frozen=True)
class TaskRunner:
    pool: Executor
    worker_count: int
    progress: Progress

    def start_workers(self, warm_up: Callable[[], None]) -> None:
        """Submit `warm_up` once per worker, so that their imports overlap with this process's work."""
        for _ in range(self.worker_count):
            self.pool.submit(warm_up)

    def run_tasks[T](
        self, title: str, function: Callable[..., T], task_arguments: Sequence[tuple[Any, ...]]
    ) -> list[T]:
        """Return `function(*arguments)` for each of `task_arguments`, under a progress bar with `title`."""
        futures = [self.pool.submit(function, *arguments) for arguments in task_arguments]
        bar = self.progress.add_task(title, total=len(futures))
        for future in as_completed(futures):
            future.result()  # raises a task's error without waiting for the others
            self.progress.advance(bar)
        self.progress.remove_task(bar)
        return [future.result() for future in futures]

    def track_rows[T](self, title: str, rows: Iterable[T], total: int | None = None) -> Iterator[T]:
        """Yield `rows`, of which there are `total` if known, under a progress bar with `title`."""
        bar = self.progress.add_task(title, total=total)
        for count, row in enumerate(rows):
            if not count % _ROWS_PER_UPDATE:
                self.progress.update(bar, completed=count, description=f"{title}: {count:,} rows")
            yield row
        self.progress.remove_task(bar)


@contextmanager
def open_task_runner(worker_count: int | None) -> Iterator[TaskRunner]:
    """Open a runner with `worker_count` single-threaded processes, by default one per core."""
    worker_count = worker_count or count_usable_cores()
    with (
        set_child_environment(OPENBLAS_NUM_THREADS="1", VECLIB_MAXIMUM_THREADS="1"),
        open_process_pool(worker_count) as pool,
        create_progress_bars() as progress,
    ):
        yield TaskRunner(pool, worker_count, progress)
