"""MuST-C and mTEDx: SRC-TGT/data/SPLIT holds wav/, and txt/SPLIT.yaml with a text file for each language."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import regex

from data_prep.corpora.corpus import Corpus
from data_prep.corpora.file_names import find_language_pair
from data_prep.corpora.utils.segments import read_segment_rows
from st.manifest import Row, is_training_split

# TED's annotations of non-speech events. Other parentheses hold words of the speaker or the translator.
_EVENT_WORDS = """applause laughter laughs music cheers cheering video audio singing sighs
applaus beifall gelächter lachen musik jubel gelach muziek applaudissements rires rire musique vidéo
aplausos risas risos música vídeo applausi risate musica aplauze râsete muzică potlesk smích hudba
аплодисменты смех музыка видео χειροκρότημα γέλια μουσική alkış alkışlar kahkahalar gülüşmeler müzik
تصفيق ضحك موسيقى تشویق خنده 掌声 鼓掌 笑声 笑 音乐 拍手 音楽""".split()
_EVENT_ANNOTATION = regex.compile(
    r"\s*[(（]\L<words>(?:(?:,| and| und)? \L<words>| ends)*[.!]?[)）]", regex.I, words=_EVENT_WORDS
)


def recognises(corpus: Corpus) -> bool:
    return bool(_find_segment_lists(corpus))


def read(corpus: Corpus) -> Iterator[Row]:
    """Yield a row for each segment. Only training rows lose annotations: test sets stay as published."""
    for segment_list in _find_segment_lists(corpus):
        split, directory = segment_list.stem, segment_list.parents[1]
        files = sorted(segment_list.parent.glob(f"{split}.*"))
        text_files = {lang: file for file in files if (lang := corpus.find_language(file.suffix[1:]))}
        declared_source, _ = find_language_pair(*(parent.name for parent in directory.parents[:2]))
        source = corpus.resolve_source(declared_source, candidates=text_files)
        if corpus.is_requested(source, text_files):
            resolve_recording = partial(_resolve_recording, directory / "wav")
            rows = read_segment_rows(segment_list, text_files, resolve_recording, source, split)
            yield from map(_remove_event_annotations, rows) if is_training_split(split) else rows


def _find_segment_lists(corpus: Corpus) -> list[Path]:
    return corpus.find("txt/*.yaml", "*/txt/*.yaml", "data/*/txt/*.yaml", "*/data/*/txt/*.yaml")


def _resolve_recording(directory: Path, name: str) -> Path:
    """Return the recording `name` in `directory`. mTEDx lists WAV files but contains FLAC files."""
    listed_path = directory / name
    return next(filter(Path.exists, [listed_path, directory / f"{listed_path.stem}.flac"]), listed_path)


def _remove_event_annotations(row: Row) -> Row:
    """Return `row` without annotations such as (Applause) in any of its texts."""

    def clean_text(text: str) -> str:
        return _EVENT_ANNOTATION.sub("", text).strip() if "(" in text or "（" in text else text

    translations = {lang: clean_text(text) for lang, text in row.translations.items()}
    return replace(row, transcript=clean_text(row.transcript), translations=translations)
