"""Parses the times in a user's table."""

import re
from unicodedata import normalize

_TIME = re.compile(r"(-?)(?:(?:(\d{1,9}):)?(\d{1,9}):)?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d\d?)?(?:s|sec)?")
_GROUPED_THOUSANDS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")


class TimeParser:
    """Parses times such as 62.5, 62,5 or 1:02.5. All times of a table must use one decimal mark."""

    def __init__(self) -> None:
        self._decimal_mark = ""

    def parse_seconds(self, cell: str, unit_s: float) -> float:
        """Return `cell` in seconds, where a plain number counts units of `unit_s`.

        Raises ValueError if `cell` is invalid or ambiguous.
        """
        if not (match := _TIME.fullmatch(re.sub(r"[\s'’]", "", normalize("NFKC", cell)))):
            raise ValueError(f"{cell[:40]!r} is not a time: write seconds, as in 62.5, or 0:01:02.5")
        sign, hours, minutes, number, exponent = match.groups("")
        marks = re.findall("[.,]", number)
        if (grouped := _GROUPED_THOUSANDS.fullmatch(number)) and (len(marks) > 1 or unit_s < 1):
            if len(marks) == 1:
                raise ValueError(
                    f"{cell!r} may be thousands or a fraction: write whole milliseconds without a separator"
                )
            number = number.replace(grouped[1], "")
            marks = re.findall("[.,]", number)
        if len(marks) > 1 or (marks and self._decimal_mark not in ("", marks[0])):
            raise ValueError(
                f"{cell[:40]!r} mixes points and commas with the other times: use one decimal mark"
            )
        self._decimal_mark = "".join(marks) or self._decimal_mark
        seconds = float(number.replace(",", ".") + exponent) * (1 if minutes else unit_s)
        return round((3600 * int(hours or 0) + 60 * int(minutes or 0) + seconds) * (-1 if sign else 1), 7)
