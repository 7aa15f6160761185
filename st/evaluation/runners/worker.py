"""The part of an evaluation that needs a system's models, and so may run on another machine."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import psutil

from st.audio.samples import AudioSource, Clip
from st.audio.spans import Span
from st.batch.executors.base import ProgressCallback, WorkerContext
from st.errors import StError
from st.evaluation.data.run import LiveSettings
from st.evaluation.metrics.output import SystemOutput
from st.evaluation.runners.busy_timer import BusyTimer
from st.evaluation.runners.offline import compute_offline_concurrency, translate_offline
from st.evaluation.runners.provenance import build_run_provenance, compute_model_cost
from st.evaluation.runners.simulation import SimulatedStream, TimedEvent, simulate_streams
from st.events import Segment
from st.models.checkpoint import Checkpoint
from st.pipeline.router import Route

_WARM_UP_S = 10


@dataclass(frozen=True)
class TestSetInfo:
    """What a worker needs to know about the test set and the requested outputs."""

    __test__ = False  # stops pytest from collecting the class

    source: str
    target: str
    has_audio: bool
    has_transcripts: bool
    talk_count: int  # 0 if the inputs are sentences
    uses_tts: bool  # a system that produces speech units speaks regardless


class ModelInfo(NamedTuple):
    """The provenance and the cost of the models that a run uses."""

    provenance: dict[str, Any]
    cost: dict[str, float]


@dataclass(frozen=True)
class SystemInfo:
    """The properties of a loaded system, for the language pair of the test set."""

    kind: str  # cascade, direct or transcript
    has_text: bool
    has_units: bool
    has_transcript: bool  # whether a cascade's intermediate transcript can be scored
    has_speech_output: bool
    is_cacheable: bool  # false if a model may change while its name stays the same, as a remote one can
    speech_input_models: ModelInfo
    text_input_models: ModelInfo


class EvaluationTask(NamedTuple):
    """One input in one mode. It has either `audio` or `text`."""

    input_index: int
    audio: Span | Clip | None = None  # a span is always a whole recording
    live: LiveSettings | None = None
    text: str = ""


@dataclass(frozen=True)
class TaskResult:
    output: SystemOutput
    busy_s: float = 0  # the task's share of the worker's busy time
    peak_memory_bytes: int = 0
    segments: Sequence[Segment] = ()  # to synthesize, in an offline run
    timed_events: list[TimedEvent] = field(default_factory=list)  # to synthesize, in a live run


class EvaluationWorker:
    """Runs batches of tasks on the system in `context`. Each public method handles one mode."""

    def __init__(self, test_set: TestSetInfo, context: WorkerContext) -> None:
        self._test_set, self._context, self._system = test_set, context, context.system
        system, source, target = context.system, test_set.source, test_set.target
        has_speech_output = test_set.has_audio and (
            test_set.uses_tts or bool(system.create_router(speak=target).unit_target)
        )
        self._speech_lang = target if has_speech_output else None
        self._router = router = system.create_router(speak=self._speech_lang)
        route = self._resolve_route()
        is_transcribed = route.recognized_lang == source
        is_cascade = route.translator is not None and is_transcribed
        has_transcript = is_cascade and not router.selector and test_set.has_transcripts
        self._langs = [target, source] if has_transcript else [target]
        recognizer_checkpoints = route.speech_checkpoints if test_set.has_audio else []
        text_checkpoints = route.text_checkpoints
        vocoder_checkpoints = [router.vocoder.checkpoint] if route.has_units else []
        is_recognizer_cacheable = not test_set.has_audio or system.recognizer.is_cacheable
        self.description = SystemInfo(
            kind="cascade" if route.translator else "transcript" if is_transcribed else "direct",
            has_text=route.has_text,
            has_units=route.has_units,
            has_transcript=has_transcript,
            has_speech_output=has_speech_output,
            is_cacheable=system.translators.is_cacheable and is_recognizer_cacheable,
            speech_input_models=self._describe_models(
                [*recognizer_checkpoints, *text_checkpoints, *vocoder_checkpoints]
            ),
            text_input_models=self._describe_models(text_checkpoints),
        )
        self.max_concurrency = (
            compute_offline_concurrency(system, test_set.talk_count) if test_set.has_audio else 1
        )
        self._timer, self._warm_up_lock, self._is_warm = BusyTimer(), threading.Lock(), False

    def translate_text(self, tasks: Sequence[EvaluationTask], _: ProgressCallback) -> list[TaskResult]:
        """Translate the text of `tasks` with the cascade's translator."""
        sources = [task.text for task in tasks]
        texts = self._system.translate_text(sources, self._test_set.target, self._test_set.source)
        return [TaskResult(SystemOutput(text)) for text in texts]

    def translate_audio(
        self, tasks: Sequence[EvaluationTask], on_progress: ProgressCallback
    ) -> list[TaskResult]:
        """Translate the audio of a single task offline. Several threads call this concurrently."""
        (task,), memory = tasks, _MemoryMonitor(on_progress)
        self._warm_up_models(task)
        with self._timer.measure_interval() as interval:
            output, segments = translate_offline(
                self._system,
                self._open_audio(task),
                self._langs,
                self._test_set.source,
                self._test_set.talk_count,
                memory.record_progress,
                self._speech_lang,
            )
        return [TaskResult(output, interval.seconds, memory.peak_bytes, segments)]

    def simulate_live(
        self, tasks: Sequence[EvaluationTask], on_progress: ProgressCallback
    ) -> list[TaskResult]:
        """Translate the audio of `tasks` as live streams on the simulated clock."""
        system, memory, streams = self._system, _MemoryMonitor(on_progress), list[SimulatedStream]()
        self._warm_up_models(tasks[0])

        def open_streams() -> Iterator[SimulatedStream]:
            for task in tasks:
                assert task.live
                job = system.open_session(
                    self._langs, self._test_set.source, speak=self._speech_lang, **task.live._asdict()
                )
                streams.append(SimulatedStream(system.submit(job).result(), self._open_audio(task)))
                yield streams[-1]

        time_model = simulate_streams(system, open_streams(), memory.record_progress)
        return [
            TaskResult(
                stream.build_output(time_model),
                sum(time_model.estimate_duration_s(update.workload) for update in stream.updates),
                memory.peak_bytes,
                timed_events=list(stream.generate_timed_events(time_model)) if self._speech_lang else [],
            )
            for stream in streams
        ]

    def _resolve_route(self) -> Route:
        """Load the models for the language pair. Raises `StError` if the system does not support it."""
        system, source, target = self._system, self._test_set.source, self._test_set.target
        if not self._test_set.has_audio:
            return Route(source, system.submit(self._router.load_translator(source, target)).result())
        route = system.load_speech_models().submit(self._router.resolve_route(source, target)).result()
        if isinstance(route, StError):
            raise route
        return route

    def _describe_models(self, checkpoints: Sequence[Checkpoint]) -> ModelInfo:
        """Return the provenance and the cost of `checkpoints`. An external model's cost is unknown."""
        provenance = build_run_provenance(self._context, checkpoints)
        is_cost_known = checkpoints and not self._context.system.translators.is_asynchronous
        return ModelInfo(provenance, compute_model_cost(checkpoints) if is_cost_known else {})

    def _open_audio(self, task: EvaluationTask) -> AudioSource:
        assert task.audio
        return self._context.open_recording(task.audio) if isinstance(task.audio, Span) else task.audio

    def _warm_up_models(self, task: EvaluationTask) -> None:
        """On the first call, translate the start of `task`, so that lazy loading is not timed."""
        with self._warm_up_lock:
            if not self._is_warm:
                clip = Clip(next(self._open_audio(task).blocks(_WARM_UP_S)))
                list(self._system.segments(clip, self._langs, self._test_set.source, speak=self._speech_lang))
                self._is_warm = True


class _MemoryMonitor:
    """Forwards progress to `on_progress`, and samples the resident memory of this process each time."""

    def __init__(self, on_progress: ProgressCallback) -> None:
        self._on_progress, self._process, self.peak_bytes = on_progress, psutil.Process(), 0

    def record_progress(self, seconds: float) -> None:
        self._on_progress(seconds)
        self.peak_bytes = max(self.peak_bytes, self._process.memory_info().rss)
