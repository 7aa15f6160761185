"""Detects a row in which an unquoted separator split one text into two cells."""

import re
from collections.abc import Sequence
from enum import Enum, auto

from st.text.tables.rows import Record

_SENTENCE_END = tuple(".!?…。！？؟।")
_CLOSING_MARKS = "\"'”’»)"
_MIN_PADDED_ROWS = 3
_NUMBER_CONTINUATION = re.compile(r"\d+\S*\s+\w")


class CellKind(Enum):
    TEXT = auto()  # a transcript, a translation or a term
    METADATA = auto()  # free-form, such as a note or a speaker
    VALUE = auto()  # a path or a time, which its own parser validates


class SeparatorCheck:
    """Finds split text in the rows of a table whose columns have the given `kinds`.

    A split row still fits the header if its last cells are empty, so the cell count cannot reveal it.
    `top_records` are the first rows of the table. They show whether it pads a column with spaces and whether
    it ends its rows with a separator.
    """

    def __init__(self, separator: str, kinds: Sequence[CellKind], top_records: Sequence[Record]) -> None:
        self._separator, self._kinds = separator, kinds
        self._text_end = max(
            (index + 1 for index, kind in enumerate(kinds) if kind is CellKind.TEXT), default=0
        )
        # A boundary is the index of the cell after a separator.
        self._boundaries = [
            index
            for index in range(1, min(len(kinds), self._text_end + 1))
            if separator != "\t" and CellKind.VALUE not in kinds[index - 1 : index + 1]
        ]
        widths = [len(record.cells) for record in top_records]
        self._has_regular_width = 2 * widths.count(len(kinds)) >= len(widths)
        self._padded_boundaries = {
            index for index in self._boundaries if self._is_padded_column(top_records, index)
        }

    def find_split_text(self, record: Record) -> str | None:
        """Return the text of `record` that seems to be split over two cells, if there is one."""
        cells = [cell.strip() for cell in record.cells]
        is_padded_row = False
        for index in self._boundaries:
            if index >= len(cells) or not (cells[index - 1] and cells[index]):
                continue
            left, right = cells[index - 1 : index + 1]
            if (text := f"{left}{self._separator} {right}") in record.text:
                is_padded_row = is_padded_row or self._is_padded_row(record)
                if not is_padded_row and self._is_split_at_space(cells, index):
                    return text
            elif (text := f"{left}{self._separator}{right}") not in record.text:
                continue  # one of the cells is quoted
            if self._is_overflow(cells, index):
                return text
        return None

    def _is_split_at_space(self, cells: list[str], index: int) -> bool:
        """Return whether the separator and space before `cells[index]` are punctuation within one text.

        Prose has a space after a comma, whereas the other separators of the row have none.
        """
        left, right = cells[index - 1 : index + 1]
        if index in self._padded_boundaries and not (left[0].isupper() and right[0].islower()):
            return False
        is_truncated = self._kinds[index - 1] is CellKind.TEXT and self._kinds[index] is not CellKind.TEXT
        return (is_truncated or any(cells[index + 1 :])) and (right[0].islower() or not _ends_sentence(left))

    def _is_overflow(self, cells: list[str], index: int) -> bool:
        """Return whether text continues into `cells[index]` while a cell overflows the text columns."""
        left, right = cells[index - 1 : index + 1]
        overflow_cell = cells[self._text_end] if self._text_end < len(cells) else ""
        is_within_text = self._kinds[index - 1] is self._kinds[index] is CellKind.TEXT
        if not (overflow_cell and is_within_text) or _ends_sentence(left):
            return False
        if self._has_regular_width and len(cells) > len(self._kinds):
            return True
        continues_number = left[-1].isdigit() and bool(_NUMBER_CONTINUATION.match(right))
        continues_sentence = left[0].isupper() and right[0].islower() and _ends_sentence(right)
        return (continues_number or continues_sentence) and _ends_sentence(overflow_cell) == _ends_sentence(
            right
        )

    def _is_padded_row(self, record: Record) -> bool:
        """Return whether a space follows the separator before each non-empty cell of `record`."""
        cells = [cell for cell in record.cells[1:] if cell.strip()]
        return len(cells) > 1 and all(self._follows_space(cell, record) for cell in cells)

    def _is_padded_column(self, records: Sequence[Record], index: int) -> bool:
        """Return whether a space precedes the cell at `index` in all `records` that fill it."""
        spaces = [
            self._follows_space(cell, record)
            for record in records
            for cell in record.cells[index : index + 1]
            if cell
        ]
        return len(spaces) >= _MIN_PADDED_ROWS and all(spaces)

    def _follows_space(self, cell: str, record: Record) -> bool:
        prefix = cell.partition('"')[0]
        return any(f"{self._separator} {quote}{prefix}" in record.text for quote in ("", '"', " "))


def _ends_sentence(text: str) -> bool:
    return text.rstrip(_CLOSING_MARKS).endswith(_SENTENCE_END)
