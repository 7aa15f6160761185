"""Builds the networks with which a run starts: new, partly transferred, or pretrained."""

from dataclasses import dataclass
from pathlib import Path

from st.errors import ConfigError, Setting
from st.models.checkpoint import PART_PREFIX, find_checkpoint
from st.models.family import Model, SpeechModel
from st.models.native import ModelConfig, NativeModel
from st.models.registry import open_model
from st.models.training_metadata import TrainingMetadata
from st.models.transformer import Transformer, TransformerStack
from st.models.whisper import Whisper
from st.training.config import TrainingConfig
from st.training.data.dataset import TrainingDataset
from st.training.initialization import fine_tuning, scratch
from st.training.initialization.transfer import (
    DECODER_MODULES,
    ENCODER_MODULES,
    PretrainedSource,
    copy_weights,
)

TRANSLATOR_DIRECTORY, SECOND_PASS_DIRECTORY = f"{PART_PREFIX}translator", f"{PART_PREFIX}units"


@dataclass
class ModelComponents:
    model: Model  # opened on the new directory, which has no weights yet
    network: Transformer
    translator: Transformer | None = None  # the second stage of a multi-decoder
    second_pass: Transformer | None = None  # from a translation's decoder states to its units
    unit_model: NativeModel | None = None  # the model or the part whose vocabulary has the units
    text_encoder: TransformerStack | None = None  # for the auxiliary mt task of a speech model
    encoder_source: Model | None = None  # the pretrained model that initialized the encoder


def open_base_model(config: TrainingConfig) -> Model | None:
    """Return the model to fine-tune, if any. Raises `ConfigError` if it does not suit `config`."""
    if not config.start_from:
        return None
    base = open_model(find_checkpoint(config.start_from, Setting("start_from")))
    if not base.checkpoint.list_weight_files():
        raise ConfigError(t"{base.name} is an ensemble: give {Setting('start_from')} one of its parts.")
    if not base.is_trainable:
        raise ConfigError(
            t"st cannot fine-tune {base.name}: give {Setting('start_from')} Whisper or a trained model."
        )
    is_speech_model = isinstance(base, SpeechModel)
    if is_speech_model != config.has_speech_input or (is_speech_model and "mt" in config.task_weights):
        input_type, tasks = ("speech", "st or asr") if is_speech_model else ("text", "mt or restore")
        raise ConfigError(t"{base.name} reads only {input_type}: give {Setting('task')} {tasks}.")
    if base.training_metadata.s2u_pairs or "s2u" in config.task_weights:
        raise ConfigError(
            t"Units cannot be fine-tuned: instead of {Setting('start_from')}, give {Setting('encoder_from')}."
        )
    if base.architecture.returns_states != config.multi_decoder:
        advice = "not a multi-decoder: drop" if config.multi_decoder else "a multi-decoder: add"
        raise ConfigError(t"{base.name} is {advice} {Setting('multi_decoder')}.")
    if config.streaming and not (isinstance(base, NativeModel) and base.config.streaming):
        raise ConfigError(
            t"Fine-tuning cannot make {base.name} a streaming model: drop {Setting('streaming')}."
        )
    return base


def build_fine_tuning_components(
    base: Model, config: TrainingConfig, metadata: TrainingMetadata, directory: Path
) -> ModelComponents:
    """Load the networks of `base`, and write the fine-tuned model's files, except weights, to `directory`."""
    if isinstance(base, Whisper) and not base.is_multilingual and metadata.pairs != (("en", "en"),):
        raise ConfigError(f"{base.name} only transcribes English: start from a multilingual Whisper.")
    model = fine_tuning.create_fine_tuned_model(base, directory, metadata, config.stand_in)
    components = ModelComponents(model, fine_tuning.load_trainable_network(base), encoder_source=base)
    for translator in map(open_model, base.checkpoint.list_parts()):
        fine_tuning.create_fine_tuned_model(translator, directory / TRANSLATOR_DIRECTORY, metadata, ())
        components.translator = fine_tuning.load_trainable_network(translator)
    return components


def build_new_components(
    dataset: TrainingDataset, config: TrainingConfig, metadata: TrainingMetadata, directory: Path
) -> ModelComponents:
    """Create new networks, and write the model's files, except weights, to `directory`.

    The weights are random, apart from those transferred from `config.encoder_from` and `config.decoder_from`.
    """
    encoder_source = (
        PretrainedSource(config.encoder_from, Setting("encoder_from"), "speech")
        if config.encoder_from
        else None
    )
    decoder_source = (
        PretrainedSource(config.decoder_from, Setting("decoder_from")) if config.decoder_from else None
    )
    # A transferred decoder needs its own vocabulary and language tags.
    vocabulary_source = decoder_source or (encoder_source if config.multi_decoder else None)
    vocabulary = (
        vocabulary_source.vocabulary if vocabulary_source else scratch.build_vocabulary(dataset, config)
    )
    inherited_langs = vocabulary_source.model.config.languages if vocabulary_source else ()
    langs = tuple(dict.fromkeys([*inherited_langs, *sorted(dataset.languages)]))

    def create_part(path: Path, input_type: str, unit_count: int = 0) -> tuple[NativeModel, Transformer]:
        model_config = scratch.build_model_config(config, input_type, langs, unit_count)
        model = scratch.create_model(path, model_config, metadata, vocabulary)
        return model, scratch.create_network(model.architecture)

    unit_count = dataset.codebook.size if dataset.codebook else 0
    input_type = "speech" if config.has_speech_input else "text"
    model, network = create_part(directory, input_type, 0 if config.two_pass else unit_count)
    components = ModelComponents(model, network)
    if config.has_speech_input:
        scratch.fit_feature_whitening(network, dataset)
    if config.two_pass:
        components.unit_model, components.second_pass = create_part(
            directory / SECOND_PASS_DIRECTORY, "states", unit_count
        )
    elif unit_count:
        components.unit_model = model
    if config.multi_decoder:
        _, components.translator = create_part(directory / TRANSLATOR_DIRECTORY, "states")
    elif config.has_speech_input and "mt" in config.task_weights:
        text_config = scratch.build_model_config(config, "text", langs)
        arch = text_config.build_architecture(model.architecture.decoder.vocab_size)
        components.text_encoder = TransformerStack(arch, arch.encoder, is_decoder=False)
        scratch.initialize_stack(components.text_encoder, arch.d_model)

    if encoder_source:
        _transfer_recognizer(encoder_source, components, model.config, vocabulary)
    if decoder_source:
        _transfer_decoder(decoder_source, components, model.config)
    return components


def _transfer_recognizer(
    source: PretrainedSource, components: ModelComponents, model_config: ModelConfig, vocabulary: bytes
) -> None:
    """Copy the speech encoder of `source`. A multi-decoder also gets its decoder and its CTC head."""
    components.encoder_source = source.model
    source.transfer_modules(components.network, model_config, ENCODER_MODULES)
    if components.translator:
        has_same_tags = source.model.language_tags.items() <= components.model.language_tags.items()
        if source.vocabulary != vocabulary or not has_same_tags:
            raise ConfigError(
                t"For a multi-decoder, {Setting('encoder_from')} and {Setting('decoder_from')} need one "
                t"vocabulary: train both on the same data."
            )
        source.transfer_modules(components.network, model_config, (*DECODER_MODULES, "ctc"))


def _transfer_decoder(
    source: PretrainedSource, components: ModelComponents, model_config: ModelConfig
) -> None:
    """Copy the decoder of `source` into the translating network, and its text encoder if both have one."""
    network = components.translator or components.network
    source.transfer_modules(network, model_config, DECODER_MODULES)
    text_encoder = components.text_encoder if network.arch.mel_bins else network.encoder
    if text_encoder and source.model.config.input_type == "text":
        copy_weights(source.network.encoder, text_encoder)
