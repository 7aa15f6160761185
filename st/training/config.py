"""The configs of `st train` and `st combine`. Each field is an option and a key of a recipe's stage."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from itertools import chain
from math import inf
from pathlib import Path
from string.templatelib import Template
from typing import Any

from st.errors import ConfigError, Setting, describe_unknown_name

TASKS = ("st", "asr", "mt", "restore", "s2u", "vocoder")
LAUNCHER_PID_VARIABLE = "ST_TRAIN_LAUNCHER"  # holds the PID of the process that started torchrun
# These fields control how a run executes. They are left out of its cache key.
RUNTIME_FIELDS = ("output", "device", "threads", "workers", "processes", "save_minutes")


@dataclass(frozen=True)
class OptionSpec:
    """The documentation and the valid values of one field of `TrainingConfig`."""

    group: str
    description: str
    minimum: float
    maximum: float
    choices: tuple[str, ...]


def _define_option(
    group: str,
    default: Any,
    description: str,
    minimum: float = 0,
    maximum: float = 2**31,
    choices: tuple[str, ...] = (),
) -> Any:
    """Return a dataclass field with `default`, and with an `OptionSpec` in its metadata."""
    return field(
        default=default, metadata={"spec": OptionSpec(group, description, minimum, maximum, choices)}
    )


@dataclass(frozen=True, kw_only=True)
class TrainingConfig:
    """The settings of one training run. Raises `ConfigError` if a value or a combination is invalid."""

    data: tuple[Path, ...]
    output: Path

    valid: tuple[Path, ...] = _define_option("data", (), "validation manifests (default: valid.jsonl)")
    back_translated: tuple[Path, ...] = _define_option(
        "data", (), "more manifests, whose source text is tagged as synthetic"
    )
    task: tuple[str, ...] = _define_option(
        "data", ("st",), "st, asr, mt, restore, s2u or vocoder; several with weights, as in st,asr=0.3"
    )
    source: tuple[str, ...] = _define_option("data", (), "source languages (default: all in the data)")
    target: tuple[str, ...] = _define_option("data", (), "target languages (default: all in the data)")
    reverse: bool = _define_option("data", False, "with mt, translate from the target into the source")
    plain: tuple[str, ...] = _define_option("data", (), "languages to learn without case or punctuation")
    temperature: float = _define_option(
        "data", 1.0, "above 1, rare language pairs are sampled more often", 1, 100
    )
    vocabulary: Path | None = _define_option(
        "data", None, "SentencePiece model from `st prepare` (default: train one)"
    )
    vocabulary_size: int = _define_option("data", 1000, "maximum size of a new vocabulary", 8, 500_000)

    encoder: str = _define_option(
        "model", "conformer", "speech encoder type", choices=("conformer", "transformer")
    )
    width: int = _define_option("model", 192, "model dimension", 8, 8192)
    heads: int = _define_option("model", 4, "attention heads", 1, 128)
    hidden_size: int = _define_option("model", 512, "feed-forward dimension", 8, 65_536)
    encoder_layers: int = _define_option("model", 6, "layers of the speech encoder", 1, 128)
    text_layers: int = _define_option("model", 3, "layers of an encoder of text, states or units", 1, 128)
    decoder_layers: int = _define_option(
        "model", 3, "layers of each decoder, or a vocoder's frame layers", 1, 128
    )
    kernel: int = _define_option("model", 15, "convolution kernel size of a Conformer or a vocoder", 1, 127)
    streaming: bool = _define_option(
        "model", False, "a chunk-causal Conformer, trained with dynamic chunk sizes"
    )
    multi_decoder: bool = _define_option(
        "model", False, "translate from a recognizer's states and the speech"
    )
    two_pass: bool = _define_option(
        "model", False, "decode the translation, then its units from those states"
    )
    ctc: float | None = _define_option(
        "model", None, "weight of the CTC loss on output tokens (default: 0.3 for asr)", 0, 10
    )
    letter_ctc: float | None = _define_option(
        "model", None, "weight of the CTC loss on transcript characters (default: 0.3; 0 for Whisper)", 0, 10
    )
    letter_layer: int | None = _define_option(
        "model", None, "encoder layer for the character CTC loss (default: the last)", 1
    )

    start_from: str | None = _define_option(
        "transfer", None, "model to fine-tune: a Whisper size, hub name or directory"
    )
    lora: int = _define_option("transfer", 0, "train only LoRA matrices of this rank", 0, 1024)
    stand_in: tuple[str, ...] = _define_option(
        "transfer", (), "tag to reuse for a language that the model lacks, as in mdw=ln"
    )
    exact: bool = _define_option("transfer", False, "pad audio to 30 s as Whisper does; much slower")
    encoder_from: Path | None = _define_option(
        "transfer", None, "initialize the speech encoder from this recognizer"
    )
    decoder_from: Path | None = _define_option(
        "transfer", None, "initialize the decoder from this translator"
    )

    speeds: tuple[float, ...] = _define_option(
        "augmentation", (0.9, 1.0, 1.1), "speed perturbation factors", 0.5, 2
    )
    keep_silence: bool = _define_option("augmentation", False, "do not trim the silence around clips")
    gain: float = _define_option("augmentation", 6.0, "maximum random change of volume, in dB", 0, 40)
    frequency_masks: int = _define_option("augmentation", 2, "SpecAugment masks of up to 15 mel bins", 0, 16)
    time_masks: float = _define_option(
        "augmentation", 1.0, "SpecAugment masks of up to 0.15 s, per second", 0, 10
    )
    subword_sampling: float = _define_option(
        "augmentation", 0.1, "probability of splitting a token of a new model", 0, 0.9
    )
    dropout: float | None = _define_option(
        "augmentation", None, "dropout rate (default: 0.1; 0 for Whisper)", 0, 0.9
    )
    label_smoothing: float = _define_option(
        "augmentation", 0.1, "probability mass spread over the vocabulary", 0, 0.9
    )

    epochs: int = _define_option("schedule", 40, "maximum number of epochs", 1)
    patience: int = _define_option("schedule", 15, "stop after this many epochs without improvement", 1)
    average: int = _define_option("schedule", 5, "number of best epochs to average", 1)
    batch_seconds: float = _define_option("schedule", 60.0, "seconds of speech per batch, with padding", 0.1)
    batch_tokens: int = _define_option("schedule", 1500, "tokens per text batch, on its longer side", 1)
    accumulate: int = _define_option("schedule", 1, "batches per update, in each process", 1)
    optimizer: str | None = _define_option(
        "schedule", None, "default: muon, or adamw to fine-tune", choices=("muon", "adamw")
    )
    learning_rate: float | None = _define_option(
        "schedule",
        None,
        "peak learning rate (default: 0.002; 0.0002 to fine-tune, 0.001 with LoRA)",
        1e-9,
        1e3,
    )
    warm_up: float = _define_option(
        "schedule", 0.1, "fraction of the run in which the learning rate rises", 0, 1
    )
    weight_decay: float = _define_option("schedule", 0.05, "weight decay of the layers' matrices", 0, 10)
    seed: int = _define_option("schedule", 1, "random seed")

    device: str | None = _define_option(
        "runtime", None, "default: cuda if available", choices=("cpu", "cuda")
    )
    precision: str | None = _define_option(
        "runtime", None, "default: mixed bf16 if the device supports it", choices=("bf16", "fp32")
    )
    threads: int | None = _define_option(
        "runtime", None, "CPU threads per process (default: its share of cores)", 1, 1024
    )
    workers: int | None = _define_option(
        "runtime", None, "threads that load batches (default: 2 on CUDA, else 0)", 0, 256
    )
    processes: int = _define_option("runtime", 1, "processes to start with torchrun, one per GPU", 1, 1024)
    save_minutes: float = _define_option("runtime", 5.0, "minutes between checkpoints within an epoch", 0)

    def __post_init__(self) -> None:
        errors = chain(self._find_range_errors(), self._find_model_errors(), self._find_transfer_errors())
        if (message := next(errors, None)) is not None:
            raise ConfigError(message)

    @property
    def task_weights(self) -> dict[str, float]:
        """The loss weight of each task, in the order of `task`. The first task ranks the epochs."""
        weights = {}
        for name, _, weight in (task.lower().partition("=") for task in self.task):
            if name not in TASKS:
                raise ConfigError(describe_unknown_name("task", name, TASKS))
            try:
                weights[name] = float(weight or 1)
            except ValueError:
                weights[name] = 0
            if not 0 < weights[name] < inf:
                raise ConfigError(f"The weight of {name} cannot be {weight!r}: give a number above 0.")
        return weights

    @property
    def has_speech_input(self) -> bool:
        return bool(self.task_weights.keys() & {"st", "asr", "s2u"})

    @property
    def is_vocoder(self) -> bool:
        return "vocoder" in self.task_weights

    def _find_range_errors(self) -> Iterator[Template]:
        """Yield a message for each number outside the range of its option."""
        for option in fields(self):
            if (spec := option.metadata.get("spec")) is None:
                continue
            value = getattr(self, option.name)
            for item in value if isinstance(value, tuple) else [value]:
                if isinstance(item, int | float) and not spec.minimum <= item <= spec.maximum:
                    formatted = f"{item!s:.20}".removesuffix(".0")
                    yield (
                        t"{Setting(option.name)} cannot be {formatted}: "
                        t"give a number from {spec.minimum:.10g} to {spec.maximum:.10g}."
                    )

    def _find_model_errors(self) -> Iterator[str | Template]:
        """Yield a message for each conflict between the tasks and the architecture."""
        tasks = self.task_weights.keys()
        if not (tasks and self.speeds):
            yield t"Give {Setting('task')} at least one task, and {Setting('speeds')} at least one speed."
        if self.width % (2 * self.heads):
            yield t"{Setting('width', self.width)} must be an even multiple of {Setting('heads')}."
        if self.streaming and self.encoder != "conformer":
            yield t"{Setting('streaming')} needs {Setting('encoder', 'conformer')}."
        if self.multi_decoder and not tasks >= {"st", "asr"}:
            yield t"{Setting('multi_decoder')} needs {Setting('task', 'st,asr')}."
        if self.two_pass and not tasks >= {"s2u", "st"}:
            yield t"{Setting('two_pass')} needs {Setting('task', 's2u,st')}."
        if self.multi_decoder and "s2u" in tasks:
            yield t"A multi-decoder cannot output units: use {Setting('two_pass')}."
        if self.ctc and "s2u" in tasks and not tasks & {"st", "asr"}:
            yield t"{Setting('ctc')} applies to text output: add st or asr to {Setting('task')}."
        if self.is_vocoder and (len(tasks) > 1 or self.start_from or self.decoder_from):
            yield "A vocoder is trained alone and from scratch: drop the other tasks and models."
        if self.has_speech_input and "restore" in tasks:
            yield "Restoration is a text model's task: train it separately from st and asr."
        if self.reverse and tasks != {"mt"}:
            yield t"{Setting('reverse')} needs {Setting('task', 'mt')} alone."
        if self.back_translated and "mt" not in tasks:
            yield t"{Setting('back_translated')} needs mt among the tasks."

    def _find_transfer_errors(self) -> Iterator[Template]:
        """Yield a message for each conflict among the settings that name pretrained models."""
        if self.encoder_from and not self.has_speech_input:
            yield t"{Setting('encoder_from')} needs a task with speech: st, asr or s2u."
        for name in ("lora", "stand_in", "exact"):
            if getattr(self, name) and not self.start_from:
                yield t"{Setting(name)} applies only to fine-tuning: add {Setting('start_from')}."
        for name in ("encoder_from", "decoder_from", "vocabulary"):
            if getattr(self, name) and self.start_from:
                yield t"{Setting('start_from')} provides the model and vocabulary: drop {Setting(name)}."
        if self.decoder_from and self.vocabulary:
            yield t"{Setting('decoder_from')} provides its own vocabulary: drop {Setting('vocabulary')}."


@dataclass(frozen=True, kw_only=True)
class CombinationConfig:
    """The models of a system, by role, and its search settings. Several in one role are an ensemble."""

    output: Path
    model: tuple[str, ...] = ()
    mt: tuple[str, ...] = ()
    restorer: tuple[str, ...] = ()
    vocoder: tuple[str, ...] = ()
    beam: int = 4
    ctc_weight: float | None = None
