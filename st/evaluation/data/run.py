"""A run: the outputs of one system on a test set in one mode, with their provenance."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import regex
from pydantic import Field

from st.evaluation.metrics.output import SystemOutput
from st.pipeline.config import LATENCIES
from st.utils.atomic_write import convert_write_errors
from st.utils.output_files import install_output, remove_output
from st.utils.registry import is_reference
from st.utils.stage_cache import ExpectedFile, RecordFile, compute_key

_MAX_SLUG_LENGTH = 80


class LiveSettings(NamedTuple):
    """The simultaneous policy of a live run, and its latency in seconds."""

    policy: str
    latency: float

    def __str__(self) -> str:
        preset_names = (name for name, seconds in LATENCIES.items() if seconds == self.latency)
        return f"{self.policy} {next(preset_names, f'{self.latency:g} s')}"


@dataclass(frozen=True, kw_only=True)
class Run:
    """The content of run.json, whose keys are the field names or their aliases."""

    version: Literal[1] = 1
    system: str
    live: LiveSettings | None = None
    # Only a cascade's translator ran, on the reference transcripts.
    has_text_input: Annotated[bool, Field(alias="is_of_text")] = False
    # Such a run that accompanies the same cascade's run on speech, and is not ranked among the systems.
    is_oracle: Annotated[bool, Field(alias="from_transcript")] = False
    whole_talks: bool = False
    # The system produces only speech, so an ASR transcript of that speech serves as its text.
    is_speech_only: Annotated[bool, Field(alias="is_heard")] = False
    provenance: Annotated[dict[str, Any], Field(alias="origin")]  # everything that the outputs depend on
    cost: dict[str, float] = field(default_factory=dict)  # by results.json key
    outputs: list[SystemOutput] = field(default_factory=list)  # one for each input
    speech_files: Annotated[list[Path], Field(alias="speech")] = field(default_factory=list)  # likewise

    @property
    def name(self) -> str:
        mode = "true transcript" if self.is_oracle else self.live
        return f"{self.system}, {mode}" if mode else self.system

    def get_directory(self, output_directory: Path) -> Path:
        """Return the directory for the files of this run, under `output_directory`."""
        slug = _make_slug(self.name)
        if self.live and is_reference(self.live.policy):
            # A slug drops the case of a class name, and a long module name truncates the system's name.
            slug = f"{slug}-{compute_key(self.name)[:8]}"
        return output_directory / "runs" / slug

    def list_existing_outputs(self, output_directory: Path) -> Iterator[Path]:
        """Yield the files under `output_directory` that saving or exporting this run may overwrite."""
        patterns = ["hypotheses.txt", "references*.txt", "heard.txt", "run.json", "speech/*_pred.wav"]
        patterns += ["instances.log", "config.yaml"] if self.live else []
        patterns += ["segments.txt", "segments.yaml", "subtitles/*.srt"] if self.whole_talks else []
        for pattern in patterns:
            yield from self.get_directory(output_directory).glob(pattern)

    def write_record(self, output_directory: Path) -> None:
        """Write run.json. Its paths are relative, so that `output_directory` can be moved."""
        directory = self.get_directory(output_directory)
        record = replace(self, speech_files=[file.relative_to(directory) for file in self.speech_files])
        _get_record_file(directory).write(record, install_output, exclude_none=True, by_alias=True)

    def remove_record(self, output_directory: Path) -> None:
        """Remove run.json, if it exists."""
        path = _get_record_file(self.get_directory(output_directory)).path
        with convert_write_errors(path):
            remove_output(path)

    def read_finished_run(self, output_directory: Path) -> Run | None:
        """Return this run as an earlier command finished it, or None if it is missing or out of date."""
        directory = self.get_directory(output_directory)
        record = _get_record_file(directory).read_if_current(
            self._get_cache_inputs(),
            Run._get_cache_inputs,
            lambda run: [ExpectedFile(directory / file) for file in run.speech_files],
        )
        return record and replace(record, speech_files=[directory / file for file in record.speech_files])

    def _get_cache_inputs(self) -> object:
        return self.name, self.whole_talks, self.provenance


def _get_record_file(run_directory: Path) -> RecordFile[Run]:
    return RecordFile(run_directory / "run.json", Run)


def get_speech_file_name(input_index: int) -> str:
    """Return the name that SimulEval gives to the speech output for an input."""
    return f"{input_index}_pred.wav"


def make_run_names(paths: Sequence[Path], reserved_names: Collection[str]) -> list[str]:
    """Return a short name for each of `paths`, whose run directory differs from all others.

    A name is the file's stem. On a collision it gets the suffix, else the parent directory, else a number.
    """
    files = [path.absolute() for path in paths]
    names = [file.stem for file in files]
    for longer_names in (
        [file.name for file in files],
        [f"{file.parent.name}/{file.stem}" for file in files],
        [f"{file.stem} ({number})" for number, file in enumerate(files, 1)],
    ):
        slug_counts = Counter(map(_make_slug, [*names, *reserved_names]))
        names = [
            longer if slug_counts[_make_slug(name)] > 1 else name
            for name, longer in zip(names, longer_names, strict=True)
        ]
    return names


def _make_slug(name: str) -> str:
    """Return `name` in a form that is safe as a directory name."""
    return regex.sub(r"[^\w.]+", "-", name.casefold()).strip("-.")[-_MAX_SLUG_LENGTH:] or "-"
