"""Reads the tab-separated files of published corpora, in which quotation marks are ordinary text.

The csv module is not used, because its field size limit is global and its escapes can join lines.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from st.errors import DataError
from st.text.lines import read_numbered_lines

_TOKEN = re.compile(r"\\(.?)|(\t)|([^\\\t]+)")  # an escaped character, a tab, or plain text


def read_cells(path: Path, min_cell_count: int, has_escapes: bool = False) -> Iterator[list[str]]:
    """Yield the cells of each line of `path`. Raises DataError for fewer than `min_cell_count`.

    If `has_escapes`, a backslash makes the next character literal.
    """
    for line_number, line in read_numbered_lines(path):
        cells = _split_escaped_line(line) if has_escapes and "\\" in line else line.split("\t")
        if len(cells) >= min_cell_count:
            yield cells
        elif line.strip():
            raise DataError(
                f"{path}, line {line_number}: it needs {min_cell_count} columns, with tabs between them."
            )


def read_records(path: Path, required_columns: Sequence[str]) -> Iterator[dict[str, str]]:
    """Return the rows of a Common Voice or fairseq table, each keyed by heading.

    Raises DataError if the header lacks one of `required_columns`.
    """
    headings = read_first_row(path)
    if missing := [heading for heading in required_columns if heading not in headings]:
        raise DataError(f"{path} has no column {missing[0]!r}: it needs {', '.join(required_columns)}.")
    rows = read_cells(path, max(map(headings.index, required_columns)) + 1, has_escapes=True)
    next(rows)
    return (dict(zip(headings, cells, strict=False)) for cells in rows)


def read_first_row(path: Path) -> list[str]:
    return next(read_cells(path, 1), [])


def _split_escaped_line(line: str) -> list[str]:
    """Split `line` at its unescaped tabs, and remove the escaping backslashes."""
    cells = [[""]]
    for escaped_character, tab, text in _TOKEN.findall(line):
        if tab:
            cells.append([])
        else:
            cells[-1].append(escaped_character + text)
    return list(map("".join, cells))
