"""Parses the rows of a CSV or TSV file that a spreadsheet saved."""

import csv
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

SEPARATORS = "\t;,|"
MAX_TITLE_ROWS = 20  # above the header row
FORMULA_ERRORS = frozenset({"#NAME?", "#N/A", "#REF!", "#VALUE!", "#DIV/0!"})

CONTROL_SEQUENCE = re.compile("\x1b\\[[0-9;]*m|[\0-\b\x0e-\x1f]")  # a terminal color or a control character

_INVISIBLE = re.compile(f"{CONTROL_SEQUENCE.pattern}|[\u00ad\u200b\u200e\u200f\u2060\ufeff]|^sep=.(?=[\r\n])")


def remove_invisible_characters(text: str) -> str:
    """Return `text` without terminal colors and the characters that a spreadsheet does not display."""
    return _INVISIBLE.sub("", text)


class Record(NamedTuple):
    line: int  # the number of its last line
    cells: list[str]
    text: str  # as in the file, with quotes and spaces


def parse_records(lines: Iterable[str], separator: str, quotes: bool = True) -> Iterator[Record]:
    """Parse `lines` as CSV. Raises `csv.Error` where the quotes do not fit `separator`."""
    consumed: list[str] = []

    def track_lines() -> Iterator[str]:
        for line in lines:
            consumed.append(line)
            yield line

    quote_character = '"' if quotes else None
    reader = csv.reader(
        track_lines(), delimiter=separator, quotechar=quote_character, skipinitialspace=True, strict=True
    )
    for cells in reader:
        yield Record(reader.line_num, cells, "".join(consumed))
        consumed.clear()
