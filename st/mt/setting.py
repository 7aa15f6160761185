"""Parses the `mt` setting: one translator for all language pairs, one for each pair, or both."""

import os
import re
from collections.abc import Mapping
from typing import Any

from st.errors import LanguageError
from st.languages import parse_language

ALL_PAIRS = ""  # the key of a translator that is given without a pair
LOCAL_HOSTS = ("localhost", "127.0.0.1", "::1")

MtSetting = str | tuple[str, ...] | None  # each entry is NAME or SOURCE-TARGET=NAME

_ENTRY = re.compile(r"(?:(\w+-[\w-]+)=)?(.*)", re.DOTALL)
_URL = re.compile(r"https?://", re.IGNORECASE)
_LOCAL_HOST = "|".join(re.escape(f"[{host}]" if ":" in host else host) for host in LOCAL_HOSTS)
_LOCAL_URL = re.compile(rf"https?://({_LOCAL_HOST})(:\d+)?(/|\Z)", re.IGNORECASE)


def parse_mt(setting: Any) -> dict[str, str]:
    """Return the translator names by `source-target` or `ALL_PAIRS`. Raise `ValueError` if invalid.

    `setting` is an entry, a list of entries, or a mapping from pairs to names.
    """
    if isinstance(setting, Mapping):
        entries = [(_parse_pair(str(pair)), _parse_name(name)) for pair, name in setting.items()]
    else:
        values = setting if isinstance(setting, list | tuple) else [setting]
        split_entries = [_split_entry(_parse_name(value)) for value in values if value not in (None, "")]
        entries = [(pair and _parse_pair(pair), name) for pair, name in split_entries]
    names: dict[str, str] = {}
    for pair, name in entries:
        if not name:
            raise ValueError(f"{pair} has no model name")
        if names.setdefault(pair, name) != name:
            raise ValueError(f"{pair} has two models" if pair else "give each further model as de-fr=NAME")
    if len(set(filter(is_url, names.values()))) > 1:
        raise ValueError("give at most one chat endpoint")
    return names


def format_mt(names: Mapping[str, str]) -> MtSetting:
    """Invert `parse_mt`. A single entry is a plain string."""
    entries = tuple(f"{pair}={name}" if pair else name for pair, name in sorted(names.items()))
    return entries if len(entries) > 1 else next(iter(entries), None)


def is_url(name: str) -> bool:
    return bool(_URL.match(name))


def is_remote(entry: str) -> bool:
    """Return whether `entry` names a chat endpoint on another machine, which would get text and the key."""
    _, name = _split_entry(entry)
    return is_url(name) and not _LOCAL_URL.match(name)


def _split_entry(entry: str) -> tuple[str, str]:
    """Split `SOURCE-TARGET=NAME` into the pair and the name. The pair is empty if `entry` has none."""
    (pair_and_name, *_) = _ENTRY.findall(entry)
    return pair_and_name


def _parse_pair(pair: str) -> str:
    """Return `pair` with canonical language codes, as `de-fr`. Raise `ValueError` if it is invalid."""
    spellings = pair.split("-")
    if len(spellings) != 2:
        raise ValueError(f"write {pair[:40]!r} as SOURCE-TARGET without regions or scripts, as in de-fr")
    try:
        source, target = map(parse_language, spellings)
    except LanguageError:
        raise ValueError(f"{pair[:40]!r} is not a language pair such as de-fr") from None
    if source == target:
        raise ValueError(f"{pair} needs two different languages")
    return f"{source}-{target}"


def _parse_name(name: Any) -> str:
    """Return the string or path `name` as a string. Raise `ValueError` for any other type."""
    if not isinstance(name, str | os.PathLike):
        raise ValueError("give a model name, a directory or a URL")
    return os.fspath(name)
