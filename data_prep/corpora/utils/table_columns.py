"""Infers the role of each column of a user's table from its heading."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from data_prep.corpora.corpus import Corpus
from st.languages import find_exact_language
from st.text.tables.headings import parse_heading

TEXT_ROLES = ("transcript", "translation", "text")  # "text" has a language, which may be source or target
TIME_ROLES = ("start", "end", "duration")

_HEADINGS_BY_ROLE = {
    "audio": "audio, audio file, audio path, audio filepath, path, file, file name, filename, file path, "
    "filepath, wav, wav file, wav filename, recording, clip",
    "transcript": "transcript, transcription, sentence, text, source, src, source text, src text, original",
    "translation": "translation, target, tgt, target text, tgt text, translated text, reference",
    "source": "source language, source lang, src lang, language, lang",
    "target": "target language, target lang, tgt lang",
    "speaker": "speaker, speaker id, speaker name, spk, client id",
    "split": "split, set, subset, partition",
    "id": "id, utterance id, utt id, segment id",
    "start": "start, start time, begin, begin time, from, onset, offset",
    "end": "end, end time, stop, to",
    "duration": "duration, length",
    "": "no, nr, number",  # row numbers, although `no` and `nr` are also language codes
}
_ROLES_BY_HEADING = {
    heading: role for role, headings in _HEADINGS_BY_ROLE.items() for heading in headings.split(", ")
}
_UNITS_S = {"s": 1, "sec": 1, "secs": 1, "seconds": 1, "ms": 0.001, "msec": 0.001, "milliseconds": 0.001}
_ELAN_TIME_FORMAT = re.compile(r" - (hh:mm:)?ss\.ms(ec)?$")
_TIME_WORDS = {"start", "begin", "end", "stop", "onset"}
_LANGUAGE_CODE = re.compile(r"[a-z]{2}([-_][A-Za-z]{2})?")
_MAX_HEADING_WORDS = 4


@dataclass(frozen=True)
class Column:
    role: str  # empty if the column is ignored
    lang: str = ""  # the language of a text column, if its heading names one
    unit_s: float = 1  # the unit of a time column


def infer_columns(corpus: Corpus, headings: Sequence[str], top_rows: Sequence[Sequence[str]]) -> list[Column]:
    """Return a column for each of `headings`, resolving ambiguous ones from the others and from `top_rows`.

    Raises ValueError for an unknown heading that seems to hold times, which must not be ignored.
    """
    columns = [parse_column(corpus, heading) for heading in headings]
    heading_words = list(map(_split_words, headings))
    for index, words in enumerate(heading_words):
        role = columns[index].role
        other_roles = {column.role for column in columns[:index] + columns[index + 1 :]}
        cells = [row[index].strip() for row in top_rows if index < len(row) and row[index].strip()]
        if words == ["offset"] and ["onset"] in heading_words:
            columns[index] = Column("end")
        elif words in (["source"], ["src"], ["target"], ["tgt"]):
            if cells and all(_LANGUAGE_CODE.fullmatch(cell) and find_exact_language(cell) for cell in cells):
                columns[index] = Column("source" if role == "transcript" else "target")
            elif role in other_roles or sum(column.role == "text" for column in columns) > 1:
                columns[index] = Column("")
        elif not role and _TIME_WORDS & {*words} and "audio" in other_roles and "start" not in other_roles:
            raise ValueError(f"{headings[index][:40]!r} seems to hold times: call such columns start and end")
    return columns


def parse_column(corpus: Corpus, heading: str) -> Column:
    """Return the column that `heading` describes on its own, such as `start_ms` or `German translation`."""
    words = _split_words(heading)
    if (role := _ROLES_BY_HEADING.get(" ".join(words))) is not None:
        return Column(role)
    if not 0 < len(words) <= _MAX_HEADING_WORDS:
        return Column("")
    for role_words, qualifier in ((words[:-1], words[-1]), (words[1:], words[0])):
        role = _ROLES_BY_HEADING.get(" ".join(role_words), "")
        if role in TIME_ROLES and qualifier in _UNITS_S:
            return Column(role, unit_s=_UNITS_S[qualifier])
        if role in TEXT_ROLES and qualifier != "id" and (lang := corpus.find_language(qualifier)):
            return Column("text" if role_words in (["text"], ["sentence"]) else role, lang)
    lang = corpus.find_language(heading.strip()) or parse_heading(heading).text_language
    return Column("text", lang) if lang else Column("")


def _split_words(heading: str) -> list[str]:
    """Return the lowercase words of `heading`, split at punctuation and at camel-case boundaries."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])|(?<=[a-z])(?=ID)", " ", _ELAN_TIME_FORMAT.sub("", heading))
    return re.findall(r"[^\W_]+", spaced.lower())
