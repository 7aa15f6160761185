"""The interface of a corpus reader: the `Layout` protocol, its `Corpus` argument, and `make_row`."""

import logging
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Protocol

from data_prep.corpora.audio_paths import AudioPathResolver
from st.errors import DataError, Setting
from st.languages import find_exact_language, parse_language_tag
from st.manifest import Row
from st.text.tables.rows import remove_invisible_characters

log = logging.getLogger(__name__)

_TWO_LETTER_TAG = re.compile(r"[A-Za-z]{2}([-_][\w-]+)?")
_CONTROL_CHARACTER = re.compile("[\0-\b\x0e-\x1f\ufeff]")
_NON_LANGUAGE_EXTENSIONS = ("bak", "sh")  # file extensions that are also language codes

type DropCallback = Callable[[Row, str, str], None]  # (dropped row, reason, detail)


class Layout(Protocol):
    """The reader of one corpus layout: a module, or a class that takes no arguments."""

    def recognises(self, corpus: Corpus) -> bool:
        """Return whether `corpus.path` has this layout."""

    def read(self, corpus: Corpus) -> Iterator[Row]:
        """Yield rows from `make_row`, with absolute audio paths. Raises DataError for invalid metadata.

        Missing or damaged audio is not an error here, because the audio checks report it for each row.
        """


@dataclass(frozen=True)
class Corpus:
    """The location of a corpus, with the languages and options that the user requested."""

    path: Path  # an absolute file or directory
    source: str | None = None
    targets: tuple[str, ...] = ()  # empty selects every target language
    audio_root: Path | None = None  # the directory of the recordings, if they are stored separately
    # Schedules a shell command and returns the path of its output. None forbids commands.
    register_command: Callable[[str], str] | None = None
    # Receives the rows that a layout omits. If it is None, a malformed row raises DataError.
    on_dropped: DropCallback | None = None
    _audio_paths: AudioPathResolver = field(default_factory=AudioPathResolver)

    def find(self, *patterns: str) -> list[Path]:
        """Return the sorted matches of the first glob in `patterns` that has any, without hidden files.

        If `path` is a file, it is matched itself, ignoring the case of its extension.
        """
        if not self.path.is_dir():
            normalized = self.path.with_suffix(self.path.suffix.lower())
            return [self.path] if any(map(normalized.match, patterns)) else []
        for pattern in patterns:
            if matches := sorted(path for path in self.path.glob(pattern) if not path.name.startswith(".")):
                return matches
        return []

    def is_requested(self, source: str, targets: Collection[str]) -> bool:
        """Return whether data from the language `source` into any of `targets` matches the request."""
        if self.source not in (None, source):
            return False
        return not self.targets or source in self.targets or any(lang in targets for lang in self.targets)

    def find_language(self, word: str) -> str | None:
        """Return the code of the language that `word`, part of a file name or a heading, names, or None.

        A rare language counts only if it was requested, because `wav` and `txt` are language codes too.
        """
        code = parse_language_tag(word)
        if code and (code == self.source or code in self.targets):
            return code
        if word.lower() in _NON_LANGUAGE_EXTENSIONS:
            return None
        return code if _TWO_LETTER_TAG.fullmatch(word) else find_exact_language(word)

    def resolve_source(self, declared: str | None = None, candidates: Iterable[str] = ()) -> str:
        """Return the source language, or raise DataError if it is unknown.

        It is the one that the corpus `declared`, or else the requested one, or else the only one of
        `candidates` that is not a requested target.
        """
        non_targets = {*candidates} - {*self.targets} if self.targets else set()
        if source := declared or self.source or (non_targets.pop() if len(non_targets) == 1 else None):
            return source
        raise DataError(t"{self.path} does not say which language is the source: give {Setting('source')}.")

    def resolve_target(self, declared: str | None = None) -> str:
        """Return the `declared` target language, or else the only requested one, or raise DataError."""
        if declared or len(self.targets) == 1:
            return declared or self.targets[0]
        raise DataError(
            t"{self.path} does not say which language it is translated into: give one {Setting('targets')}."
        )

    def resolve_command_output(self, command: str) -> str:
        """Return the future path of the audio that the shell `command` prints.

        Raises DataError unless the user allowed commands.
        """
        if not self.register_command:
            raise DataError(
                t"{self.path} gets its audio from shell commands, such as {command[:60]!r}: "
                t"if you trust them, prepare the corpus with {Setting('run_commands')}."
            )
        return self.register_command(command)

    def resolve_audio_path(self, listed_path: str, *directories: Path) -> str:
        """Return the absolute path of the recording `listed_path`, under `audio_root` or `directories`."""
        roots = [self.audio_root, *directories] if self.audio_root else directories
        return self._audio_paths.resolve(listed_path, roots)


def make_row(source: str, texts: Mapping[str, str], **fields: Any) -> Row:
    """Return a row with normalized `texts`, which are keyed by language. That of `source` is the transcript.

    `fields` are the other fields of `Row`, such as `id`, `split`, `speaker` and `audio`.
    """
    normalized = {lang: _normalize_text(text) for lang, text in texts.items()}
    fields |= {key: _replace_surrogates(fields[key]) for key in ("id", "speaker", "split") if key in fields}
    return Row(source=source, transcript=normalized.pop(source, ""), translations=normalized, **fields)


@cache
def warn_once(message: str, *arguments: str | Setting) -> None:
    """Log a warning once per process, because a corpus may be read several times."""
    log.warning(message, *arguments)


def _normalize_text(text: str) -> str:
    """Return `text` in NFC, with single spaces and without control characters."""
    if not text.isprintable():
        text = _replace_surrogates(
            remove_invisible_characters(text) if _CONTROL_CHARACTER.search(text) else text
        )
    return unicodedata.normalize("NFC", " ".join(text.split()))


def _replace_surrogates(text: str) -> str:
    """Replace lone surrogates, from JSON escapes or non-UTF-8 file names, which UTF-8 cannot encode."""
    return text if text.isascii() else text.encode(errors="replace").decode()
