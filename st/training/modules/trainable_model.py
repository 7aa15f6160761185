"""Assembles the model that a run trains, and saves it in the format that inference loads."""

import logging
from collections import Counter
from itertools import islice
from pathlib import Path

import torch
from safetensors import safe_open
from torch import nn

from st.engine.loading.torch_backend import build_tables
from st.errors import ConfigError, Setting
from st.models.family import Model, SpeechModel
from st.models.native import NativeModel
from st.models.registry import wrap_load_errors
from st.models.training_metadata import TrainingMetadata
from st.models.transformer import Transformer
from st.models.whisper import Whisper
from st.text.normalization import strip_case_and_punctuation
from st.text.tokenizers.unknown_characters import REPLACEMENT_CHARACTER
from st.training.config import TrainingConfig
from st.training.data.collator import Collator
from st.training.data.dataset import TrainingDataset
from st.training.initialization.builder import (
    SECOND_PASS_DIRECTORY,
    TRANSLATOR_DIRECTORY,
    ModelComponents,
    build_fine_tuning_components,
    build_new_components,
    open_base_model,
)
from st.training.initialization.fine_tuning import save_hf_weights
from st.training.modules.dropout import add_dropout
from st.training.modules.lora import add_lora, merge_lora_weights
from st.training.modules.loss_module import LossConfig, LossModule
from st.training.modules.speech_frontend import SpeechFrontend
from st.training.tensor_file import save_tensors

_CHARACTER_HEAD_FILE = "letters.safetensors"  # read only by a later training run
_MAX_ALPHABET_SIZE = 4000
_COVERAGE_CHECK_ROWS = 10_000  # that are searched for characters outside the vocabulary
_DERIVED_WEIGHT_PREFIXES = ("features.", "head.logits.weight", "source.table.weight")  # restored at load time
_DEFAULT_CTC_WEIGHT, _DEFAULT_DROPOUT = 0.3, 0.1

log = logging.getLogger(__name__)


class TrainableModel:
    """A new or pretrained model for the tasks of `config` and the languages of `dataset`.

    The constructor writes its configuration and vocabulary into `directory`, and `save_weights` adds the
    weights.
    """

    def __init__(self, config: TrainingConfig, dataset: TrainingDataset, directory: Path) -> None:
        torch.manual_seed(config.seed)
        base, metadata = open_base_model(config), _build_training_metadata(config, dataset)
        if base:
            components = build_fine_tuning_components(base, config, metadata, directory)
        else:
            components = build_new_components(dataset, config, metadata, directory)
        self.model, self._base, self._directory = components.model, base, directory
        self._unit_model, self._config = components.unit_model, config
        _warn_about_unknown_characters(self.model, dataset)

        loss_config = _build_loss_config(config, self.model)
        self._alphabet = _collect_alphabet(dataset) if loss_config.weights["letters"] else ""
        character_head = _create_character_head(self._alphabet, components) if self._alphabet else None
        with torch.no_grad():
            padding_attention = build_tables(self.model, components.network).get("padding")
        self.loss_module = LossModule(
            components.network,
            loss_config,
            SpeechFrontend(self.model.architecture, config, padding_attention),
            components.translator,
            components.text_encoder,
            character_head,
            components.second_pass,
        )
        default_dropout = 0 if isinstance(self.model, Whisper) else _DEFAULT_DROPOUT
        add_dropout(self.loss_module, default_dropout if config.dropout is None else config.dropout)
        if config.lora:
            for network in filter(None, (components.network, components.translator)):
                add_lora(network, config.lora)

    def create_collator(self, dataset: TrainingDataset) -> Collator:
        return Collator(dataset, self.model, self._unit_model, self._alphabet, self._config)

    def save_weights(self) -> None:
        """Write the weights with any LoRA adapters merged. A Hugging Face model keeps its own layout."""
        module = self.loss_module.cpu()
        if self._base and not isinstance(self._base, NativeModel):
            save_hf_weights(self._base, merge_lora_weights(module.network), self._directory)
        else:
            _save_native_weights(module.network, self._directory)
        for name, part in (
            (TRANSLATOR_DIRECTORY, module.translator),
            (SECOND_PASS_DIRECTORY, module.second_pass),
        ):
            if part:
                _save_native_weights(part, self._directory / name)
        if module.letters:
            save_tensors(
                self._directory / _CHARACTER_HEAD_FILE,
                module.letters.state_dict(),
                {"alphabet": self._alphabet},
            )


def _build_training_metadata(config: TrainingConfig, dataset: TrainingDataset) -> TrainingMetadata:
    """Return what the trained model can serve. For a speech model, mt is only an auxiliary task."""
    tasks = [
        task
        for task in config.task_weights
        if task != "s2u" and not (task == "mt" and config.has_speech_input)
    ]
    return TrainingMetadata(
        pairs=tuple(pair for task in tasks for pair in dataset.get_language_pairs(task)),
        s2u_pairs=tuple(dataset.get_language_pairs("s2u")),
        codebook=dataset.codebook.name if dataset.codebook else "",
        unpunctuated_langs=tuple(dataset.unpunctuated_langs),
        max_duration_s=dataset.max_duration_s,
    )


def _build_loss_config(config: TrainingConfig, model: Model) -> LossConfig:
    """Resolve the default loss settings for `model`. Raises `ConfigError` if `config` does not fit it."""
    arch, layer_count = model.architecture, model.architecture.encoder.num_layers
    ctc_predicts_translation = isinstance(model, SpeechModel) and model.ctc_predicts_translation
    if config.ctc is not None and bool(config.ctc) != arch.ctc:
        raise ConfigError(
            t"A CTC head can be added or removed only in a new speech model: drop {Setting('ctc')}."
        )
    if arch.ctc and ctc_predicts_translation and len(model.training_metadata.targets) > 1:
        raise ConfigError(
            t"CTC can predict only one target language: "
            t"give one {Setting('target')}, or drop {Setting('ctc')}."
        )
    if (config.letter_layer or 0) > layer_count:
        raise ConfigError(t"The encoder has {layer_count} layers: give a lower {Setting('letter_layer')}.")
    default_character_weight = (
        _DEFAULT_CTC_WEIGHT if arch.standardize_features else 0
    )  # a native speech model
    ctc_weights = {
        "ctc": (config.ctc or _DEFAULT_CTC_WEIGHT) if arch.ctc else 0,
        "letters": default_character_weight if config.letter_ctc is None else config.letter_ctc,
    }
    return LossConfig(
        weights=config.task_weights | ctc_weights,
        label_smoothing=config.label_smoothing,
        ctc_task="st" if ctc_predicts_translation else "asr",
        character_ctc_layer=config.letter_layer or layer_count,
    )


def _collect_alphabet(dataset: TrainingDataset) -> str:
    """Return the most frequent characters in the normalized transcripts of the rows with audio, sorted."""
    counts = Counter[str]()
    for row in dataset.iter_rows():
        if row.features and row.source in dataset.get_selected_languages(row):
            counts.update(strip_case_and_punctuation(row.texts[row.source]))
    return "".join(sorted(character for character, _ in counts.most_common(_MAX_ALPHABET_SIZE)))


def _create_character_head(alphabet: str, components: ModelComponents) -> nn.Linear:
    """Return the CTC head for `alphabet`, with the pretrained weights if they have the same alphabet."""
    head = nn.Linear(components.network.arch.d_model, 1 + len(alphabet))
    if components.encoder_source and components.encoder_source.checkpoint.has_file(_CHARACTER_HEAD_FILE):
        checkpoint = components.encoder_source.checkpoint
        with (
            wrap_load_errors(checkpoint),
            safe_open(checkpoint.directory / _CHARACTER_HEAD_FILE, "pt") as file,
        ):
            if file.metadata()["alphabet"] == alphabet:
                head.load_state_dict({name: file.get_tensor(name) for name in ("weight", "bias")})
    return head


def _warn_about_unknown_characters(model: Model, dataset: TrainingDataset) -> None:
    """Log a warning if the target texts have characters that the vocabulary of `model` cannot represent."""
    output_langs = {target for _, target in model.training_metadata.pairs}
    characters = {
        character
        for row in islice(dataset.iter_rows(), _COVERAGE_CHECK_ROWS)
        for lang in output_langs & row.texts.keys()
        for character in dataset.get_text(row, lang)
    }
    unknown = sorted(
        character
        for character in characters
        if REPLACEMENT_CHARACTER in model.vocabulary.decode(model.tokenize_target(character))
    )
    if unknown:
        log.warning("The vocabulary lacks characters of the target texts, such as %s", " ".join(unknown[:20]))


def _save_native_weights(network: Transformer, directory: Path) -> None:
    """Save the weights of `network`, except for tied weights, sinusoidal positions and the mel filters."""
    weights = {
        name: tensor
        for name, tensor in merge_lora_weights(network).items()
        if not name.startswith(_DERIVED_WEIGHT_PREFIXES) and ".positions." not in name
    }
    save_tensors(directory / "model.safetensors", weights)
