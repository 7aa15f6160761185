"""The work of `st translate`: dispatches the recordings to workers, and writes their results."""

import errno
import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import chain, starmap
from pathlib import Path
from typing import Any

from st.audio.recording import Recording
from st.audio.tracks import parse_track_selector
from st.batch.config_files import list_system_inputs
from st.batch.destinations import Destinations, create_speech_destinations
from st.batch.executors.base import Executor, TaskFailure
from st.batch.executors.connection import open_executor
from st.batch.file_worker import FileResult, FileTask, FileWorker, FileWorkerConfig, FileWorkerDescription
from st.batch.input_files import InputFile, InputFiles
from st.batch.resume_index import ResumeIndex
from st.batch.translation_config import TranslationConfig
from st.batch.vocoder import load_vocoder
from st.errors import AudioError, ConfigError, Setting, StError
from st.languages import parse_source_language, parse_target_languages
from st.pipeline.config import read_config
from st.pipeline.system import MAX_CONCURRENT_FILES
from st.text.transcript import Transcript
from st.tts.dubbing import write_dub
from st.tts.voice import Voice, compute_voice_fingerprint
from st.tts.voices import Voices
from st.utils.progress import create_progress_bars

_INVALID_PATH_ERRNOS = (errno.ENAMETOOLONG, errno.EINVAL, errno.EISDIR, errno.ENOTDIR, errno.EEXIST)

log = logging.getLogger(__name__)


class FileTranslation:
    """One batch of recordings. An error in a single recording goes to `on_error`, and the others go on."""

    def __init__(self, config: TranslationConfig, on_error: Callable[[StError], None]) -> None:
        """Validate as much of `config` as is possible without loading a model. Raises StError if invalid."""
        self._config, self._on_error = config, on_error
        self._inputs = InputFiles(config.files)
        self._targets = parse_target_languages(config.targets)
        self._source = parse_source_language(config.source)
        self._audio_track = parse_track_selector(config.audio_track)
        system_files = list_system_inputs([config.system], config.system_settings, config.voices)
        self._text_outputs = Destinations(
            self._inputs, self._targets, config.output, config.format, system_files
        )
        self._speech_outputs = None
        if config.speak is not None:
            self._speech_outputs = create_speech_destinations(
                self._inputs, self._targets, config.speak, self._text_outputs
            )
        self._system_config = read_config(config.system, **config.system_settings)
        self._piper_voices = Voices(config.voices)
        self._speech_targets = self._targets if self._speech_outputs else []
        if not Path(self._system_config.model or "small").is_dir():  # a local model may use a vocoder instead
            for lang in self._speech_targets:
                self._piper_voices.get(lang)
        self._is_resumable = bool(self._inputs.directories) or config.cluster is not None
        self._voices: dict[str, Voice] = {}
        self._resume_index: ResumeIndex | None = None
        self._has_failed = False

    def run(self) -> bool:
        """Translate all recordings, and return whether every one succeeded."""
        # On a cluster only workers open a recording, because it may crash the process.
        durations_s = dict.fromkeys(self._inputs.files, 0.0) if self._config.cluster else self._probe_files()
        input_files = chain(durations_s, self._scan_directories())
        if not (first_file := next(input_files, None)):
            return False
        is_count_known = not self._inputs.directories
        worker_config = FileWorkerConfig(
            targets=self._targets,
            source=self._source,
            speech_targets=self._speech_targets,
            audio_track=self._audio_track,
            max_concurrency=min(len(durations_s), MAX_CONCURRENT_FILES)
            if is_count_known
            else MAX_CONCURRENT_FILES,
            needs_provenance=self._is_resumable,
        )
        create_worker = partial(FileWorker, worker_config)
        with open_executor(self._config.cluster, self._system_config, create_worker) as executor:
            self._prepare_outputs(executor.description)
            total_s = sum(durations_s.values()) if is_count_known else 0
            self._translate_files(executor, chain([first_file], input_files), total_s)
        return not self._has_failed

    def _probe_files(self) -> dict[InputFile, float]:
        """Return the duration in seconds of each readable file, and report the others.

        A pipe can be opened only once, so it counts as readable, with a duration of 0.
        """
        durations_s = dict.fromkeys(self._inputs.files, 0.0)
        for input_file in (file for file in self._inputs.files if not file.path.is_fifo()):
            try:
                with closing(Recording(input_file.path)) as recording:
                    durations_s[input_file] = recording.duration_s
            except AudioError as error:
                self._report_error(error)
                del durations_s[input_file]
        return durations_s

    def _scan_directories(self) -> Iterator[InputFile]:
        """Yield the recordings in the input directories, and report the errors of the scan."""
        for file_or_error in self._inputs.scan_directories():
            if isinstance(file_or_error, InputFile):
                yield file_or_error
            else:
                self._report_error(file_or_error)

    def _prepare_outputs(self, worker: FileWorkerDescription) -> None:
        """Load the voices and open the resume index. Raises ConfigError if `worker` lacks requested text."""
        needs_text = self._text_outputs.format != "json" and (self._config.output or self._config.format)
        if needs_text and not worker.has_text:
            raise ConfigError(
                t"This model writes no text: drop {Setting('output')} and {Setting('format')}, "
                t"or give {Setting('format', 'json')}."
            )
        for lang in self._speech_targets:
            has_units = lang == worker.unit_target
            self._voices[lang] = (
                load_vocoder(self._system_config) if has_units else self._piper_voices.get(lang)
            )
        if self._is_resumable and self._text_outputs.directory:
            self._resume_index = ResumeIndex(self._text_outputs.directory, self._describe_settings(worker))

    def _describe_settings(self, worker: FileWorkerDescription) -> dict[str, Any]:
        """Return everything that the outputs depend on, apart from the recordings."""
        return worker.provenance | {
            "languages": (self._source, self._targets),
            "audio_track": self._audio_track,
            "format": (self._text_outputs.format, self._config.mark_doubtful),
            "voices": list(map(compute_voice_fingerprint, self._voices.values())),
        }

    def _translate_files(
        self, executor: Executor[FileWorkerDescription], input_files: Iterable[InputFile], total_s: float
    ) -> None:
        """Translate and write `input_files`. `total_s` is their duration, or 0 if that is unknown."""
        with create_progress_bars() as progress:
            bar = progress.add_task("Translating", total=total_s or None)
            tasks = starmap(FileTask, enumerate(self._skip_finished_files(input_files)))
            results = executor.map(FileWorker.translate_file, tasks, partial(progress.advance, bar))
            if self._text_outputs.is_stdout:
                results = _restore_input_order(results)
            for finished_count, (task, result) in enumerate(results, 1):
                if isinstance(result, TaskFailure):
                    result = FileResult(error=StError(f"{task.input_file.path}: {result.reason}"))
                with self._report_invalid_paths():
                    self._write_result(task.input_file, result)
                progress.update(bar, description=f"Translating, {finished_count} done")

    def _skip_finished_files(self, input_files: Iterable[InputFile]) -> Iterator[InputFile]:
        """Yield the `input_files` that have no current outputs."""
        skipped_count, index = 0, self._resume_index
        for input_file in input_files:
            label = str(input_file.path) if self._text_outputs.format == "json" else ""
            if not index or index.is_pending(input_file, label, self._list_output_paths(input_file)):
                yield input_file
            else:
                skipped_count += 1
        if skipped_count:
            log.info("Recordings that were done already: %d", skipped_count)

    def _write_result(self, input_file: InputFile, result: FileResult) -> None:
        """Write the outputs of `result`, record it in the resume index, and report its error."""
        is_complete = not result.error
        if result.track_description:
            log.info("%s %s selects another.", result.track_description, Setting("audio_track"))
        if is_complete and not result.segments:
            log.warning("No speech was found in %s.", input_file.path)
        for lang in self._targets if result.segments or is_complete else ():
            transcript = Transcript(
                lang, tuple(segment for segment in result.segments if segment.lang == lang)
            )
            displayed = transcript.marked() if self._config.mark_doubtful else transcript
            text = displayed.render(self._text_outputs.format, str(input_file.path))
            self._text_outputs.write_text(input_file, lang, text, is_complete)
            if self._speech_outputs:
                with self._speech_outputs.open_output(input_file, lang, is_complete) as wav_file:
                    write_dub(transcript, self._voices[lang], wav_file, result.duration_s)
        if self._resume_index:
            outputs = self._list_output_paths(input_file) if is_complete else []
            self._resume_index.record_outcome(input_file, outputs, result.default_revisions)
        if result.error:
            self._report_error(result.error)

    @contextmanager
    def _report_invalid_paths(self) -> Iterator[None]:
        """Report a write error that is specific to one path. Others, such as a full disk, propagate."""
        try:
            yield
        except ConfigError as error:
            if getattr(error.__cause__, "errno", None) not in _INVALID_PATH_ERRNOS:
                raise
            self._report_error(error)

    def _list_output_paths(self, input_file: InputFile) -> list[Path]:
        destinations = filter(None, (self._text_outputs, self._speech_outputs))
        return [each.get_output_path(input_file, lang) for each in destinations for lang in self._targets]

    def _report_error(self, error: StError) -> None:
        self._on_error(error)
        self._has_failed = True


def _restore_input_order[T](results: Iterable[tuple[FileTask, T]]) -> Iterator[tuple[FileTask, T]]:
    """Yield `results` by consecutive `input_index`, buffering those that finish early."""
    buffered, next_index = {}, 0
    for task, result in results:
        buffered[task.input_index] = task, result
        while next_index in buffered:
            yield buffered.pop(next_index)
            next_index += 1
