"""Reads long recordings that have a segment list and, in each language, one line of text per segment."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from data_prep.corpora.corpus import make_row
from st.audio.spans import Span
from st.manifest import Row
from st.text.lines import read_sentences
from st.text.segment_list import ListedSegment, read_segment_list


def read_segment_rows(
    segment_list: Path,
    text_files: Mapping[str, Path],
    resolve_recording: Callable[[str], Path],
    source: str,
    split: str,
    read_list: Callable[[Path], Iterator[ListedSegment]] = read_segment_list,
) -> Iterator[Row]:
    """Yield a row for each segment that `read_list` parses from the file `segment_list`.

    `text_files` is keyed by language. `resolve_recording` maps a listed recording name to its path.
    """
    segments = list(read_list(segment_list))
    sentences = {
        lang: read_sentences(file, len(segments), f"segments in {segment_list.name}")
        for lang, file in text_files.items()
    }
    recordings = {name: resolve_recording(name) for name in {segment.recording for segment in segments}}
    segment_counts: Counter[str] = Counter()
    for index, (name, start_s, duration_s, speaker) in enumerate(segments):
        yield make_row(
            source,
            {lang: lines[index] for lang, lines in sentences.items()},
            id=f"{recordings[name].stem}_{segment_counts[name]}",
            split=split,
            speaker=speaker,
            audio=Span(str(recordings[name]), start_s, duration_s),
        )
        segment_counts[name] += 1


def parse_interval(start_s: str | float, end_s: str | float) -> tuple[float, float]:
    """Return (start_s, duration_s), with the subtraction's rounding error removed.

    Raises ValueError unless both times are finite numbers.
    """
    if not math.isfinite(duration_s := float(end_s) - float(start_s)):
        raise ValueError(f"start_s={start_s} or end_s={end_s} is not finite")
    return float(start_s), round(duration_s, 7)
