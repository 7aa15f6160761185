"""Lhotse's cut manifests. They are parsed here because importing lhotse would import torch."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from data_prep.corpora.corpus import Corpus, make_row
from data_prep.corpora.file_names import find_directory_split, find_split
from st.audio.spans import Span
from st.errors import DataError
from st.languages import parse_language_cached
from st.manifest import Row
from st.text.lines import read_numbered_lines

type JsonObject = dict[str, Any]


def recognises(corpus: Corpus) -> bool:
    return bool(_find_cut_files(corpus))


def read(corpus: Corpus) -> Iterator[Row]:
    """Yield a row for each supervision. Raises DataError for a mixed, padded or augmented cut."""
    for file in _find_cut_files(corpus):
        stem = re.sub(r"[-_.]?cuts|\.jsonl.*", "", file.name)
        split = find_split(stem) or find_directory_split(file.parent.name)
        for line_number, line in read_numbered_lines(file):
            try:
                if line.strip():
                    yield from _parse_cut(corpus, json.loads(line), file.parent, split)
            except LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError:
                raise DataError(
                    f"{file}, line {line_number}: it is not a plain cut of a recording in a file: "
                    "give cuts from before mixing, padding or augmentation."
                ) from None


def has_cuts(file: Path) -> bool:
    """Return whether the first line of the JSONL `file` is a Lhotse cut."""
    return any('"supervisions":' in line for _, line in islice(read_numbered_lines(file), 1))


def _find_cut_files(corpus: Corpus) -> list[Path]:
    return list(filter(has_cuts, corpus.find("*.jsonl.gz", "*.jsonl", "*/*.jsonl.gz", "*/*.jsonl")))


def _parse_cut(corpus: Corpus, cut: JsonObject, directory: Path, split: str) -> Iterator[Row]:
    """Yield a row for each supervision of `cut`, which comes from a file in `directory`."""
    if any(transform["name"] != "Resample" for transform in cut["recording"].get("transforms") or ()):
        raise ValueError("a transform changes the recording's times")
    for supervision in cut["supervisions"]:
        path, channel = _resolve_audio(corpus, cut["recording"], supervision.get("channel", 0), directory)
        source, texts = _parse_texts(corpus, supervision)
        start_s = round(float(cut["start"]) + float(supervision["start"]), 7)
        yield make_row(
            source,
            texts,
            id=str(supervision["id"]),
            split=split,
            speaker=str(supervision.get("speaker") or ""),
            audio=Span(path, start_s, float(supervision["duration"]), channel),
        )


def _resolve_audio(
    corpus: Corpus, recording: JsonObject, requested_channels: int | list[int], directory: Path
) -> tuple[str, int | None]:
    """Return the file of `recording` with `requested_channels`, and the channel in it (None mixes all).

    A recording may store each of its channels in a separate file.
    """
    channels = requested_channels if isinstance(requested_channels, list) else [requested_channels]
    sources_by_channel = {
        channel: source for source in recording["sources"] for channel in source["channels"]
    }
    source = sources_by_channel[channels[0]]
    channel = source["channels"].index(channels[0]) if len(channels) == 1 < len(source["channels"]) else None
    if source["type"] == "command":
        return corpus.resolve_command_output(source["source"]), channel
    if source["type"] != "file":
        raise ValueError("the audio source is remote or in memory")
    return corpus.resolve_audio_path(source["source"], directory, *directory.parents[:2], Path.cwd()), channel


def _parse_texts(corpus: Corpus, supervision: JsonObject) -> tuple[str, dict[str, str]]:
    """Return the source language of `supervision`, and its texts by language."""
    text = supervision.get("text") or ""
    lang = parse_language_cached(supervision["language"]) if supervision.get("language") else None
    translations = (supervision.get("custom") or {}).get("translated_text")
    if translations is None:  # `text` may be the translation, as in Lhotse's MuST-C recipe
        source = corpus.resolve_source(None if lang in corpus.targets else lang)
        is_translation = not lang and len(corpus.targets) == 1
        return source, {lang or (corpus.resolve_target() if is_translation else source): text}
    source = corpus.resolve_source(lang)
    if isinstance(translations, str):
        translations = {corpus.resolve_target(): translations}
    return source, {source: text} | {parse_language_cached(tag): value for tag, value in translations.items()}
