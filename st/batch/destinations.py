"""Determines and validates the path of each output of `st translate`, before any work is done."""

import errno
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from st.batch.input_files import RECORDING_EXTENSIONS, InputFile, InputFiles, get_extension
from st.batch.translation_config import OUTPUT_FORMATS
from st.errors import ConfigError, Setting
from st.utils.atomic_write import (
    OUTPUT_SETTING,
    SPEAK_SETTING,
    convert_write_errors,
    find_descriptor,
    is_stream,
    print_result,
)
from st.utils.output_files import ProtectedInputs, check_speech_output, open_output_file, remove_output

_UNSUPPORTED_SUBTITLE_FORMATS = ("ass", "ssa", "sub", "sbv", "stl", "scc", "ttml", "dfxp", "lrc")


class Destinations:
    """Where the outputs of one `format` go: to a `directory`, to one `file`, or else to standard output."""

    def __init__(
        self,
        inputs: InputFiles,
        targets: Sequence[str],
        output: str | None,
        output_format: str | None,
        protected_files: Iterable[Path],
    ) -> None:
        """Raise ConfigError unless `output` can take the results for all `inputs` and `targets`.

        No output may overwrite a recording or one of `protected_files`.
        """
        path = Path(output) if output and not _is_stdout(output) else None
        extension = get_extension(path) if path and not path.is_dir() else ""
        self.format = output_format or (extension if extension in OUTPUT_FORMATS else "txt")
        self.protected_files = list(protected_files)
        self._protected_inputs = ProtectedInputs(
            chain((file.path for file in inputs.files), self.protected_files)
        )
        self._input_directories = [directory.resolve() for directory in inputs.directories]
        self._setting = SPEAK_SETTING if self.format == "wav" else OUTPUT_SETTING
        self._has_multiple_outputs = inputs.has_multiple_files or len(targets) > 1
        if extension in _UNSUPPORTED_SUBTITLE_FORMATS and not output_format:
            raise ConfigError(f"There is no {extension} format: name the output .srt, .vtt, .txt or .json.")
        self._check_output_kind(path, extension)
        is_directory = path and (
            self._has_multiple_outputs or path.is_dir() or str(output).endswith(("/", os.sep))
        )
        self.directory = path if is_directory else None
        self.file = None if is_directory else path
        if path:
            self._check_output_paths(inputs, targets)

    @property
    def is_stdout(self) -> bool:
        return not (self.directory or self.file)

    def get_output_path(self, input_file: InputFile, lang: str) -> Path:
        return self.file or Path(self.directory or "", f"{input_file.output_stem}.{lang}.{self.format}")

    def write_text(self, input_file: InputFile, lang: str, text: str, is_complete: bool) -> None:
        """Print `text`, or write it as `open_output` describes."""
        if self.is_stdout:
            has_heading = self._has_multiple_outputs and self.format == "txt"
            print_result(f"==> {input_file.path} ({lang}) <==\n{text}" if has_heading else text)
            return
        with self.open_output(input_file, lang, is_complete) as file:
            file.write(text.encode(errors="backslashreplace"))

    @contextmanager
    def open_output(self, input_file: InputFile, lang: str, is_complete: bool) -> Iterator[BinaryIO]:
        """Open the output of `input_file` in `lang` for an atomic write.

        An incomplete result is named NAME.partial.EXT if it would replace a file, and always if an input is
        a directory. There, a later complete result removes it.
        """
        path = self.get_output_path(input_file, lang)
        partial_path = path.with_suffix(f".partial{path.suffix}")
        with convert_write_errors(path, self._setting):
            is_marked_partial = not is_complete and (
                self._input_directories or (path.exists() and not is_stream(path))
            )
            destination = partial_path if is_marked_partial else path
            self._check_not_input(destination)  # the files in a directory are not known in advance
            path.parent.mkdir(parents=True, exist_ok=True)
            with open_output_file(destination) as file:
                yield file
            if is_complete and self._input_directories:
                with suppress(OSError, ConfigError):  # that name is too long, or is an input's
                    self._check_not_input(partial_path)
                    remove_output(partial_path)

    def _check_output_kind(self, path: Path | None, extension: str) -> None:
        """Raise ConfigError if `path` is a recording's name, or cannot hold the number of outputs."""
        if extension in RECORDING_EXTENSIONS and self.format != "wav":  # as after a shell expands *.wav
            raise ConfigError(
                t"{path} is a recording's name: name the text .txt or .srt, or give {SPEAK_SETTING}."
            )
        if self._has_multiple_outputs and not path and self.format in ("srt", "vtt"):
            raise ConfigError(
                t"Each subtitle file holds one recording in one language: add {Setting('output', 'DIR')}."
            )
        if self._has_multiple_outputs and extension in OUTPUT_FORMATS:
            raise ConfigError(t"{path} can hold only one result: give {OUTPUT_SETTING} a directory.")

    def _check_output_paths(self, inputs: InputFiles, targets: Sequence[str]) -> None:
        """Raise ConfigError if an output that is known in advance is an input, or is not writable."""
        for path in (self.get_output_path(file, lang) for file in inputs.files for lang in targets):
            self._check_not_input(path)
            self._check_writable(path, path.parent)
        if self.directory and inputs.directories:
            self._check_writable(self.directory, self.directory)

    def _check_not_input(self, path: Path) -> None:
        self._protected_inputs.check_output(path, self._setting)
        target = path.resolve()
        is_recording = get_extension(target) in RECORDING_EXTENSIONS
        if is_recording and path.is_symlink() and any(map(target.is_relative_to, self._input_directories)):
            raise ConfigError(
                t"{path} is a symlink to the input {target}: give {self._setting} another path."
            )

    def _check_writable(self, path: Path, directory: Path) -> None:
        """Create `directory`, and raise ConfigError unless `path` can be created or replaced."""
        with convert_write_errors(path, self._setting):
            directory.mkdir(parents=True, exist_ok=True)
            required_paths = [path] if path.exists() else [directory]
            if not is_stream(path) and path.exists():
                required_paths.append(path.resolve().parent)  # the temporary file is renamed there
            if not all(os.access(required_path, os.W_OK) for required_path in required_paths):
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))


def create_speech_destinations(
    inputs: InputFiles, targets: Sequence[str], speak: str, text_destinations: Destinations
) -> Destinations:
    """Return the WAV destinations at `speak`. Raises ConfigError if they conflict with an input or a text."""
    path = Path(speak)
    if not speak or _is_stdout(speak) or not (path.is_dir() or path.suffix.lower() in (".wav", "")):
        raise ConfigError(
            t"Speech is written as WAV: give {SPEAK_SETTING} a .wav file or a directory, not {speak!r}."
        )
    if path.suffix and not path.is_dir() and (inputs.has_multiple_files or len(targets) > 1):
        raise ConfigError(t"{path} can hold only one result: give {SPEAK_SETTING} a directory.")
    for directory in inputs.directories:
        speech_path, input_path = path.resolve(), directory.resolve()
        if speech_path.is_relative_to(input_path) or input_path.is_relative_to(speech_path):
            raise ConfigError(
                t"Speech could be taken for recordings: "
                t"give {SPEAK_SETTING} a directory apart from {directory}."
            )
    destinations = Destinations(inputs, targets, speak, "wav", text_destinations.protected_files)
    text_file = text_destinations.file
    if (
        text_file
        and text_file.resolve() == destinations.get_output_path(inputs.files[0], targets[0]).resolve()
    ):
        raise ConfigError(t"{SPEAK_SETTING} and {OUTPUT_SETTING} name the same file: change one.")
    if destinations.file:
        check_speech_output(destinations.file)
    return destinations


def _is_stdout(output: str) -> bool:
    return output == "-" or find_descriptor(Path(output)) == 1
