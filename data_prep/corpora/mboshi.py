"""Mboshi-French: SPLIT/NAME.wav, with its transcript in NAME.mb and its translation in NAME.fr."""

import os
from collections.abc import Iterator
from pathlib import Path

from data_prep.corpora.corpus import Corpus, make_row
from data_prep.corpora.file_names import AUDIO_EXTENSIONS, find_directory_split
from st.audio.spans import Span
from st.manifest import Row
from st.text.lines import open_text

_TEXT_EXTENSIONS = {"mdw": ".mb", "fr": ".fr"}  # not the .cleaned files, which lack case and punctuation
_EXTENSIONS = {*_TEXT_EXTENSIONS.values(), *AUDIO_EXTENSIONS}


def recognises(corpus: Corpus) -> bool:
    return bool(_find_split_directories(corpus))


def read(corpus: Corpus) -> Iterator[Row]:
    """Yield a row for each NAME that has a recording or a text. A missing text is empty."""
    for directory in _find_split_directories(corpus):
        file_names = {name for name in os.listdir(directory) if not name.startswith(".")}  # noqa: PTH208 (faster)
        stems = {stem for stem, extension in map(os.path.splitext, file_names) if extension in _EXTENSIONS}
        for stem in sorted(stems):
            audio_names = (stem + extension for extension in AUDIO_EXTENSIONS)
            audio_name = next((name for name in audio_names if name in file_names), f"{stem}.wav")
            texts = {
                lang: _read_text(directory / (stem + extension)) if stem + extension in file_names else ""
                for lang, extension in _TEXT_EXTENSIONS.items()
            }
            yield make_row(
                "mdw",
                texts,
                id=stem,
                split=find_directory_split(directory.name),
                speaker=stem.partition("_")[0],
                audio=Span(f"{directory}/{audio_name}"),
            )


def _find_split_directories(corpus: Corpus) -> list[Path]:
    directories = [corpus.path, *corpus.find("full_corpus_newsplit/*/", "*/")]
    return [directory for directory in directories if any(directory.glob("*.mb"))]


def _read_text(file: Path) -> str:
    with open_text(file) as stream:
        return stream.read()
