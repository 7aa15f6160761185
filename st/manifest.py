"""The manifest format for speech translation data: JSON Lines with a row per sentence. See docs/data.md."""

import io
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from hashlib import sha256
from itertools import groupby
from pathlib import Path
from typing import Annotated, BinaryIO, Literal

import numpy as np
from pydantic import ConfigDict, Field, TypeAdapter, ValidationError, with_config

from st.audio.features import LOG_MEL_KIND
from st.audio.spans import Span, read_packed
from st.errors import AudioError, DataError, LanguageError, describe_validation_error
from st.languages import parse_language_cached
from st.text.lines import read_numbered_lines
from st.utils.hashing import hash_file
from st.utils.output_files import open_output_file

UNIT_S = 0.02
MAX_FRAMES, MAX_UNITS = 10**9, 2**16


@dataclass(frozen=True, slots=True)
class Features:
    """A NumPy array [frames, bins], saved at `packed` (offset and size in bytes) within a file."""

    path: str
    packed: tuple[int, int]
    frames: Annotated[int, Field(ge=0, le=MAX_FRAMES)]
    kind: str

    @classmethod
    def append_to_file(cls, log_mel: np.ndarray, file: BinaryIO, path: str) -> Features:
        """Write `log_mel` at the position of `file`, which is open at `path`, and return its reference."""
        np.save(content := io.BytesIO(), log_mel)  # writing to `file` directly would hide a full disk's errno
        return cls(path, (file.tell(), file.write(content.getbuffer())), len(log_mel), LOG_MEL_KIND)

    def load(self) -> np.ndarray:
        """Return the array, [frames, bins]. Raise `AudioError` if it is missing or invalid."""
        content = io.BytesIO(read_packed(self.path, self.packed))
        with suppress(Exception):  # an invalid header can raise any error of Python's parser
            array = np.lib.format.read_array(content, allow_pickle=False)
            if (
                array.ndim == 2
                and array.dtype.kind == "f"
                and (self.kind != LOG_MEL_KIND or len(array) == self.frames)
            ):
                return array
        raise AudioError(f"{self.path} has no features at byte {self.packed[0]}: make them again.")


@dataclass(frozen=True, slots=True)
class Units:
    """Discrete speech units: one ID per 20 ms, from the codebook named `codebook` with `size` entries."""

    codebook: str
    size: Annotated[int, Field(le=MAX_UNITS)]
    ids: tuple[int, ...]

    def __post_init__(self) -> None:
        if not (self.ids and min(self.ids) >= 0 and max(self.ids) < self.size):
            raise ValueError(f"give ids from 0 to {self.size - 1}")


@with_config(ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True))
@dataclass(frozen=True, slots=True, kw_only=True)
class Row:
    """One sentence of a corpus. A row of parallel text has no `audio`.

    `translations`, `target_speech` and `units` are keyed by language code.
    """

    version: Literal[1] = 1
    id: str
    split: str = ""
    source: str
    speaker: str = ""
    audio: Span | None = None
    transcript: str = ""
    translations: dict[str, str] = field(default_factory=dict)
    target_speech: dict[str, Span] = field(default_factory=dict)
    units: dict[str, Units] = field(default_factory=dict)
    features: Features | None = None

    @property
    def targets(self) -> set[str]:
        """The languages in which the row has a translation as text, speech or units."""
        return {*self.translations, *self.target_speech, *(self.units.keys() - {self.source})}

    def get_text(self, lang: str) -> str:
        """Return the transcript or the translation in `lang`, or "" if the row has none."""
        return self.transcript if lang == self.source else self.translations.get(lang, "")

    def get_speech(self, lang: str) -> Span | None:
        """Return the source audio or the target speech in `lang`, or None if the row has none."""
        return self.audio if lang == self.source else self.target_speech.get(lang)

    def with_speech(self, lang: str, span: Span) -> Row:
        """Return a copy in which `span` is the speech in `lang`."""
        if lang == self.source:
            return replace(self, audio=span)
        return replace(self, target_speech=self.target_speech | {lang: span})

    def list_file_references(self) -> list[Span | Features]:
        """Return the row's audio spans and features, which are stored in other files."""
        return [
            reference for reference in (self.audio, self.features, *self.target_speech.values()) if reference
        ]


_ROW_ADAPTER = TypeAdapter(Row)


def is_training_split(split: str) -> bool:
    return split.lower().startswith("train")


def find_manifests(*paths: Path, training_only: bool = False) -> list[Path]:
    """Return `paths`, with each directory replaced by the manifests in it.

    `training_only` selects a directory's training splits. Raise `DataError` for a directory without any
    match.
    """
    manifests = []
    for path in paths:
        files = sorted(
            file for file in path.glob("*.jsonl") if is_training_split(file.stem) or not training_only
        )
        if path.is_dir() and not files:
            expected = "train.jsonl" if training_only else "manifest"
            raise DataError(f"{path} has no {expected}: make one with `st prepare`.")
        manifests += files or [path]
    return manifests


def group_by_recording(rows: Iterable[Row], lang: str | None = None) -> Iterator[list[Row]]:
    """Group consecutive `rows` whose speech in `lang` is in the same recording.

    `lang` defaults to each row's source language. A row without that speech forms its own group.
    """

    def get_recording_key(row: Row) -> object:
        return span.whole_recording if (span := row.get_speech(lang or row.source)) else object()

    return (list(group) for _, group in groupby(rows, get_recording_key))


def read_manifest(path: Path) -> Iterator[Row]:
    """Yield the rows of the manifest `path`, with absolute paths and normalized language codes.

    Raise `DataError` with the line number for an invalid row.
    """
    directory = str(path.absolute().parent)
    for line_number, line in read_numbered_lines(path):
        try:
            if line.strip():
                yield _resolve_row(_ROW_ADAPTER.validator.validate_json(line), directory)
        except (ValidationError, LanguageError) as error:
            raise DataError(f"{path}, line {line_number}: {_describe_row_error(error)}") from None


def list_manifest_inputs(manifests: Iterable[Path]) -> Iterator[Path]:
    """Yield each manifest, and the audio and feature files that its rows name."""
    for manifest in manifests:
        yield manifest
        yield from map(
            Path,
            {reference.path for row in read_manifest(manifest) for reference in row.list_file_references()},
        )


def fingerprint_manifest(manifest: Path) -> str:
    """Return a hash of `manifest`, and of the size and modification time of each file that it refers to."""
    digest, previous_path = sha256(), ""
    for path in (
        reference.path for row in read_manifest(manifest) for reference in row.list_file_references()
    ):
        if path != previous_path and os.path.exists(previous_path := path):  # noqa: PTH110 (it is faster)
            status = os.stat(path)  # noqa: PTH116
            digest.update(b"%d %d" % (status.st_size, status.st_mtime))
    return hash_file(manifest) + digest.hexdigest()


def write_manifest(path: Path, rows: Iterable[Row]) -> None:
    directory = str(path.absolute().parent)
    with open_output_file(path) as file:
        file.writelines(serialize_row(row, directory) for row in rows)


def serialize_row(row: Row, directory: str) -> bytes:
    """Return `row` as a line of a manifest in `directory`.

    Paths inside `directory` become relative, so that the directory can be moved.
    """
    prefix = directory.rstrip(os.sep) + os.sep

    def make_relative[Reference: (Span, Features)](reference: Reference) -> Reference:
        return (
            replace(reference, path=reference.path[len(prefix) :])
            if reference.path.startswith(prefix)
            else reference
        )

    if any(reference.path.startswith(prefix) for reference in row.list_file_references()):
        row = replace(
            row,
            audio=row.audio and make_relative(row.audio),
            features=row.features and make_relative(row.features),
            target_speech={lang: make_relative(span) for lang, span in row.target_speech.items()},
        )
    # Each row has the version, so that manifests can be concatenated, split and shuffled line by line.
    return b'{"version":%d,%s\n' % (
        row.version,
        _ROW_ADAPTER.serializer.to_json(row, exclude_defaults=True)[1:],
    )


def _resolve_row(row: Row, directory: str) -> Row:
    """Return `row` with normalized language codes, and with its paths resolved against `directory`."""

    def make_absolute[Reference: (Span, Features)](reference: Reference) -> Reference:
        return replace(reference, path=str(Path(directory, reference.path)))

    langs = row.source, *row.translations, *row.target_speech, *row.units
    has_normalized_codes = all(parse_language_cached(lang) == lang for lang in langs)
    if has_normalized_codes and all(
        reference.path.startswith(os.sep) for reference in row.list_file_references()
    ):
        return row
    return replace(
        row,
        source=parse_language_cached(row.source),
        audio=row.audio and make_absolute(row.audio),
        features=row.features and make_absolute(row.features),
        translations={parse_language_cached(lang): text for lang, text in row.translations.items()},
        target_speech={
            parse_language_cached(lang): make_absolute(span) for lang, span in row.target_speech.items()
        },
        units={parse_language_cached(lang): units for lang, units in row.units.items()},
    )


def _describe_row_error(error: ValidationError | LanguageError) -> str:
    """Return the cause and the remedy of `error`, to follow a file name and a line number."""
    if isinstance(error, LanguageError):
        return str(error)
    location = error.errors()[0]["loc"]
    if location == ("version",):
        return "it was written by a later release of st: upgrade."
    if not location:
        return "it is not a JSON object: make a manifest with `st prepare`."
    return describe_validation_error(error, [*Row.__dataclass_fields__, *Span.__dataclass_fields__])
