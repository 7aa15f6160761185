"""The interfaces between a command and its workers, which are the same wherever the workers run."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

from st.audio.recording import Recording
from st.audio.spans import Span
from st.pipeline.config import SystemConfig
from st.pipeline.system import System

ProgressCallback = Callable[[float], None]  # receives the seconds of audio processed since its last call
type Task[A, B] = Callable[[Any, A, ProgressCallback], B]  # an unbound method of a worker


@dataclass(frozen=True)
class WorkerContext:
    """The resources that an executor gives to each worker."""

    system: System
    config: SystemConfig  # as the user gave it; `system.config` may name this node's copies of the models
    open_recording: Callable[[Span], Recording]  # opens a whole recording on the command's machine
    is_remote: bool


class Worker[D](Protocol):
    @property
    def max_concurrency(self) -> int:
        """The number of concurrent tasks that saturates the worker."""

    @property
    def description(self) -> D:
        """What the worker's results depend on. It must be equal for all workers of an executor."""


type WorkerFactory[D] = Callable[[WorkerContext], Worker[D]]


@dataclass(frozen=True)
class TaskFailure:
    """The result of a task that crashed its remote worker, or raised an unexpected exception there."""

    reason: str


class Executor[D](Protocol):
    @property
    def description(self) -> D:
        """The `description` of its workers."""

    @property
    def size(self) -> int:
        """The number of workers."""

    def map[A, B](
        self, task: Task[A, B], items: Iterable[A], on_progress: ProgressCallback, exclusive: bool = False
    ) -> Iterator[tuple[A, B | TaskFailure]]:
        """Run `task` on each of `items`, and yield each item with its result in order of completion.

        `items` is consumed only as workers have capacity. If `exclusive`, a worker runs one task at a time.
        """
