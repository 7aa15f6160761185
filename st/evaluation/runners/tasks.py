"""Runs the tasks of a group of runs, caching each result as it arrives so that they can be resumed."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import batched
from pathlib import Path
from uuid import uuid4

from rich.markup import escape

from st.batch.executors.base import Executor, ProgressCallback, Task, TaskFailure
from st.errors import DataError, Setting
from st.evaluation.data.recordings import read_input_audio
from st.evaluation.data.run import Run
from st.evaluation.data.test_set import TestSet
from st.evaluation.runners.worker import EvaluationTask, EvaluationWorker, SystemInfo, TaskResult
from st.utils.progress import create_progress_bars
from st.utils.stage_cache import StageCache, compute_key

_MAX_LIVE_BATCH_SIZE, _MAX_TEXT_BATCH_SIZE = 128, 2048
_MAX_BATCH_AUDIO_S = 3600  # bounds the work that is lost if a batch is interrupted


class _RunProgress:
    """The task results of `run` so far. `keys` has the stage cache key of each input."""

    def __init__(self, run: Run, keys: Sequence[str], output_directory: Path) -> None:
        self.cache = StageCache(run.get_directory(output_directory) / "unfinished", TaskResult)
        self.results = {index: result for index, key in enumerate(keys) if (result := self.cache.get(key))}
        self._keys = keys

    def add_result(self, input_index: int, result: TaskResult) -> None:
        self.cache.put(self._keys[input_index], result)
        self.results[input_index] = result


class TaskGroup:
    """The tasks of `runs`, which differ only in their live settings and so can share batches."""

    def __init__(
        self, runs: Sequence[Run], test_set: TestSet, system: SystemInfo, output_directory: Path
    ) -> None:
        self._test_set, self._first_run = test_set, runs[0]
        self._inputs = test_set.group_by_input(self._first_run.whole_talks)
        self._progress = {
            run.live: _RunProgress(run, self._compute_keys(run, system), output_directory) for run in runs
        }

    @property
    def finished_count(self) -> int:
        return sum(len(progress.results) for progress in self._progress.values())

    def run_tasks(self, executor: Executor[SystemInfo]) -> list[list[TaskResult]]:
        """Run the pending tasks, and return the results of each run in input order.

        Raises `DataError` if a task crashes its worker, after the other tasks have finished.
        """
        with create_progress_bars() as bars:
            bar = bars.add_task(escape(self._first_run.system), total=self._sum_pending_audio_s() or None)
            on_progress, batch_size = partial(bars.advance, bar), self._choose_batch_size(executor)
            failures = self._run_pending_tasks(executor, batch_size, on_progress)
            if failures and batch_size > 1:  # a whole batch fails together, so isolate the cause
                failures = self._run_pending_tasks(executor, 1, on_progress)
        if failures:
            rows = [self._test_set.rows[self._inputs[index][0]] for index in sorted(failures)[:10]]
            raise DataError(
                t"Row {', '.join(row.id for row in rows)}: {failures[min(failures)].reason} "
                t"With {Setting('output')}, all other work is kept."
            )
        indices = range(len(self._inputs))
        return [[progress.results[index] for index in indices] for progress in self._progress.values()]

    def clear_cache(self, run: Run) -> None:
        """Remove the cached task results of `run`, once its run.json holds them."""
        self._progress[run.live].cache.clear()

    def _compute_keys(self, run: Run, system: SystemInfo) -> list[str]:
        """Return the cache key of each input of `run`.

        A key covers its own input and not the whole test set, so editing a row invalidates only that row.
        The keys of a system that is not cacheable are random, so they never match.
        """
        test_set = self._test_set
        provenance = run.provenance | {"data_sha256": None if system.is_cacheable else uuid4().hex}
        outputs = test_set.output_lang, system.has_transcript, system.has_speech_output
        run_key = compute_key((provenance, test_set.source, outputs, run.whole_talks))
        return [compute_key((run_key, self._get_input_content(indices[0]))) for indices in self._inputs]

    def _get_input_content(self, sentence_index: int) -> object:
        """Return the text, or the key of the audio, of the input that contains a sentence."""
        if self._first_run.has_text_input:
            return self._test_set.transcripts[sentence_index]
        span = self._test_set.spans[sentence_index]
        return self._test_set.get_audio_key(span.whole_recording if self._first_run.whole_talks else span)

    def _sum_pending_audio_s(self) -> float:
        """Return the duration of the sentences of all pending tasks, as far as it is known."""
        if self._first_run.has_text_input:
            return 0
        return sum(
            self._test_set.spans[sentence_index].duration_s or 0
            for progress in self._progress.values()
            for input_index, sentence_indices in enumerate(self._inputs)
            if input_index not in progress.results
            for sentence_index in sentence_indices
        )

    def _choose_batch_size(self, executor: Executor[SystemInfo]) -> int:
        """Return the largest batch size within the limits that leaves a batch for every worker."""
        run = self._first_run
        limit = _MAX_TEXT_BATCH_SIZE if run.has_text_input else _MAX_LIVE_BATCH_SIZE if run.live else 1
        pending_count = len(self._progress) * len(self._inputs) - self.finished_count
        if pending_s := self._sum_pending_audio_s():
            limit = min(limit, round(_MAX_BATCH_AUDIO_S * pending_count / pending_s))
        return max(1, min(limit, math.ceil(pending_count / executor.size)))

    def _run_pending_tasks(
        self, executor: Executor[SystemInfo], batch_size: int, on_progress: ProgressCallback
    ) -> dict[int, TaskFailure]:
        """Run the pending tasks in batches of `batch_size`, and return the failures by input index.

        A worker runs several offline tasks at once, and its engine batches them. A live or text batch has
        the worker to itself.
        """
        run, failures = self._first_run, dict[int, TaskFailure]()
        method: Task[Sequence[EvaluationTask], list[TaskResult]] = EvaluationWorker.translate_audio
        if run.live:
            method = EvaluationWorker.simulate_live
        elif run.has_text_input:
            method = EvaluationWorker.translate_text
        batches = map(list, batched(self._generate_pending_tasks(), batch_size, strict=False))
        is_exclusive = bool(run.live or run.has_text_input)
        for batch, results in executor.map(method, batches, on_progress, exclusive=is_exclusive):
            if isinstance(results, TaskFailure):
                failures |= {task.input_index: results for task in batch}
                continue
            for task, result in zip(batch, results, strict=True):
                self._progress[task.live].add_result(task.input_index, result)
        return failures

    def _generate_pending_tasks(self) -> Iterator[EvaluationTask]:
        """Yield the tasks that have no result yet. The audio of an input is read once for all runs."""
        pending_indices = {
            index
            for index in range(len(self._inputs))
            if any(index not in progress.results for progress in self._progress.values())
        }
        if self._first_run.has_text_input:
            for index in sorted(pending_indices):
                yield EvaluationTask(index, text=self._test_set.transcripts[index])
            return
        for index, audio in read_input_audio(self._test_set, self._first_run.whole_talks, pending_indices):
            yield from [
                EvaluationTask(index, audio, live)
                for live, progress in self._progress.items()
                if index not in progress.results
            ]
