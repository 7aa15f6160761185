"""Runs systems on a test set in each requested mode, reusing the runs that are already finished."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path

from rich.console import Console

from st.batch.executors.base import Executor
from st.batch.executors.connection import open_executor
from st.errors import ConfigError
from st.evaluation.data.recordings import check_recordings
from st.evaluation.data.run import LiveSettings, Run
from st.evaluation.data.test_set import TestSet
from st.evaluation.runners.provenance import add_live_provenance
from st.evaluation.runners.speech import RunSynthesizer, TextToSpeech
from st.evaluation.runners.tasks import TaskGroup
from st.evaluation.runners.worker import EvaluationWorker, SystemInfo, TaskResult, TestSetInfo
from st.pipeline.config import SystemConfig
from st.utils.output_files import ProtectedInputs
from st.utils.workers import open_process_pool

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class EvaluationSpec:
    """One system, and the modes to run it in."""

    name: str | None  # None names it after the kind of system that the language pair selects
    config: SystemConfig
    has_offline_run: bool
    live_settings: Sequence[LiveSettings]  # one live run for each
    has_oracle_run: bool  # if it is a cascade, also run its translator on the reference transcripts
    whole_talks: bool
    tts: TextToSpeech | None  # if its text is to be synthesized
    cluster: str | None
    input_files: Sequence[Path] = ()  # the files that its runs must not overwrite


def run_systems(specs: Sequence[EvaluationSpec], test_set: TestSet, output_directory: Path) -> list[Run]:
    """Return the runs of all `specs`. Each system gets its own process, so that its memory is measurable."""
    if specs:
        check_recordings(test_set)
        _ = test_set.digest  # caches it, so that the processes do not hash the recordings again
    runs = []
    try:
        if later_specs := specs[1:]:
            with open_process_pool(1) as process:
                process.submit(_check_systems, later_specs, test_set, output_directory).result()
        for spec in specs:
            with open_process_pool(1) as process:
                runs += process.submit(_run_system, spec, test_set, output_directory).result()
    finally:
        Console(stderr=True).show_cursor()  # the progress bar of a killed process leaves it hidden
    return runs


def _check_systems(specs: Sequence[EvaluationSpec], test_set: TestSet, output_directory: Path) -> None:
    """Load each system and plan its runs, so that an error is reported before the first system runs."""
    for spec in specs:
        with _open_system_executor(spec, test_set) as executor:
            _SystemRunner(spec, test_set, executor, output_directory)


def _run_system(spec: EvaluationSpec, test_set: TestSet, output_directory: Path) -> list[Run]:
    with _open_system_executor(spec, test_set) as executor:
        return _SystemRunner(spec, test_set, executor, output_directory).execute_runs()


@contextmanager
def _open_system_executor(spec: EvaluationSpec, test_set: TestSet) -> Iterator[Executor[SystemInfo]]:
    """Yield an executor whose workers have loaded the system of `spec`."""
    config = spec.config
    can_translate_text = config.system in ("auto", "cascade") and test_set.source != test_set.target
    if not test_set.has_audio and (spec.live_settings or not can_translate_text):
        raise ConfigError("These rows have no audio, so only a cascade's translator can be run, offline.")
    if config.system == "direct":
        config = config.model_copy(update={"mt": None, "mt_model": None})
    info = TestSetInfo(
        source=test_set.source,
        target=test_set.output_lang,
        has_audio=test_set.has_audio,
        has_transcripts=all(test_set.transcripts),
        talk_count=len(test_set.talks) if spec.whole_talks else 0,
        uses_tts=bool(spec.tts),
    )
    with open_executor(spec.cluster, config, partial(EvaluationWorker, info)) as executor:
        yield executor


class _SystemRunner:
    """Plans and executes the runs of one loaded system. Raises `ConfigError` if they overwrite an input."""

    def __init__(
        self, spec: EvaluationSpec, test_set: TestSet, executor: Executor[SystemInfo], output_directory: Path
    ) -> None:
        self._spec, self._test_set, self._executor = spec, test_set, executor
        self._output_directory, self._system = output_directory, executor.description
        tts = None if self._system.has_units else spec.tts
        self._synthesizer = RunSynthesizer(spec.config, tts) if self._system.has_speech_output else None
        self._groups = self._plan_groups()
        inputs = ProtectedInputs(spec.input_files)
        for run in chain.from_iterable(self._groups):
            inputs.check_outputs(run.list_existing_outputs(output_directory))

    def execute_runs(self) -> list[Run]:
        return [run for group in self._groups for run in self._execute_group(group)]

    def _plan_groups(self) -> list[list[Run]]:
        """Return the runs to execute, grouped so that those in a group differ only in their live settings."""
        if not self._test_set.has_audio:
            return [[self._create_run(has_text_input=True)]]
        groups = []
        if self._spec.has_offline_run:
            groups.append([self._create_run()])
        if self._spec.has_oracle_run and self._system.has_transcript:
            groups.append([self._create_run(has_text_input=True)])
        groups.append(list(map(self._create_run, self._spec.live_settings)))
        return groups

    def _create_run(self, live: LiveSettings | None = None, has_text_input: bool = False) -> Run:
        """Return a run that has its provenance, but no outputs yet."""
        models = self._system.text_input_models if has_text_input else self._system.speech_input_models
        provenance = models.provenance | {"data_sha256": self._test_set.digest}
        if live:
            provenance = add_live_provenance(provenance, live)
        if self._synthesizer and not has_text_input:
            provenance |= self._synthesizer.provenance
        return Run(
            system=self._spec.name or self._system.kind,
            live=live,
            has_text_input=has_text_input,
            is_oracle=has_text_input and self._test_set.has_audio,
            whole_talks=self._spec.whole_talks and not has_text_input,
            provenance=provenance,
            is_speech_only=not self._system.has_text,
            cost=models.cost,
        )

    def _execute_group(self, runs: Sequence[Run]) -> list[Run]:
        """Return `runs` with their outputs, from run.json where that is current, or else from the workers."""
        directory, reusable_runs = self._output_directory, runs if self._system.is_cacheable else ()
        finished = {run.name: saved for run in reusable_runs if (saved := run.read_finished_run(directory))}
        if pending := [run for run in runs if run.name not in finished]:
            tasks = TaskGroup(pending, self._test_set, self._system, directory)
            first = pending[0]
            title = first.name if len(pending) == 1 else f"{first.system}, {len(pending)} live settings"
            resume_note = f" (inputs done already: {tasks.finished_count})" if tasks.finished_count else ""
            log.info("Running %s%s", title, resume_note)
            for run, results in zip(pending, tasks.run_tasks(self._executor), strict=True):
                finished[run.name] = self._complete_run(run, results)
                finished[run.name].write_record(directory)
                tasks.clear_cache(run)
        return [finished[run.name] for run in runs]

    def _complete_run(self, run: Run, results: Sequence[TaskResult]) -> Run:
        """Return `run` with the outputs of `results`, its speech, its real-time factor and its memory."""
        run = replace(run, outputs=[result.output for result in results])
        if run.has_text_input:
            return run
        busy_s = sum(result.busy_s for result in results)
        if self._synthesizer:
            run, synthesis_s = self._synthesizer.synthesize_run(run, results, self._output_directory)
            busy_s += synthesis_s
        cost = {"rtf": 1000 * busy_s / sum(output.duration_ms or 0 for output in run.outputs)}
        if self._system.is_cacheable:  # otherwise a model may be remote, and its memory unknown
            cost["memory_mb"] = max(result.peak_memory_bytes for result in results) / 1e6
        return replace(run, cost=run.cost | cost)
