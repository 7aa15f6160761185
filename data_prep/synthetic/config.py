"""The configs of `st distil`, `st back-translate` and `st synthesise`.

In each, `data` has the input files or directories, and `output` gets one manifest for each input file.
"""

from dataclasses import dataclass
from pathlib import Path

from st.errors import ConfigError, Setting

DEFAULT_BEAM_SIZE = 4

_MAX_COPIES = 100


@dataclass(frozen=True, kw_only=True)
class DistillationConfig:
    data: tuple[Path, ...]
    output: Path
    mt: str  # the teacher
    target: str  # the language of its translations
    beam: int = DEFAULT_BEAM_SIZE


@dataclass(frozen=True, kw_only=True)
class BackTranslationConfig:
    data: tuple[Path, ...]
    output: Path
    mt: str  # a translator from `target` into `source`
    source: str  # the language to generate
    target: str  # the language of the input text
    beam: int = DEFAULT_BEAM_SIZE


@dataclass(frozen=True, kw_only=True)
class SynthesisConfig:
    """Raises `ConfigError` if a value or a combination is invalid."""

    data: tuple[Path, ...]
    output: Path
    target: str | None = None  # the language whose text is synthesized; None for the transcripts
    voices: tuple[str, ...] = ()  # Piper voices
    variants: tuple[str, ...] = ()  # espeak-ng voice variants
    copies: int = 1  # the number of rows that are synthesized from each transcript
    seed: int = 1

    def __post_init__(self) -> None:
        if self.target and (self.variants or self.copies != 1):
            raise ConfigError(
                t"{Setting('target')} has one voice, which reads each text once: "
                t"drop {Setting('variants')} and {Setting('copies')}."
            )
        if self.voices and self.variants:
            raise ConfigError(
                t"{Setting('variants')} are espeak-ng's, and {Setting('voices')} is Piper's: "
                t"give only one of them."
            )
        if not 1 <= self.copies <= _MAX_COPIES:
            raise ConfigError(
                t"{Setting('copies')} cannot be {self.copies}: give a number from 1 to {_MAX_COPIES}."
            )
