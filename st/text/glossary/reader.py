"""Reads a glossary from CSV or TSV. docs/glossary.md describes the layout."""

import csv
import io
import logging
import os
import re
import unicodedata
from difflib import get_close_matches
from pathlib import Path

from st.errors import GlossaryError
from st.languages import get_codes_by_name
from st.text.encoding import detect_encoding, is_western_european
from st.text.glossary.entries import ANY_LANGUAGE, Glossary, GlossaryRow
from st.text.glossary.terms import find_words
from st.text.tables.headings import (
    METADATA_WORDS,
    TERM_WORDS,
    TRANSLATION_WORDS,
    find_header_languages,
    parse_heading,
)
from st.text.tables.rows import (
    FORMULA_ERRORS,
    MAX_TITLE_ROWS,
    SEPARATORS,
    Record,
    parse_records,
    remove_invisible_characters,
)
from st.text.tables.stray_separators import CellKind, SeparatorCheck

log = logging.getLogger(__name__)

MAX_BYTES, MAX_ROWS, MAX_TERM_LENGTH = 400_000, 5000, 100
MAX_COLUMNS = 200

_IGNORED_COLUMN = "#"  # the key of a column of notes or other metadata
_IDENTIFIER_HEADINGS = ("id", "no")  # also the codes of Indonesian and Norwegian
_LIST_HEADINGS = ("term", "terms", "name", "names", "source")
_UNCLOSED_QUOTE = "has a quotation mark that is never closed: close it"
_EXAMPLE_HEADERS = "such as en,de,fr or term,de"
_IDENTIFIER = re.compile(r"\S*\d\W?|\w*_\w*|[0-9a-f-]{8,}")
# Excel writes ? for a letter that its code page lacks.
_LOST_LETTERS = re.compile(r"\?[? ]*\?|[\w -]*\?+\w[\w ?-]*")

Table = list[Record]  # the rows that have any text


def read_glossary(path: str | os.PathLike[str]) -> Glossary:
    """Read the CSV or TSV file at `path`. Raise `GlossaryError` if it is unreadable or invalid."""
    try:
        with Path(path).open("rb") as file:
            return parse_glossary(file.read(MAX_BYTES + 1), str(path))
    except OSError as error:
        raise GlossaryError(f"Cannot read {path} ({error.strerror}): check the path.") from error


def parse_glossary(content: bytes, name: str = "The glossary") -> Glossary:
    """Parse the CSV or TSV `content`. Raise `GlossaryError`, with `name` as the subject, if it is invalid."""
    if len(content) > MAX_BYTES:
        raise GlossaryError(f"{name} has over {MAX_BYTES // 1000} kB: keep the terms that will be said.")
    try:
        text = content.decode(detect_encoding(content, find_header_languages(content), name))
        rows = _parse_rows(unicodedata.normalize("NFC", remove_invisible_characters(text)), name)
    except UnicodeError:
        raise GlossaryError(f"{name} is not a CSV or TSV text file: save it as CSV UTF-8.") from None
    except ValueError as error:
        raise GlossaryError(f"{name} {error}.") from None
    if not rows:
        raise GlossaryError(f"{name} has no terms: give one on each row.")
    if len(rows) > MAX_ROWS:
        raise GlossaryError(f"{name} has over {MAX_ROWS} terms: keep those that will be said.")
    return Glossary(rows)


def format_glossary(glossary: Glossary) -> str:
    """Return `glossary` as TSV that `parse_glossary` reads back to the same rows."""
    columns = list(dict.fromkeys([ANY_LANGUAGE, *(column for row in glossary.rows for column in row)]))
    text = io.StringIO()
    rows = ([row.get(column, "") for column in columns] for row in glossary.rows)
    csv.writer(text, "excel-tab").writerows([["term", *columns[1:], "notes"], *rows])
    return text.getvalue()


def _parse_rows(text: str, name: str) -> list[GlossaryRow]:
    """Detect the separator and the header of `text`, and return its rows.

    Like the functions below, raise `ValueError` with a message that continues a sentence after `name`.
    """
    tables = {separator: _parse_table(text, separator) for separator in SEPARATORS}
    for separator, table in tables.items():
        if table and (index := _find_header_index(table)) is not None:
            return _parse_body(table[index], table[index + 1 :], separator, name)
    top_lines = text.splitlines()[:MAX_TITLE_ROWS]
    for separator in (separator for separator, table in tables.items() if table is None):
        if any(_is_header(line.split(separator)) for line in top_lines):
            raise ValueError(_UNCLOSED_QUOTE)
    return _parse_name_list([table for table in tables.values() if table is not None])


def _find_header_index(table: Table) -> int | None:
    """Return the index of the header row of `table`, or None if it has none.

    A title such as Name;Date also looks like a header, so the first row with two term columns is preferred.
    """
    indices = [index for index, record in enumerate(table[:MAX_TITLE_ROWS]) if _is_header(record.cells)]
    return max(indices, key=lambda index: _count_term_columns(table[index]) > 1, default=None)


def _parse_table(text: str, separator: str) -> Table | None:
    """Return the non-empty rows of `text`, or None if its quoting is invalid with `separator`."""
    try:
        return [
            record._replace(cells=[" ".join(cell.split()) for cell in record.cells])
            for record in parse_records(io.StringIO(text, newline=""), separator)
            if any(map(find_words, record.cells))
        ]
    except csv.Error:
        return None


def _parse_body(header: Record, body: Table, separator: str, name: str) -> list[GlossaryRow]:
    """Return the rows of `body`, keyed by the languages that `header` names."""
    if any(header.cells[MAX_COLUMNS:]):
        raise ValueError(f"has over {MAX_COLUMNS} columns on line {header.line}: keep those with terms")
    header = header._replace(cells=header.cells[:MAX_COLUMNS])
    columns = [_resolve_column(header, index, body, name) for index in range(len(header.cells))]
    for cell, column in zip(header.cells, columns, strict=True):
        if column not in (None, _IGNORED_COLUMN) and columns.count(column) > 1:
            raise ValueError(f"has two columns for {cell!r} on line {header.line}: keep one")
    kinds = [CellKind.METADATA if column in (None, _IGNORED_COLUMN) else CellKind.TEXT for column in columns]
    check = SeparatorCheck(separator, kinds, body[:MAX_TITLE_ROWS])
    rows = []
    for record in body:
        if row := _parse_row(columns, record.cells, record.line):
            rows.append(row)
        if len(rows) > MAX_ROWS:  # the caller rejects it
            break
        if text := check.find_split_text(record):
            raise ValueError(
                f"has {text[:60]!r} on line {record.line}, which may be one term or two cells: "
                "put quotes around each term"
            )
    return rows


def _parse_column(cell: str) -> str | None:
    """Return a language, `ANY_LANGUAGE` or `_IGNORED_COLUMN` for the heading `cell`, or else None."""
    heading = parse_heading(cell)
    if cell.lower() == "id" or heading.other_words & METADATA_WORDS:
        return _IGNORED_COLUMN
    if heading.other_words and not heading.languages and heading.other_words <= TERM_WORDS:
        return ANY_LANGUAGE
    return heading.text_language


def _is_header(cells: list[str]) -> bool:
    """Return whether `cells` has the heading of a term column, and at least one other heading."""
    known = [column for cell in cells[:MAX_COLUMNS] if (column := _parse_column(cell)) is not None]
    has_terms = any(column != _IGNORED_COLUMN for column in known)
    return has_terms and (len(known) > 1 or (known == [ANY_LANGUAGE] and sum(map(bool, cells)) > 1))


def _count_term_columns(header: Record) -> int:
    return len(set(map(_parse_column, header.cells[:MAX_COLUMNS])) - {None, _IGNORED_COLUMN})


def _resolve_column(header: Record, index: int, body: Table, name: str) -> str | None:
    """Return the key of the column at `index`, or None if it has no heading."""
    cell = header.cells[index]
    column = _parse_column(cell)
    if cell.lower() in _IDENTIFIER_HEADINGS:
        values = [
            value for record in body[:MAX_TITLE_ROWS] for value in record.cells[index : index + 1] if value
        ]
        if 2 * sum(bool(_IDENTIFIER.fullmatch(value[:MAX_TERM_LENGTH])) for value in values) >= len(values):
            return _IGNORED_COLUMN
        if index or column != _IGNORED_COLUMN or _count_term_columns(header) < 2:
            return parse_heading(cell).text_language
        log.warning(
            f"{name}: the first column, {cell!r}, is ignored as identifiers. For terms, write Indonesian."
        )
    if (
        cell.lower() == "source"
        and len({parse_heading(other_cell).text_language for other_cell in header.cells[:index]} - {None}) > 1
    ):
        column = None  # after the languages, it is a citation
    if column is not None or not cell:
        return column
    heading = parse_heading(cell)
    if (
        heading.languages
        or heading.other_words & TRANSLATION_WORDS
        or get_close_matches(cell.casefold(), [*get_codes_by_name(), *TRANSLATION_WORDS], 1, 0.8)
    ):
        raise ValueError(
            f"has the heading {cell[:40]!r} on line {header.line}: use a language's code or name"
        )
    log.warning(f"{name}: the heading {cell[:40]!r} is not a language, so its column is ignored.")
    return _IGNORED_COLUMN


def _parse_row(columns: list[str | None], cells: list[str], line: int) -> GlossaryRow:
    """Return the terms in `cells` by their keys in `columns`, or {} if the row repeats the header.

    `line` is the line number for error messages.
    """
    row = {}
    for index, cell in enumerate(cells):
        column = columns[index] if index < len(columns) else None
        if (
            _LOST_LETTERS.fullmatch(cell[:MAX_TERM_LENGTH])
            and column not in (None, ANY_LANGUAGE, _IGNORED_COLUMN)
            and not is_western_european(column)
        ):
            raise ValueError(
                f"has {cell[:40]!r} on line {line}, with ? for lost letters: save it as CSV UTF-8"
            )
        if column == _IGNORED_COLUMN or not find_words(cell):
            continue
        if cell in FORMULA_ERRORS:
            raise ValueError(f"has the spreadsheet error {cell} on line {line}: type the term again, as text")
        if column is None:
            raise ValueError(
                f"has {cell[:40]!r} under no heading on line {line}: name its column, or quote it"
            )
        if len(cell) > MAX_TERM_LENGTH:
            raise ValueError(f"has a term of over {MAX_TERM_LENGTH} characters on line {line}: shorten it")
        row[column] = cell
    is_heading = len(row) > 1 and all(_parse_column(cell) == column for column, cell in row.items())
    return {} if is_heading else row


def _parse_name_list(tables: list[Table]) -> list[GlossaryRow]:
    """Return the rows of a file without a header, given its `tables` under each possible separator.

    It must have a single column under every separator.
    """
    if not tables:
        raise ValueError(_UNCLOSED_QUOTE)
    for line, cells, _ in (record for table in tables for record in table):
        if len(nonempty_cells := list(filter(None, cells))) > 1:
            unknown = next(
                (cell for cell in nonempty_cells[:MAX_COLUMNS] if _parse_column(cell) is None),
                nonempty_cells[0],
            )
            raise ValueError(
                f"has several columns on line {line}: add a row of headings, {_EXAMPLE_HEADERS} "
                f"({unknown[:40]!r} is not a language)"
            )
    table = min(tables, key=lambda table: sum(len(cell) for record in table for cell in record.cells))
    names = [(record.line, "".join(record.cells)) for record in table]
    # A heading is the first row, or follows a title and an empty row.
    starts = (
        index
        for index, (line, _) in enumerate(names[:MAX_TITLE_ROWS])
        if index == 0 or line > names[index - 1][0] + 1
    )
    heading_index = next((index for index in starts if names[index][1].lower() in _LIST_HEADINGS), -1)
    return [_parse_row([ANY_LANGUAGE], [name], line) for line, name in names[heading_index + 1 :]]
