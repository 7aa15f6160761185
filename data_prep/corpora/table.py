"""A user's own spreadsheet, saved as CSV or TSV, with a header row."""

import csv
import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from data_prep.corpora.corpus import Corpus, make_row, warn_once
from data_prep.corpora.file_names import AUDIO_EXTENSIONS, normalize_split
from data_prep.corpora.utils.file_splits import find_file_split
from data_prep.corpora.utils.table_columns import TEXT_ROLES, TIME_ROLES, Column, infer_columns, parse_column
from data_prep.corpora.utils.table_times import TimeParser
from st.audio.spans import Span
from st.errors import DataError, LanguageError, Setting
from st.languages import parse_language_cached
from st.manifest import Row
from st.text.encoding import detect_encoding
from st.text.lines import open_binary, read_lines, read_sample
from st.text.tables.headings import find_header_languages
from st.text.tables.rows import (
    FORMULA_ERRORS,
    MAX_TITLE_ROWS,
    SEPARATORS,
    Record,
    parse_records,
    remove_invisible_characters,
)
from st.text.tables.stray_separators import CellKind, SeparatorCheck

_WORKBOOK_EXTENSIONS = (".xlsx", ".xls", ".ods", ".numbers")
_AUDIO_DIRECTORY_NAMES = ("", "audio", "clips", "wav", "wavs")
_CELL_KINDS = dict.fromkeys(TEXT_ROLES, CellKind.TEXT) | dict.fromkeys(("audio", *TIME_ROLES), CellKind.VALUE)


class _Header(NamedTuple):
    """The header row of a table, with the file format under which it was found."""

    encoding: str
    separator: str
    line_number: int
    headings: list[str]


def recognises(corpus: Corpus) -> bool:
    if corpus.path.is_file():
        extension = corpus.path.suffix.lower()
        if extension in (".txt", ".tab"):
            return bool(_find_header(corpus, corpus.path))
        return extension in _WORKBOOK_EXTENSIONS or _has_table_extension(corpus.path)
    return any(_find_header(corpus, file) for file in _find_tables(corpus))


def read(corpus: Corpus) -> Iterator[Row]:
    """Yield the rows of each table. In a directory, a table without a known header is skipped."""
    if corpus.path.suffix.lower() in _WORKBOOK_EXTENSIONS:
        raise DataError(f"{corpus.path} is a workbook: save it as CSV UTF-8.")
    for file in [corpus.path] if corpus.path.is_file() else _find_tables(corpus):
        problem = f"{file} has no row of headings that st knows, such as audio,transcript,translation"
        if header := _find_header(corpus, file):
            yield from _TableReader(corpus, file, header).read_rows()
        elif file == corpus.path:
            raise DataError(f"{problem}: add one.")
        else:
            warn_once(f"{problem}, so it is skipped.")


def _find_tables(corpus: Corpus) -> list[Path]:
    """Return the tables in the corpus directory, or else those of a Hugging Face AudioFolder."""
    return list(filter(_has_table_extension, corpus.find("*"))) or corpus.find("*/metadata.csv")


def _has_table_extension(file: Path) -> bool:
    return file.name.lower().removesuffix(".gz").endswith((".csv", ".tsv"))


def _has_recording(row: Row) -> bool:
    return row.audio is not None and os.path.isfile(row.audio.path)  # noqa: PTH113 (accepts invalid names)


def _detect_table_encoding(corpus: Corpus, file: Path) -> str:
    with open_binary(file) as binary:
        sample = read_sample(binary)
        languages = {*find_header_languages(sample), *corpus.targets, *filter(None, [corpus.source])}
        return detect_encoding(sample, languages, str(file))


def _find_header(corpus: Corpus, file: Path) -> _Header | None:
    """Return the top row of `file` with the most known headings. It needs two, of which one is a text."""
    encoding = _detect_table_encoding(corpus, file)
    top_lines = [
        remove_invisible_characters(line)
        for line in islice(read_lines(file, encoding=encoding), 5 * MAX_TITLE_ROWS)
    ]
    nonblank_lines = ((line_number, line) for line_number, line in enumerate(top_lines, 1) if line.strip())
    best_header, best_role_count = None, 1
    for line_number, line in islice(nonblank_lines, MAX_TITLE_ROWS):
        for separator in SEPARATORS:
            with suppress(csv.Error):
                records = parse_records([line.strip("\n ")], separator)
                cells = [cell.strip() for record in records for cell in record.cells]
                roles = [role for cell in cells if (role := parse_column(corpus, cell).role)]
                if len(roles) > best_role_count and {*roles} & {*TEXT_ROLES}:
                    best_header = _Header(encoding, separator, line_number, cells)
                    best_role_count = len(roles)
        if best_role_count > 2:
            break
    return best_header


class _RowError(DataError):
    """An error in one row. `read_rows` adds the file and the line number to its message."""


class _TableReader:
    """Converts the records below the `header` of one table `file` into rows."""

    def __init__(self, corpus: Corpus, file: Path, header: _Header) -> None:
        self._corpus, self._file, self._header = corpus, file, header
        last_index = max(index for index, heading in enumerate(header.headings) if heading)
        self._headings = header.headings[: last_index + 1]
        self._uses_quoting = self._detect_quoting()
        top_records = list(islice(self._read_records(self._uses_quoting), MAX_TITLE_ROWS))
        try:
            self._columns = infer_columns(corpus, self._headings, [record.cells for record in top_records])
        except ValueError as error:
            raise DataError(f"{file}: {error}.") from None
        self._roles = {column.role for column in self._columns}
        kinds = [_CELL_KINDS.get(column.role, CellKind.METADATA) for column in self._columns]
        self._separator_check = SeparatorCheck(header.separator, kinds, top_records)
        self._default_split = find_file_split(file)
        self._audio_directories = [
            file.parent / name for name in _AUDIO_DIRECTORY_NAMES if (file.parent / name).is_dir()
        ]
        self._time_parser = TimeParser()
        self._validate_columns()

    def read_rows(self) -> Iterator[Row]:
        """Yield the rows, without blank lines and repeated headers. Raises DataError for an invalid one."""
        row_count = 0
        for record in self._read_records(self._uses_quoting):
            cells = [cell.strip() for cell in record.cells]
            try:
                self._validate_cells(cells)
                if not any(cells) or cells[: len(self._headings)] == self._headings:
                    continue
                if problem := self._find_separator_problem(record):
                    row_count += 1  # so that correcting the row changes no other row's id
                    self._drop_record(record, problem, row_count)
                    continue
                row = self._parse_row(cells + [""] * len(self._headings), row_count + 1)
                if row.transcript or any(row.translations.values()) or _has_recording(row):
                    row_count += 1
                    yield row
                else:  # such as a row of totals
                    warn_once(
                        f"Skipping line {record.line} of {self._file}: it has no text and no recording."
                    )
            except ValueError as error:
                raise DataError(f"{self._file}, line {record.line}: {str(error).rstrip('.')}.") from None
            except (_RowError, LanguageError) as error:
                raise DataError(t"{self._file}, line {record.line}: {error}") from None

    def _validate_columns(self) -> None:
        """Raise DataError if two columns have the same role or language, and log each ignored column."""
        headings_by_key: dict[tuple[str, str], str] = {}
        for heading, column in zip(self._headings, self._columns, strict=True):
            key = ("text", column.lang) if column.lang else (column.role, "")
            if column.role and key in headings_by_key:
                raise DataError(
                    f"{self._file} has the equivalent columns {headings_by_key[key]!r} and {heading!r}: "
                    "keep one."
                )
            headings_by_key[key] = heading
            if heading and not column.role:
                warn_once(f"Ignoring the column {heading[:40]!r} of {self._file}.")

    def _find_separator_problem(self, record: Record) -> str | None:
        """Return an error message if a text of `record` seems to contain an unquoted separator."""
        if any(map(str.strip, record.cells[len(self._headings) :])):
            return "it has more cells than headings: put quotes around text that has separators"
        if text := self._separator_check.find_split_text(record):
            return f"{text[:60]!r} may be one text or two cells: put quotes around each text"
        return None

    def _drop_record(self, record: Record, problem: str, row_number: int) -> None:
        """Pass the raw text of `record` to `on_dropped`. Raises `_RowError` if there is no such callback."""
        if not self._corpus.on_dropped:
            raise _RowError(f"{problem}.")
        row = make_row("", {"": record.text}, id=self._get_default_id(row_number), split=self._default_split)
        self._corpus.on_dropped(row, "bad-row", f"{self._file}, line {record.line}: {problem}.")

    def _get_default_id(self, row_number: int) -> str:
        return f"{self._file.name.partition('.')[0]}_{row_number}"

    def _validate_cells(self, cells: list[str]) -> None:
        """Raise `_RowError` if a used cell holds a formula error, or rows that a stray quote has merged."""
        for cell in (cell for cell, column in zip(cells, self._columns, strict=False) if column.role):
            if cell in FORMULA_ERRORS:
                raise _RowError(f"a spreadsheet left {cell} in it: type its text again, in a cell for text.")
            if "\n" in cell and self._has_embedded_rows(cell):
                raise _RowError(
                    "a quoted cell that ends here holds other rows: double its stray quotation marks."
                )

    def _has_embedded_rows(self, cell: str) -> bool:
        """Return whether the lines of the multi-line `cell` look like rows of this table."""
        lines = [line.split(self._header.separator) for line in cell.lower().split("\n")[1:]]
        if "audio" in self._roles:
            return any(part.endswith(tuple(AUDIO_EXTENSIONS)) for line in lines for part in line[:-1])
        return len(lines) > 1 and all(len(line) == len(self._headings) for line in lines[:-1])

    def _read_records(self, uses_quoting: bool) -> Iterator[Record]:
        """Yield the records below the header, with their line numbers in the file."""
        header = self._header
        line_number = header.line_number
        lines = islice(read_lines(self._file, encoding=header.encoding), header.line_number, None)
        cleaned_lines = (remove_invisible_characters(line).rstrip("\n ") + "\n" for line in lines)
        try:
            for record in parse_records(cleaned_lines, header.separator, uses_quoting):
                line_number = header.line_number + record.line
                yield Record(line_number, record.cells, record.text)
        except csv.Error:
            raise DataError(
                f"{self._file}, line {line_number + 1}: a quotation mark does not close "
                "its cell: quote the whole cell, and double the marks inside it."
            ) from None

    def _detect_quoting(self) -> bool:
        """Return whether quotation marks delimit cells.

        Spreadsheets quote TSV cells and scripts do not, so a TSV file counts as unquoted if parsing its
        quotes fails or merges rows.
        """
        if self._header.separator != "\t":
            return True
        with suppress(DataError):
            cells = (cell for record in self._read_records(uses_quoting=True) for cell in record.cells)
            return not any("\t" in cell and "\n" in cell for cell in cells)
        return False

    def _parse_row(self, cells: list[str], row_number: int) -> Row:
        column_cells = list(zip(self._columns, cells, strict=False))
        cells_by_role = {column.role: cell for column, cell in column_cells}
        source = self._resolve_source(cells_by_role.get("source"))
        texts = {
            self._resolve_text_language(column, source, cells_by_role.get("target")): cell
            for column, cell in column_cells
            if column.role in TEXT_ROLES
        }
        if len(texts) < sum(column.role in TEXT_ROLES for column in self._columns):
            raise _RowError(
                t"two of its texts are in the same language: "
                t"check {Setting('source')} and {Setting('targets')}."
            )
        split = normalize_split(normalize("NFKC", cells_by_role.get("split", "")).rstrip("."))
        return make_row(
            source,
            texts,
            id=cells_by_role.get("id") or self._get_default_id(row_number),
            split=split or self._default_split,
            speaker=cells_by_role.get("speaker", ""),
            audio=self._parse_span(cells_by_role["audio"], column_cells) if "audio" in self._roles else None,
        )

    def _resolve_source(self, source_cell: str | None) -> str:
        """Return a row's source language, from its `source_cell`, the headings or the request."""
        heading_language = next((column.lang for column in self._columns if column.role == "transcript"), "")
        text_languages = [column.lang for column in self._columns if column.role == "text"]
        return self._corpus.resolve_source(
            parse_language_cached(source_cell) if source_cell else heading_language,
            candidates=() if "transcript" in self._roles else text_languages,
        )

    def _resolve_text_language(self, column: Column, source: str, target_cell: str | None) -> str:
        """Return the language of the text `column` in a row that has `source` and `target_cell`."""
        if column.lang or column.role == "transcript":
            return column.lang or source
        return self._corpus.resolve_target(parse_language_cached(target_cell) if target_cell else None)

    def _parse_span(self, listed_path: str, column_cells: list[tuple[Column, str]]) -> Span:
        """Return the span of the recording `listed_path` that the times in `column_cells` select."""
        times_s = {
            column.role: self._time_parser.parse_seconds(cell, column.unit_s)
            for column, cell in column_cells
            if cell and column.role in TIME_ROLES
        }
        if {"start", "end"} <= self._roles and ("start" in times_s) != ("end" in times_s):
            raise _RowError("it has only one of its times: give both, or neither for the whole recording.")
        start_s = times_s.get("start", 0)
        # A duration without a start only describes the whole file, and its unit is unknown.
        duration_s = times_s.get("duration") if "start" in times_s else None
        if "end" in times_s:
            duration_s = round(times_s["end"] - start_s, 7)
        path = self._corpus.resolve_audio_path(listed_path, *self._audio_directories)
        return Span(path, start_s, duration_s)
