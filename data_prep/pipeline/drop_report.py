"""Writes the report of dropped rows, as a table that is safe to open in a spreadsheet."""

import csv
import io
from collections import Counter
from typing import BinaryIO

from st.manifest import Row

DROP_REPORT_FILE = "dropped.tsv"


class DropReport:
    """Writes each dropped row to `file`, and keeps a count and an example per (reason, split)."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.counts: Counter[tuple[str, str]] = Counter()
        self.examples: dict[tuple[str, str], str] = {}
        file.write("\ufeff".encode())  # without the byte order mark, Excel assumes another encoding
        self._write_line("split", "id", "reason", "detail", "audio", "start_s", "transcript", "translations")

    def add_row(self, row: Row, reason: str, detail: str) -> None:
        """Record `row` with its `reason`, such as a filter's name, and the sentence `detail`."""
        self.counts[reason, row.split] += 1
        self.examples.setdefault((reason, row.split), f"{row.id}: {detail}")
        audio_cells = (row.audio.path, f"{row.audio.start_s:.3f}") if row.audio else ("", "")
        translations = " | ".join(f"{lang}: {text}" for lang, text in row.translations.items())
        self._write_line(row.split, row.id, reason, detail, *audio_cells, row.transcript, translations)

    def flush(self) -> None:
        self._file.flush()

    def _write_line(self, *cells: str) -> None:
        line = io.StringIO()
        csv.writer(line, "excel-tab", lineterminator="\n").writerow(map(_escape_cell, cells))
        self._file.write(line.getvalue().encode(errors="backslashreplace"))


def _escape_cell(cell: str) -> str:
    """Return `cell` on one line, with a leading apostrophe if a spreadsheet would read it as a formula."""
    cell = " ".join(cell.split())
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@")) else cell
