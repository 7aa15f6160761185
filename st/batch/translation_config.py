"""The typed config of a batch translation. It imports nothing heavy, because `st --help` loads it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

OUTPUT_FORMATS = ("txt", "srt", "vtt", "json")


@dataclass(frozen=True, kw_only=True)
class TranslationConfig:
    """What to translate, with which system, and where to write it. docs/files.md explains each setting."""

    files: Sequence[Path]  # recordings, or directories of them
    targets: Sequence[str]
    source: str | None = None  # None detects it
    audio_track: str | None = None  # an index or a language
    format: str | None = None  # None follows the extension of `output`
    output: str | None = None  # a string, as a trailing slash marks a directory; None is standard output
    mark_doubtful: bool = False
    speak: str | None = None  # the WAV file or the directory for dubbed speech
    voices: Sequence[str] = ()
    cluster: str | None = None  # a Ray cluster's HOST:PORT, or "auto"; None works in this process
    system: str = "auto"  # a built-in name, a YAML file or a directory
    system_settings: Mapping[str, Any] = field(default_factory=dict)  # these override those of `system`
