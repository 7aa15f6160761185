"""Reads a YAML list of the segments of long recordings, as MuST-C writes it."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import yaml

from st.errors import DataError
from st.text.yaml_file import make_yaml_error, open_yaml

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


class ListedSegment(NamedTuple):
    """One entry of a segment list. `recording` is the file name as the list gives it."""

    recording: str
    start_s: float
    duration_s: float
    speaker: str


def read_segment_list(path: Path) -> Iterator[ListedSegment]:
    """Yield the segments that the file `path` lists. Raise `DataError` for an invalid entry."""
    for line_number, entry in _parse_entries(path):
        try:
            start_s, duration_s = float(entry["offset"]), float(entry["duration"])
            if not math.isfinite(start_s + duration_s):
                raise ValueError
            yield ListedSegment(entry["wav"], start_s, duration_s, entry.get("speaker_id", ""))
        except KeyError, ValueError:
            raise DataError(
                f"{path}, line {line_number}: give each segment a wav, "
                "and an offset and a duration in seconds."
            ) from None


def _parse_entries(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield the line number and the fields of each mapping in `path`.

    This reads the parser's events, because loading MuST-C's list as a document takes a gigabyte.
    """
    scalars: list[str] = []
    depth = 0
    with open_yaml(path) as file:
        for event in yaml.parse(file, _LOADER):
            if isinstance(event, yaml.ScalarEvent):
                scalars.append(event.value)
            elif isinstance(event, yaml.CollectionStartEvent):
                depth += 1
            elif isinstance(event, yaml.CollectionEndEvent):
                depth -= 1
            if depth > 2 or isinstance(event, yaml.AliasEvent):
                raise make_yaml_error("a segment takes only plain values, with no list or alias", event)
            if isinstance(event, yaml.MappingEndEvent) and event.start_mark:
                yield event.start_mark.line + 1, dict(zip(scalars[::2], scalars[1::2], strict=False))
                scalars.clear()
