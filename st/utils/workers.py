"""Worker processes that exit with their parent, and a threaded map with bounded read-ahead."""

import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager

from st.errors import StError
from st.utils.child_processes import set_child_environment

_INTERRUPT_TIMEOUT_S = 5  # for a subprocess to clean up after Ctrl-C


def count_usable_cores() -> int:
    """Return the number of CPU cores that this process may run on."""
    return os.process_cpu_count() or 1


@contextmanager
def open_process_pool(worker_count: int) -> Iterator[ProcessPoolExecutor]:
    """Open a pool of `worker_count` processes, which are killed if the block raises.

    They are spawned, because a fork of a process that has decoded audio or run a model can hang. Raises
    StError if a worker is killed.
    """
    log_level = logging.getLogger("st").level
    other_children = set(multiprocessing.active_children())
    with set_child_environment():
        pool = ProcessPoolExecutor(
            worker_count, multiprocessing.get_context("spawn"), _initialize_worker, (log_level,)
        )
        try:
            yield pool
        except BrokenProcessPool:
            raise StError(
                "A worker process was killed: free some memory, and run the command again."
            ) from None
        except BaseException:
            for worker in set(multiprocessing.active_children()) - other_children:
                worker.kill()
            raise
        finally:
            pool.shutdown(cancel_futures=True)


def run_in_subprocess[A](function: Callable[[A], int], argument: A) -> int:
    """Call `function` in a new process, whose memory is freed on return. Its result is the exit status.

    Unlike a pool's worker, the process handles Ctrl-C itself, as a command does.
    """
    process = multiprocessing.get_context("spawn").Process(
        target=_exit_with_result, args=(function, argument)
    )
    with set_child_environment():
        process.start()
    try:
        process.join()
    finally:
        try:
            process.join(_INTERRUPT_TIMEOUT_S)
        finally:
            process.kill()
    status = process.exitcode or 0
    if status < 0:
        raise StError(
            f"A subprocess was killed by signal {-status}: free some memory, and run the command again."
        )
    return status


def map_in_threads[A, B](function: Callable[[A], B], items: Iterable[A], threads: int) -> Iterator[B]:
    """Yield `function(item)` for each of `items` in order, with at most 2 * `threads` items in progress."""
    pool, running = ThreadPoolExecutor(threads), deque[Future[B]]()
    try:
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) >= 2 * threads:
                yield running.popleft().result()
        yield from (future.result() for future in running)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _initialize_worker(log_level: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C, and kills its workers
    logging.getLogger("st").setLevel(log_level)
    logging.getLogger("st").addHandler(logging.StreamHandler())
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_result[A](function: Callable[[A], int], argument: A) -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    sys.exit(function(argument))


def _exit_with_parent() -> None:
    """Block until the parent process has exited, even by SIGKILL, and then exit too."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
