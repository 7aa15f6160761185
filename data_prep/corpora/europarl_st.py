"""Europarl-ST: SRC/TGT/SPLIT holds segments.lst and segments.LANG, and SRC/audios holds the speeches."""

from collections.abc import Iterator
from pathlib import Path

from data_prep.corpora.corpus import Corpus
from data_prep.corpora.utils.segments import parse_interval, read_segment_rows
from st.errors import DataError
from st.languages import parse_language
from st.manifest import Row
from st.text.lines import read_numbered_lines
from st.text.segment_list import ListedSegment


def recognises(corpus: Corpus) -> bool:
    return bool(_find_segment_lists(corpus))


def read(corpus: Corpus) -> Iterator[Row]:
    """Yield a row for each segment of the requested language pairs."""
    for segment_list in _find_segment_lists(corpus):
        directory = segment_list.parent
        tags = directory.parents[1].name, directory.parent.name
        source = parse_language(tags[0])
        text_files = {parse_language(tag): directory / f"segments.{tag}" for tag in tags}
        if corpus.is_requested(source, text_files):
            audio_directory = corpus.audio_root or directory.parents[1] / "audios"
            yield from read_segment_rows(
                segment_list, text_files, audio_directory.joinpath, source, directory.name, _read_segments
            )


def _find_segment_lists(corpus: Corpus) -> list[Path]:
    return corpus.find(*(f"{'*/' * depth}segments.lst" for depth in range(4)))


def _read_segments(segment_list: Path) -> Iterator[ListedSegment]:
    """Yield a segment for each line `SPEECH START_S END_S` of `segment_list`."""
    speakers = _read_speakers(segment_list.parent)
    for line_number, line in read_numbered_lines(segment_list):
        try:
            if line.strip():
                speech, start, end = line.split()
                yield ListedSegment(f"{speech}.m4a", *parse_interval(start, end), speakers.get(speech, ""))
        except ValueError:
            raise DataError(
                f"{segment_list}, line {line_number}: give a speech, and a start and an end in seconds."
            ) from None


def _read_speakers(directory: Path) -> dict[str, str]:
    """Return the speaker of each speech, or nothing unless the two lists in `directory` are parallel."""
    speeches, speakers = (
        [line.strip() for _, line in read_numbered_lines(file)] if file.exists() else []
        for file in (directory / "speeches.lst", directory / "speakers.lst")
    )
    return dict(zip(speeches, speakers, strict=True)) if len(speeches) == len(speakers) else {}
