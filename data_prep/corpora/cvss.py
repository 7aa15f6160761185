"""CVSS: SPLIT.tsv lists Common Voice clips with their English text, which SPLIT/CLIP.wav speaks."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

from data_prep.corpora.common_voice import CLIP_NAME, find_release_directory, read_validated_clips
from data_prep.corpora.corpus import Corpus, make_row
from data_prep.corpora.utils.tsv import read_cells, read_first_row
from st.audio.spans import Span
from st.languages import parse_language
from st.manifest import Row


def recognises(corpus: Corpus) -> bool:
    return bool(_find_tables(corpus))


def read(corpus: Corpus) -> Iterator[Row]:
    """Yield a row with English target speech for each clip. Transcripts come from Common Voice."""

    @cache
    def get_validated_clips(directory: Path) -> dict[str, tuple[str, str]]:
        return read_validated_clips(directory) if (directory / "validated.tsv").exists() else {}

    for table in _find_tables(corpus):
        clip_match = CLIP_NAME.fullmatch(read_first_row(table)[0])
        source = corpus.resolve_source(parse_language(clip_match[1]) if clip_match else None)
        if not corpus.is_requested(source, ["en"]):
            continue
        release_directory = find_release_directory(
            corpus, table.parent, clip_match[1] if clip_match else source
        )
        for clip, text, *_ in read_cells(table, 2):
            sentence, speaker = get_validated_clips(release_directory).get(clip, ("", ""))
            yield make_row(
                source,
                {source: sentence, "en": text},
                id=clip.removesuffix(".mp3"),
                split=table.stem,
                speaker=speaker,
                audio=Span(f"{release_directory}/clips/{clip}"),
                target_speech={"en": Span(f"{table.with_suffix('')}/{clip}.wav")},
            )


def _find_tables(corpus: Corpus) -> list[Path]:
    """Return the tables that list MP3 clips and have a directory of the same name."""
    files = [*corpus.find("*.tsv"), *corpus.find("*/*.tsv")]
    files_with_speech = (file for file in files if file.with_suffix("").is_dir())
    return [file for file in files_with_speech if "".join(read_first_row(file)[:1]).endswith(".mp3")]
