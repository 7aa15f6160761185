"""Kaldi and ESPnet data directories: wav.scp, segments, utt2spk, and one text file per language."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from itertools import chain
from pathlib import Path

from data_prep.corpora.corpus import Corpus, make_row
from data_prep.corpora.file_names import find_language_pair, resolve_toolkit_split
from data_prep.corpora.utils.segments import parse_interval
from st.audio.spans import Span
from st.errors import DataError
from st.languages import parse_language
from st.manifest import Row
from st.text.lines import read_numbered_lines

# From the most normalized to the original text. A later variant overrides an earlier one.
_TEXT_VARIANTS = ("text.lc.rm", "text.lc", "text.tc", "text")
_MOSES_ESCAPE = re.compile("&(apos|quot);")


def recognises(corpus: Corpus) -> bool:
    return bool(_find_data_directories(corpus))


def read(corpus: Corpus) -> Iterator[Row]:
    """Yield a row for each utterance that has audio or text."""
    for directory in _find_data_directories(corpus):
        speakers, language_tags = _read_table(directory / "utt2spk"), _read_table(directory / "utt2lang")
        languages_by_tag = {tag: parse_language(tag) for tag in set(language_tags.values())}
        is_multilingual = len(languages_by_tag) > 1
        text_tables, spans = _read_text_tables(corpus, directory), _read_spans(corpus, directory)
        default_source, _ = find_language_pair(directory.name, directory.parent.name)
        split = resolve_toolkit_split(
            directory.name.partition(".")[0], is_given_directly=directory == corpus.path
        )
        for utterance in dict.fromkeys(chain(spans, *text_tables.values())):
            source = corpus.resolve_source(
                languages_by_tag.get(language_tags.get(utterance, ""), default_source),
                candidates=filter(None, text_tables),
            )
            texts = {
                lang or source: table.get(utterance, "")
                for lang, table in text_tables.items()
                if utterance in table or not is_multilingual  # there, a missing line is not an empty text
            }
            speaker = speakers.get(utterance, "")
            yield make_row(
                source,
                texts,
                id=utterance,
                split=split,
                speaker="" if speaker == utterance else speaker,
                audio=spans.get(utterance, Span("")),
            )


def _find_data_directories(corpus: Corpus) -> list[Path]:
    """Return the directories with a wav.scp, except ESPnet's per-language subsets, such as train.en-de.de."""
    directories = [file.parent for file in corpus.find("wav.scp", "*/wav.scp", "data/*/wav.scp")]

    def is_language_subset(directory: Path) -> bool:
        return directory.with_suffix("") in directories and bool(
            corpus.find_language(directory.suffix[1:]) and find_language_pair(directory.stem)[0]
        )

    return [directory for directory in directories if not is_language_subset(directory)]


def _read_table(path: Path) -> dict[str, str]:
    """Return the `KEY VALUE` lines of `path`, if it exists. Raises DataError for conflicting values."""
    table: dict[str, str] = {}
    for line_number, line in read_numbered_lines(path) if path.exists() else ():
        if fields := line.split(maxsplit=1):
            key, value = fields[0], "".join(fields[1:]).strip()
            if table.setdefault(key, value) != value:
                raise DataError(f"{path}, line {line_number}: {key[:60]} is listed twice: keep one.")
    return table


def _read_spans(corpus: Corpus, directory: Path) -> dict[str, Span]:
    """Return the audio span of each utterance, from wav.scp and any `segments` file in `directory`."""
    # Relative paths usually start at the recipe's directory, which is two levels up.
    roots = [*directory.parents[1:2], directory, directory.parent, Path.cwd()]

    def resolve_path(entry: str) -> str:
        if entry.endswith("|"):
            return corpus.resolve_command_output(entry[:-1].strip())
        return corpus.resolve_audio_path(entry, *roots)

    paths = {
        recording: resolve_path(entry) for recording, entry in _read_table(directory / "wav.scp").items()
    }
    segments_file = directory / "segments"
    if not segments_file.exists():
        return {recording: Span(path) for recording, path in paths.items()}
    spans = {}
    for utterance, entry in _read_table(segments_file).items():
        try:
            recording, start, end, *extra_fields = entry.split()
            start_s, duration_s = parse_interval(start, end)
            channel = int(extra_fields[0]) if extra_fields else None
        except ValueError:
            raise DataError(f"{segments_file}: give {utterance} a recording, a start and an end.") from None
        is_open_ended = float(end) == -1
        spans[utterance] = Span(
            paths.get(recording, ""), start_s, None if is_open_ended else duration_s, channel
        )
    return spans


def _read_text_tables(corpus: Corpus, directory: Path) -> dict[str, dict[str, str]]:
    """Return the texts in `directory` by language, then by utterance.

    A file of unknown language comes first, under an empty key.
    """
    suffix = directory.suffix[1:]  # ESPnet has train.en-de, and its subsets train.en-de.en and train.en-de.de
    directory_language = "" if find_language_pair(suffix)[0] else corpus.find_language(suffix) or ""
    files = {}
    for variant in _TEXT_VARIANTS:
        if (directory / variant).exists():
            files[directory_language] = directory / variant
        for file in sorted(directory.glob(f"{variant}.*")):
            is_same_variant = file.stem == variant and file.name not in _TEXT_VARIANTS
            if is_same_variant and (lang := corpus.find_language(file.suffix[1:])):
                files[lang] = file
    return {lang: _read_text_table(files[lang], lang or corpus.source or "en") for lang in sorted(files)}


def _read_text_table(file: Path, lang: str) -> dict[str, str]:
    """Return the texts of `file`, detokenized for `lang` if its name or escapes show Moses tokenization."""
    table = _read_table(file)
    if {"tc", "lc"} & {*file.name.split(".")} or any(map(_MOSES_ESCAPE.search, table.values())):
        return {utterance: _load_detokenizer(lang)(text.split()) for utterance, text in table.items()}
    return table


@cache
def _load_detokenizer(lang: str) -> Callable[[list[str]], str]:
    from sacremoses import MosesDetokenizer  # slow to import

    return MosesDetokenizer(lang).detokenize
