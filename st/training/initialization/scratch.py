"""Creates a model from scratch: its vocabulary, its configuration and its initial weights."""

import json
import math
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import torch
from sentencepiece import SentencePieceProcessor
from torch import nn

from st.errors import ConfigError, Setting
from st.models.architecture import Architecture
from st.models.checkpoint import Checkpoint
from st.models.family import compute_sinusoids
from st.models.native import (
    END,
    PAD,
    START,
    UNKNOWN,
    VOCABULARY_FILE,
    ModelConfig,
    NativeModel,
    open_native_model,
)
from st.models.training_metadata import TRAINING_METADATA_KEY, TrainingMetadata
from st.models.transformer import (
    RelativePositionBias,
    ResidualBlock,
    StateEmbedding,
    Transformer,
    TransformerStack,
)
from st.text.normalization import strip_case_and_punctuation
from st.text.tokenizers.subword_training import train_sentencepiece
from st.training.config import TrainingConfig
from st.training.data.dataset import TrainingDataset
from st.utils.atomic_write import save_file

_STATISTICS_CLIP_COUNT, _STATISTICS_FRAMES_PER_CLIP = 500, 500  # the sample for the feature statistics
_VARIANCE_FLOOR = 0.3  # in squared log10 power; it keeps whitening from amplifying noise


def build_vocabulary(dataset: TrainingDataset, config: TrainingConfig) -> bytes:
    """Return a serialized SentencePiece model: `config.vocabulary`, or BPE trained on `dataset`."""
    if config.vocabulary:
        return _read_vocabulary(config.vocabulary)

    def iter_sentences() -> Iterator[str]:
        for row in dataset.iter_rows():
            yield from (dataset.get_text(row, lang) for lang in dataset.get_selected_languages(row))
            if "restore" in config.task_weights:
                yield strip_case_and_punctuation(row.texts.get(row.source, ""))

    sentences = filter(None, iter_sentences())
    first_sentence = next(sentences, ".")  # a model without any text still needs the special tokens
    return train_sentencepiece(chain([first_sentence], sentences), "bpe", config.vocabulary_size, seed=0)


def _read_vocabulary(path: Path) -> bytes:
    """Return the SentencePiece model at `path`. Raises `ConfigError` if its special token ids differ."""
    try:
        processor = SentencePieceProcessor(model_file=str(path))
    except OSError, RuntimeError:
        raise ConfigError(t"{path} is no SentencePiece model: check {Setting('vocabulary')}.") from None
    special_ids = processor.unk_id(), processor.bos_id(), processor.eos_id(), processor.pad_id()
    if special_ids != (UNKNOWN, START, END, PAD):
        raise ConfigError(
            f"{path} has other ids for its special tokens: make the vocabulary with `st prepare`."
        )
    return path.read_bytes()


def build_model_config(
    config: TrainingConfig, input_type: str, languages: tuple[str, ...], unit_count: int = 0
) -> ModelConfig:
    """Return the configuration of a network whose `input_type` is "speech", "text" or "states"."""
    fields = {
        "input_type": input_type,
        "languages": languages,
        "units": unit_count,
        "width": config.width,
        "heads": config.heads,
        "hidden_size": config.hidden_size,
        "encoder_layers": config.text_layers,
        "decoder_layers": config.decoder_layers,
    }
    if input_type == "speech":
        outputs_transcript = config.multi_decoder or not config.task_weights.keys() & {"st", "s2u"}
        fields |= {
            "encoder_layers": config.encoder_layers,
            "streaming": config.streaming,
            "multi_decoder": config.multi_decoder or config.two_pass,
            "ctc": outputs_transcript if config.ctc is None else config.ctc > 0,
            "kernel": config.kernel if config.encoder == "conformer" else 0,
        }
    return ModelConfig.model_validate(fields)


def create_model(
    directory: Path, model_config: ModelConfig, metadata: TrainingMetadata, vocabulary: bytes
) -> NativeModel:
    """Write config.json and the vocabulary into `directory`, and open it as a model without weights."""
    config_json = {
        "model_type": "st",
        TRAINING_METADATA_KEY: metadata.model_dump(),
        "design": model_config.model_dump(),
    }
    save_file(directory / "config.json", json.dumps(config_json, indent=1) + "\n")
    save_file(directory / VOCABULARY_FILE, vocabulary)
    return open_native_model(Checkpoint(str(directory), directory))


@torch.no_grad()
def create_network(arch: Architecture) -> Transformer:
    """Return a randomly initialized network, whose token embeddings and output layer are tied."""
    network = Transformer(arch)
    for stack in (network.encoder, network.decoder):
        initialize_stack(stack, arch.d_model)
    embedding = nn.init.normal_(network.target.table.weight, std=arch.d_model**-0.5)
    network.head.logits.weight = embedding
    if isinstance(network.source, nn.Sequential):
        for module in network.source:
            if isinstance(module, nn.Conv1d):
                nn.init.kaiming_normal_(module.weight)
    else:
        network.source.table.weight = embedding
    if isinstance(network.source, StateEmbedding):
        network.source.bridge.weight.mul_(0.5)
    return network


@torch.no_grad()
def initialize_stack(stack: TransformerStack, d_model: int) -> None:
    """Initialize the positions, the convolution kernels and the output projections of `stack`."""
    if stack.positions is not None:
        positions = range(stack.positions.num_embeddings)
        stack.positions.requires_grad_(False).weight.copy_(compute_sinusoids(positions, d_model, d_model / 2))
    if hasattr(stack, "kernels"):
        nn.init.normal_(stack.kernels, std=stack.kernels.shape[1] ** -0.5)
    for module in stack.modules():
        if isinstance(module, ResidualBlock):
            module.down.weight.mul_(0.5)
            module.down.bias.zero_()
        elif isinstance(module, RelativePositionBias):
            _initialize_position_bias(module)


@torch.no_grad()
def fit_feature_whitening(network: Transformer, dataset: TrainingDataset) -> None:
    """Set the input mean and the ZCA whitening matrix of `network` from a sample of `dataset`.

    Loudness accounts for nearly all of a spectrogram's variance. Whitening gives its shape more weight.
    """
    speech_rows = (row for row in dataset.iter_rows() if row.features)
    sample = islice(speech_rows, 0, None, math.ceil(len(dataset) / _STATISTICS_CLIP_COUNT))
    spectrograms = [torch.from_numpy(row.features[0].load()[:_STATISTICS_FRAMES_PER_CLIP]) for row in sample]
    frames = torch.cat(spectrograms).double()  # [mel_frames, mel_bins]
    eigenvalues, eigenvectors = torch.linalg.eigh(frames.T.cov(correction=0))
    whitening = eigenvectors * (eigenvalues.clamp(min=0) + _VARIANCE_FLOOR) ** -0.5 @ eigenvectors.T
    whitened = (frames - frames.mean(0)) @ whitening
    network.standardise.shift.copy_(-frames.mean(0))
    network.standardise.whitening.copy_(whitening / whitened.std().clamp(min=0.1))


def _initialize_position_bias(bias: RelativePositionBias) -> None:
    """Give each head its own linear distance penalty, as in ALiBi. From zero, the bias learns too slowly."""
    bucket_count, head_count = bias.weight.shape
    slopes = 0.5 ** torch.linspace(1, 5, head_count)
    bias.weight.copy_(-(torch.arange(bucket_count) % (bucket_count // 2))[:, None] * slopes)
