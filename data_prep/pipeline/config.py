"""The configuration of `st prepare`. docs/data.md describes each setting."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from st.errors import ConfigError, Setting, describe_unknown_name

FILTERS = ("empty", "duration", "length-ratio", "speech-rate", "language", "silence", "duplicate", "overlap")
SPLIT_UNITS = ("speaker", "sentence")
VOCABULARIES = ("unigram", "bpe", "char")
EXPORTS = ("lhotse", "kaldi")

SPLIT_NAME = re.compile(r"\w[\w .+-]{0,99}")  # it becomes a file name
_HOLD_OUT_ENTRY = re.compile(
    rf"(?P<split>{SPLIT_NAME.pattern})="
    r"(?:(?P<count>[1-9]\d{0,11})|(?P<percent>\d+|\d*\.\d+)%|(?P<fraction>0?\.\d+))"
)


@dataclass(frozen=True, kw_only=True)
class PreparationConfig:
    """Each field is a flag and a recipe key. Raises ConfigError for an invalid value, reading no file."""

    corpora: Sequence[Path]
    output: Path
    source: str | None = None
    targets: Sequence[str] = ()  # empty keeps every translation
    layout: str | None = None  # None detects it
    workers: int | None = None  # None is one process per core

    audio_root: Path | None = None
    skip_audio_checks: bool = False
    run_commands: bool = False  # allow the shell commands that a corpus lists
    features: bool = False

    filters: Sequence[str] = tuple(name for name in FILTERS if name not in ("language", "silence"))
    filter_all_splits: bool = False
    min_duration: float = 0.1  # in seconds
    max_duration: float = 60
    max_length_ratio: float = 4
    min_speech_rate: float = 0  # in characters per second
    max_speech_rate: float = 50

    split: str = "train"  # for rows that have none
    hold_out: Sequence[str] = ()  # entries such as valid=5% and test=500
    split_by: str | None = None  # one of SPLIT_UNITS; None prefers speakers
    seed: int = 0

    vocabulary: str | None = None  # one of VOCABULARIES
    vocabulary_size: int = 8000
    separate_vocabularies: bool = False
    exports: Sequence[str] = ()

    def __post_init__(self) -> None:
        for kind, names, known in (
            ("filter", self.filters, (*FILTERS, "all", "none")),
            ("export", self.exports, EXPORTS),
        ):
            for name in names:
                if name not in known:
                    raise ConfigError(describe_unknown_name(kind, name, known))
        self._validate_values()
        self.parse_hold_out_sizes()

    def is_filter_enabled(self, name: str) -> bool:
        return name in self.filters or "all" in self.filters

    def parse_hold_out_sizes(self) -> dict[str, float]:
        """Return the size of each split in `hold_out`: a row count or, below 1, a fraction of the rows."""
        sizes = {}
        for entry in self.hold_out:
            match = _HOLD_OUT_ENTRY.fullmatch(entry.strip())
            fraction = float(match["fraction"] or 0) + float(match["percent"] or 0) / 100 if match else 0
            if (
                not match
                or match["split"].lower().startswith("train")
                or not (match["count"] or 0 < fraction < 1)
            ):
                raise ConfigError(f"Cannot hold out {entry[:40]!r}: write it as valid=5% or test=500.")
            if (split := match["split"]) in sizes:
                raise ConfigError(
                    t"{Setting('hold_out')} names the split {split} twice: give one size for it."
                )
            sizes[split] = fraction or int(match["count"])
        return sizes

    def _validate_values(self) -> None:
        """Raise ConfigError for a number outside its range, or for settings that conflict."""
        if self.workers is not None and not 1 <= self.workers <= 1024:
            raise ConfigError(t"Give {Setting('workers')} from 1 to 1024, not {self.workers}.")
        if self.features and self.skip_audio_checks:
            raise ConfigError(t"{Setting('features')} needs audio: drop {Setting('skip_audio_checks')}.")
        for min_name, max_name in (("min_duration", "max_duration"), ("min_speech_rate", "max_speech_rate")):
            minimum, maximum = getattr(self, min_name), getattr(self, max_name)
            if not 0 <= minimum < maximum:
                raise ConfigError(
                    t"{Setting(min_name, minimum)} must be at least 0 and below {Setting(max_name, maximum)}."
                )
        if not self.max_length_ratio >= 1:
            raise ConfigError(t"Give {Setting('max_length_ratio')} 1 or more, not {self.max_length_ratio}.")
        if not 0 < self.vocabulary_size < 2**31:
            raise ConfigError(t"Give {Setting('vocabulary_size')} a number of pieces, such as 8000.")
        if self.separate_vocabularies and not self.vocabulary:
            raise ConfigError(
                t"{Setting('separate_vocabularies')} needs {Setting('vocabulary')} unigram, bpe or char."
            )
        if self.split_by and not self.hold_out:
            raise ConfigError(
                t"{Setting('split_by')} needs splits to make: add {Setting('hold_out', 'valid=5%')}."
            )
