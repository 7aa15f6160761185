"""The configuration of an evaluation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from st.errors import ConfigError, Setting

DEFAULT_JUDGE = "small"
DEFAULT_SEED = 12345


@dataclass(frozen=True, kw_only=True)
class EvaluationConfig:
    """What to run and how to score it. Raises `ConfigError` for an invalid combination, reading no file."""

    # The test set: `data`, or else `references` and `segments`, or else the references in a SimulEval log.
    data: Sequence[Path] = ()  # manifests or corpora
    references: Sequence[Path] = ()  # each file is one reference set
    segments: Path | None = None  # the times of the sentences in `references`
    source: str | None = None
    target: str | None = None
    split: str | None = None
    layout: str | None = None  # the corpus layout of `data`; None detects it

    # The systems to run. Live runs sweep every combination of `policies` and `latencies`.
    systems: Sequence[str] = ()  # built-in names or system files
    system_settings: Mapping[str, Any] = field(default_factory=dict)  # override those of every system
    live: bool = False  # implied by `policies` and `latencies`
    policies: Sequence[str] = ()
    latencies: Sequence[str | float] = ()
    whole_talks: bool = False
    # Also run each system offline, and each cascade on the reference transcripts. If no system is named,
    # run both a direct system and a cascade where both exist.
    is_comparison: bool = False
    cluster: str | None = None  # the address of a Ray cluster

    # Another toolkit's output.
    hypotheses: Sequence[Path] = ()
    keep_elapsed: bool = False  # do not correct the compute times of a long-form SimulEval log

    # Scoring.
    metrics: Sequence[str] = ()  # names in the metric registry, in addition to the default ones
    tokenizer: str | None = None  # sacreBLEU's, for BLEU
    plain: bool = False  # ignore case and punctuation
    comet: str | None = None  # the COMET model
    subtitles: Path | None = None  # the reference subtitles, for SubER
    speak: bool = False  # synthesize the text, for ASR-BLEU
    voices: Sequence[str] = ()
    judge: str = DEFAULT_JUDGE  # the ASR model that transcribes speech output
    seed: int = DEFAULT_SEED  # for resampling and speech synthesis

    output_directory: Path | None = None

    def __post_init__(self) -> None:
        if self.data and (self.references or self.segments):
            raise ConfigError(
                t"A manifest has its own references: "
                t"leave out {Setting('references')} and {Setting('segments')}."
            )
        if not self.data and (self.systems or not self.hypotheses):
            raise ConfigError(
                t"Give a manifest or a corpus to run a system on, or {Setting('hypotheses')} to score."
            )
        if not (self.data or self.target):
            raise ConfigError(
                t"Give {Setting('target')}, the language of the references: the scores depend on it."
            )
        if self.seed < 0:
            raise ConfigError(t"{Setting('seed')} cannot be negative.")

    @property
    def has_live_runs(self) -> bool:
        return bool(self.live or self.policies or self.latencies)
