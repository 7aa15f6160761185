"""The configs of `st units` and `st vocode`."""

from dataclasses import dataclass
from pathlib import Path

from st.errors import ConfigError, Setting

_MAX_CODEBOOK_SIZE = 2000  # k-means needs about 5 GB at this size


@dataclass(frozen=True)
class ClusteringConfig:
    """The settings of a new codebook. The field names are keys in its stored provenance."""

    layer: int = 6  # of the encoder, counted from 1
    size: int = 200  # the number of units
    seed: int = 1

    def __post_init__(self) -> None:
        if not 2 <= self.size <= _MAX_CODEBOOK_SIZE:
            raise ConfigError(
                t"{Setting('size')} cannot be {self.size}: give a number from 2 to {_MAX_CODEBOOK_SIZE}."
            )
        if not 0 <= self.seed < 2**31:
            raise ConfigError(
                t"{Setting('seed')} cannot be {self.seed}: give a number from 0 to {2**31 - 1}."
            )


@dataclass(frozen=True, kw_only=True)
class UnitExtractionConfig:
    data: tuple[Path, ...]  # manifests, or directories of them
    output: Path
    target: str  # the language of the speech
    codebook: ClusteringConfig | Path  # how to fit a new codebook, or the path of an existing one
    encoder: str | None = None  # by default, that of the existing codebook
    device: str | None = None


@dataclass(frozen=True, kw_only=True)
class ResynthesisConfig:
    data: Path  # a manifest with units
    vocoder: str
    output: Path
