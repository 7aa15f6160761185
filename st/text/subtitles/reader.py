"""Reads SRT and WebVTT files.

The parser is hand-written because pysubs2 drops the cues of Microsoft Teams' unpadded timestamps, discards
speakers, and keeps entities, NOTE blocks and malformed timing lines as cue text.
"""

import html
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from st.errors import DataError
from st.text.encoding import detect_encoding
from st.text.lines import open_binary, read_numbered_lines, read_sample
from st.text.subtitles.cues import Cue
from st.text.tables.rows import CONTROL_SEQUENCE

SUBTITLE_SUFFIXES = (".srt", ".vtt")

_TIMESTAMP = r"(?:(\d{1,4}):)?(\d\d?):(\d\d?)(?:[.,:](\d+))?"
_TIMING_LINE = re.compile(rf"{_TIMESTAMP}\s*[-–—]+>\s*{_TIMESTAMP}(?:\s|$)")
_MALFORMED_TIMING_LINE = re.compile(r"(?=.*->).*\d:\d\d|\d+:\d\d:\d\d[.,]\d+\W+\d+:\d\d")
_NON_CUE_BLOCK = re.compile(r"(WEBVTT|NOTE|STYLE|REGION)(\s|$)")
_VOICE_TAG = re.compile(r"<v(?:\.[^\s<>]+)?\s([^<>]+)>")
_MARKUP = re.compile(
    r"<rt>.{0,99}?</rt>|</?(?:[biusc]|v|em|strong|font|span|lang|ruby)(?:[.\s][^<>]*)?>|<[\d:.]{9,}>|\{\\[^{}]*\}",
    re.IGNORECASE,
)
_LINE_BREAK = re.compile(r"\n|<br\s*/?>|\\N")
_ENTITY = re.compile(r"&#?\w{1,32};")


class _Timestamp(NamedTuple):
    """The fields of a timestamp as written. `hours` and `fraction` may be empty."""

    hours: str
    minutes: str
    seconds: str
    fraction: str

    @property
    def is_unpadded(self) -> bool:
        """Whether it has all four fields and none has a leading zero, as in 0:0:6.90."""
        return len(self.fraction) <= 3 and all(field == "0" or field[:1] not in ("", "0") for field in self)

    @property
    def has_single_digit_field(self) -> bool:
        return 1 in (len(self.minutes), len(self.seconds))

    def to_seconds(self, has_integer_ms: bool) -> float:
        """Convert to seconds. With `has_integer_ms`, an unpadded `fraction` is a count of milliseconds."""
        fraction = self.fraction.zfill(3) if has_integer_ms and self.is_unpadded else self.fraction
        return float(f"{3600 * int(self.hours or 0) + 60 * int(self.minutes) + int(self.seconds)}.{fraction}")


def read_cues(path: Path, lang: str | None = None) -> list[Cue]:
    """Return the cues of `path` sorted by start time, with their line breaks and without markup.

    With `lang`, the file may be in that language's Windows code page. Raise `DataError` if it is invalid.
    """
    encoding = None
    if lang:
        with open_binary(path) as file:
            encoding = detect_encoding(read_sample(file), [lang], str(path))
    blocks = list(_read_cue_blocks(path, encoding))
    has_integer_ms = _has_integer_milliseconds(
        [timestamp for timing, _ in blocks for timestamp in _get_timestamps(timing)]
    )
    cues = (_parse_cue(timing, lines, has_integer_ms) for timing, lines in blocks)
    return sorted((cue for cue in cues if cue.text), key=lambda cue: cue.start_s)


def _read_cue_blocks(path: Path, encoding: str | None) -> Iterator[tuple[re.Match[str], list[str]]]:
    """Yield the match of each timing line in `path`, with the text lines of its cue."""
    timing, is_vtt, has_text = None, False, False
    lines: list[str] = []
    for line_number, line in read_numbered_lines(path, encoding):
        line = CONTROL_SEQUENCE.sub("", line).strip().lstrip("\ufeff")
        is_vtt = is_vtt or (not timing and line.startswith("WEBVTT"))
        if next_timing := _TIMING_LINE.match(line):
            if timing:
                yield timing, _remove_non_cue_blocks(_remove_next_identifier(lines, is_vtt), is_vtt)
            timing, lines = next_timing, []
        elif _MALFORMED_TIMING_LINE.match(line):
            raise DataError(
                f"{path}, line {line_number}: write a cue's times as 00:01:02,500 --> 00:01:04,000."
            )
        else:
            lines.append(line)
            has_text = has_text or bool(line)
    if timing:
        yield timing, _remove_non_cue_blocks(lines, is_vtt)
    elif has_text and not is_vtt:
        raise DataError(f"{path} has no cues with times: give an SRT or WebVTT file.")


def _remove_next_identifier(lines: list[str], is_vtt: bool) -> list[str]:
    """Return `lines` without the number or name of the next cue, which ends them.

    Some files have an empty line after every line.
    """
    if lines and (lines[-1].isdigit() or (is_vtt and lines[-2:-1] == [""])):
        return lines[:-1]
    return lines[:-2] if len(lines) > 3 and lines[-2].isdigit() and not lines[-1] + lines[-3] else lines


def _remove_non_cue_blocks(lines: list[str], is_vtt: bool) -> list[str]:
    """Return the `lines` before the first WebVTT header, NOTE, STYLE or REGION block."""
    block_starts = (
        index for index in range(1, len(lines)) if not lines[index - 1] and _NON_CUE_BLOCK.match(lines[index])
    )
    return lines[: next(block_starts, None)] if is_vtt else lines


def _parse_cue(timing: re.Match[str], lines: list[str], has_integer_ms: bool) -> Cue:
    """Return the cue for `timing` and its text `lines`. It has a speaker if they name exactly one voice."""
    raw_text = "\n".join(lines)
    text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), _MARKUP.sub("", raw_text))
    voices = set(_VOICE_TAG.findall(raw_text))
    start, end = _get_timestamps(timing)
    return Cue(
        start.to_seconds(has_integer_ms),
        end.to_seconds(has_integer_ms),
        "\n".join(filter(None, map(str.strip, _LINE_BREAK.split(text)))),
        html.unescape(voices.pop().strip()) if len(voices) == 1 else "",
    )


def _get_timestamps(timing: re.Match[str]) -> tuple[_Timestamp, _Timestamp]:
    fields = timing.groups("")
    return _Timestamp(*fields[:4]), _Timestamp(*fields[4:])


def _has_integer_milliseconds(timestamps: list[_Timestamp]) -> bool:
    """Return whether the last field is an integer count of milliseconds, as in Microsoft Teams' transcripts.

    The whole file decides, because 0:12:13.90 alone could also have a decimal fraction.
    """
    short_timestamps = [timestamp for timestamp in timestamps if timestamp.has_single_digit_field]
    if short_timestamps:
        return all(timestamp.is_unpadded for timestamp in short_timestamps)
    has_three_digits = any(len(timestamp.fraction) == 3 for timestamp in timestamps)
    return has_three_digits and all(
        timestamp.is_unpadded and len(timestamp.hours) == 1 for timestamp in timestamps
    )
