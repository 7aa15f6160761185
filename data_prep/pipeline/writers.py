"""Writes rows to the manifests, and to temporary files between passes."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from data_prep.pipeline.statistics import SplitStatistics
from data_prep.utils.output_directory import OutputDirectory
from data_prep.utils.unique_names import UniqueNames
from st.manifest import Row, read_manifest, serialize_row
from st.utils.output_files import open_output_file


class ManifestWriter:
    """Writes a manifest per split. They replace earlier ones only if `exit_stack` closes without an error."""

    def __init__(self, output: OutputDirectory, exit_stack: ExitStack) -> None:
        self._output, self._exit_stack = output, exit_stack
        self._directory = str(output.path)
        self._files: dict[str, BinaryIO] = {}  # by split, like the attributes below
        self._unique_ids: dict[str, UniqueNames] = defaultdict(UniqueNames)
        self.paths: dict[str, Path] = {}
        self.statistics: dict[str, SplitStatistics] = defaultdict(SplitStatistics)

    def add_row(self, row: Row) -> None:
        """Append `row` to the manifest of its split, with an id that is unique there."""
        if (unique_id := self._unique_ids[row.split].make_unique(row.id)) != row.id:
            row = replace(row, id=unique_id)
        for reference in row.list_file_references():
            if reference.path.startswith(self._directory):
                self._output.retain_file(reference.path)
        file = self._files.get(row.split) or self._open_manifest(row.split)
        file.write(serialize_row(row, self._directory))
        self.statistics[row.split].add_row(row)

    def flush(self) -> None:
        """Flush every manifest, so that a full disk raises before any replaces an earlier one.

        Manifests from two different runs could have the same row in different splits.
        """
        for file in self._files.values():
            file.flush()

    def _open_manifest(self, split: str) -> BinaryIO:
        self.paths[split] = self._output.claim_file(f"{split}.jsonl")
        self._files[split] = self._exit_stack.enter_context(open_output_file(self.paths[split]))
        return self._files[split]


class RowSpool:
    """Buffers rows for a later pass in the file `path`, which is removed when `exit_stack` closes."""

    def __init__(self, path: Path, exit_stack: ExitStack) -> None:
        self._path, self.row_count = path, 0
        exit_stack.callback(path.unlink, missing_ok=True)
        self._file = exit_stack.enter_context(path.open("wb"))

    def add_row(self, row: Row) -> None:
        self._file.write(serialize_row(row, os.devnull))  # no file is under devnull, so paths stay absolute
        self.row_count += 1

    def read_rows(self) -> Iterator[Row]:
        """Close the spool for writing, and return its rows."""
        self._file.close()
        return read_manifest(self._path)
