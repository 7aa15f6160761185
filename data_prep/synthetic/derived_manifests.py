"""Writes one manifest per input file, and skips those whose input and settings are unchanged."""

import logging
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from st.errors import ConfigError, DataError, Setting
from st.manifest import Row, write_manifest
from st.utils.atomic_write import convert_write_errors
from st.utils.hashing import hash_file
from st.utils.output_files import ProtectedInputs
from st.utils.stage_cache import ExpectedFile, RecordFile

log = logging.getLogger(__name__)


def resolve_manifest_paths(input_paths: Sequence[Path], output_directory: Path) -> list[Path]:
    """Return the manifest in `output_directory` for each of `input_paths`, named after it.

    Raises `DataError` if an input is missing, and `ConfigError` if a manifest would replace an input, another
    input's manifest, or a file that was not derived.
    """
    manifests = [
        output_directory / f"{path.name.removesuffix('.gz').removesuffix('.jsonl')}.jsonl"
        for path in input_paths
    ]
    if len(set(manifests)) < len(manifests):
        raise ConfigError(t"Two of the files have one name: give each its own {Setting('output')}.")
    for input_path, manifest in zip(input_paths, manifests, strict=True):
        if not input_path.is_file():
            raise DataError(f"There is no file {input_path}: check the path.")
        if manifest.exists() and not _get_record_file(manifest).path.exists():
            raise ConfigError(t"{manifest} was not made by this command: give another {Setting('output')}.")
    ProtectedInputs(input_paths).check_outputs(manifests)
    return manifests


def write_derived_manifests(
    input_paths: Sequence[Path],
    output_directory: Path,
    settings: object,
    generate_rows: Callable[[Path, Path], Iterable[Row]],
    fingerprint_input: Callable[[Path], str] = hash_file,
) -> None:
    """Write `generate_rows(input_path, manifest)` for each input whose manifest is not up to date.

    `settings` is all else that the rows depend on. It is stored as JSON, so a new form invalidates old
    manifests.
    """
    for input_path, manifest in zip(
        input_paths, resolve_manifest_paths(input_paths, output_directory), strict=True
    ):
        record_file, inputs = _get_record_file(manifest), [fingerprint_input(input_path), settings]
        if ExpectedFile(manifest).is_intact() and record_file.read_if_current(inputs, lambda record: record):
            log.info("%s is up to date.", manifest)
            continue
        record_file.write([])  # marks the manifest as derived, but unfinished
        with convert_write_errors(manifest):
            write_manifest(manifest, generate_rows(input_path, manifest))
        record_file.write(inputs)
        log.info("Saved %s.", manifest)


def _get_record_file(manifest: Path) -> RecordFile[list[object]]:
    """Return the hidden file that stores the input's fingerprint and the settings of `manifest`."""
    return RecordFile(manifest.with_name(f".{manifest.stem}.inputs"), list[object])
