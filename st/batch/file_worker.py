"""The part of `st translate` that needs the models, and so may run on another machine."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from st.audio.recording import Recording
from st.audio.spans import Span
from st.batch.executors.base import ProgressCallback, WorkerContext
from st.batch.input_files import InputFile
from st.batch.model_settings import find_configured_checkpoints
from st.batch.provenance import build_provenance
from st.errors import AudioError, StError
from st.events import Segment


@dataclass(frozen=True, kw_only=True)
class FileWorkerConfig:
    targets: Sequence[str]
    source: str | None
    speech_targets: Sequence[str]
    audio_track: int | str | None
    max_concurrency: int
    needs_provenance: bool  # it is optional because hashing a local model takes time


@dataclass(frozen=True)
class FileWorkerDescription:
    has_text: bool  # false for a model that outputs only speech units
    unit_target: str | None  # the target language that the model outputs as speech units
    provenance: dict[str, Any]


class FileTask(NamedTuple):
    input_index: int  # orders the results on standard output
    input_file: InputFile


@dataclass
class FileResult:
    """After an `error`, `segments` holds those that were finished before it."""

    segments: list[Segment] = field(default_factory=list)
    duration_s: float = 0
    error: StError | None = None
    track_description: str = ""  # set if the recording has several audio tracks
    default_revisions: dict[str, str] = field(default_factory=dict)  # of the default models used


class FileWorker:
    def __init__(self, config: FileWorkerConfig, context: WorkerContext) -> None:
        """Load the models. An unsupported language pair raises here, once, and not for each file."""
        self._config, self._context, self.max_concurrency = config, context, config.max_concurrency
        system = context.system.load_speech_models()
        open_job = system.open_session(config.targets, config.source, live=False, speak=config.speech_targets)
        self._router = router = system.submit(open_job).result().router
        if router.unit_target:
            _ = router.vocoder  # raises if it is missing or does not match the model
        has_text = any(map(router.has_text, config.targets))
        provenance = self._build_provenance() if config.needs_provenance else {}
        self.description = FileWorkerDescription(has_text, router.unit_target, provenance)

    def translate_file(self, task: FileTask, on_progress: ProgressCallback) -> FileResult:
        """Translate the recording of `task`. An error is part of the result, so other files continue."""
        path, config, result = task.input_file.path, self._config, FileResult()

        def record_progress(processed_s: float) -> None:
            result.duration_s += processed_s
            on_progress(processed_s)

        recording = None
        try:
            with self._open_recording(path) as recording:
                for segment in self._context.system.segments(
                    recording,
                    config.targets,
                    config.source,
                    audio_track=config.audio_track,
                    speak=config.speech_targets,
                    concurrent_file_count=self.max_concurrency,
                    on_progress=record_progress,
                ):
                    result.segments.append(segment)  # one by one, so that an error keeps those before it
        except StError as error:
            result.error = error if isinstance(error, AudioError) else StError(t"{path}: {error}")
        except Exception as error:  # such as running out of memory, which the next file may not
            result.error = StError(f"{path} failed at {result.duration_s:.0f} s ({error!r}): try it alone.")
        else:
            if config.needs_provenance:
                result.default_revisions = self._find_default_revisions(result.segments)
        result.track_description = recording.describe_track() if recording else ""
        return result

    @contextmanager
    def _open_recording(self, path: Path) -> Iterator[Recording]:
        """Open `path`. A pipe is copied first, as selecting a track and finding damage require seeking."""
        if self._context.is_remote:
            yield self._context.open_recording(Span(str(path)))
            return
        if not path.is_fifo():
            yield Recording(path)
            return
        with tempfile.TemporaryFile() as copy:
            try:
                with path.open("rb") as pipe:
                    shutil.copyfileobj(pipe, copy)
                copy.flush()
            except OSError as error:
                raise AudioError(
                    f"Cannot copy the pipe {path} to {tempfile.gettempdir()} ({error.strerror}): "
                    "give a file, or set TMPDIR to a directory with free space."
                ) from error
            yield Recording(path, copy)

    def _build_provenance(self) -> dict[str, Any]:
        checkpoints = find_configured_checkpoints(self._context.system.config)
        return build_provenance(self._context, list(checkpoints.values()), stage_package="st.batch")

    def _find_default_revisions(self, segments: Sequence[Segment]) -> dict[str, str]:
        """Return the revisions by name. Which defaults are used depends on the languages of `segments`."""
        system, revisions = self._context.system, dict[str, str]()
        configured_names = {system.config.model, system.config.restorer, *system.config.mt_names.values()}
        for pair in {(segment.source, segment.lang) for segment in segments}:
            route = system.submit(self._router.resolve_route(*pair)).result()
            for checkpoint in (
                () if isinstance(route, StError) else route.speech_checkpoints + route.text_checkpoints
            ):
                if checkpoint.name not in configured_names:
                    revisions[checkpoint.name] = checkpoint.revision
        return revisions
