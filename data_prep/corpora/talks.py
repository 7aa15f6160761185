"""A directory per talk, named LANG-anything, with the recording, segments.yaml and text.LANG."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path

from data_prep.corpora.corpus import Corpus
from data_prep.corpora.utils.segments import read_segment_rows
from st.errors import DataError, Setting
from st.languages import find_exact_language, parse_language_tag
from st.manifest import Row


def recognises(corpus: Corpus) -> bool:
    return bool(_find_segment_lists(corpus))


def read(corpus: Corpus) -> Iterator[Row]:
    """Yield a row in the split `test` for each segment of each talk."""
    for segment_list in _find_segment_lists(corpus):
        talk = segment_list.parent
        files_by_tag = {
            file.name.removesuffix(".txt")[len("text.") :]: file for file in sorted(talk.glob("text.*"))
        }
        text_files = {lang: file for tag, file in files_by_tag.items() if (lang := corpus.find_language(tag))}
        if not text_files:
            raise DataError(
                t"{talk} has no text.LANG: add one, or name its language with "
                t"{Setting('source')} or {Setting('targets')}."
            )
        declared = _find_source(talk.name, text_files) or _find_source(talk.resolve().name, text_files)
        source = corpus.resolve_source(declared, candidates=text_files)
        if corpus.is_requested(source, text_files):
            yield from read_segment_rows(segment_list, text_files, talk.joinpath, source, "test")


def _find_segment_lists(corpus: Corpus) -> list[Path]:
    return corpus.find("segments.yaml", "*/segments.yaml")


def _find_source(talk_name: str, text_languages: Collection[str]) -> str | None:
    """Return the language that starts `talk_name`, if it is in `text_languages` or only digits follow.

    The conditions exclude names such as my-talk, which start with a language code by chance.
    """
    prefix, *rest = re.split("[-_.]", talk_name)
    if (lang := parse_language_tag(prefix)) in text_languages:
        return lang
    return find_exact_language(prefix) if "".join(rest).isdigit() else None
