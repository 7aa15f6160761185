"""Finds the split in the name of a user's file, where `test` or `dev` may be an ordinary word."""

import re
from pathlib import Path

from data_prep.corpora.corpus import warn_once
from data_prep.corpora.file_names import SPLIT_WORD, find_directory_split, find_split
from st.errors import Setting
from st.languages import find_exact_language
from st.manifest import is_training_split

_QUALIFIERS = frozenset(
    """set split data dataset subset part shard clean other common he st asr mt final new old full all small
    large mini copy v ver version manifest metadata""".split()
)
_WORD = re.compile(r"[a-z]{2}[-_][A-Z]{2}(?![A-Za-z])|[^\W\d_]+")


def find_file_split(file: Path) -> str:
    """Return the split that the name of `file` or of its directory states, or an empty string.

    A split word counts if only qualifiers follow it (calls_dev, test_2024, dev-clean), or if a sibling
    differs only in that word (train_calls and test_calls). It does not count in blood_test_calls.
    """
    matches = list(SPLIT_WORD.finditer(file.name))
    for match in matches:
        if _has_only_qualifiers(file.name[match.end() :]) or _has_sibling_split(file, match):
            return find_split(file.name[match.start() :])
    split = find_directory_split(file.parent.name)
    if matches and not split and not is_training_split(matches[0][0]):
        warn_once(
            "%r in the name of %s is not read as a split: if it is one, give %s.",
            matches[0][0],
            str(file),
            Setting("split"),
        )
    return split


def _has_only_qualifiers(suffix: str) -> bool:
    """Return whether the words of `suffix` before a dot are all qualifiers, letters or languages."""
    words = _WORD.findall(suffix.partition(".")[0])
    return all(len(word) == 1 or word.lower() in _QUALIFIERS or find_exact_language(word) for word in words)


def _has_sibling_split(file: Path, match: re.Match[str]) -> bool:
    """Return whether a sibling of `file` has the same name with another split word at `match`."""
    prefix, suffix = map(re.escape, (file.name[: match.start()], file.name[match.end() :]))
    pattern = re.compile(f"{prefix}{SPLIT_WORD.pattern}{suffix}", re.IGNORECASE)
    return any(sibling != file and pattern.fullmatch(sibling.name) for sibling in file.parent.iterdir())
