"""Loads a pretrained model for fine-tuning, and saves the result in the same layout."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from st.errors import ConfigError, Setting
from st.languages import format_languages, parse_language
from st.models.checkpoint import Checkpoint
from st.models.family import Model
from st.models.marian import Marian
from st.models.native import NativeModel
from st.models.registry import open_model
from st.models.training_metadata import TRAINING_METADATA_KEY, TrainingMetadata
from st.models.transformer import Transformer
from st.models.weights import load_state_dict, load_transformer, strip_model_prefix
from st.training.tensor_file import save_tensors
from st.utils.atomic_write import save_file

_EMBEDDING_MODULES = ("target.table", "source.table", "head.logits")  # whose weights may be tied


def create_fine_tuned_model(
    base: Model, directory: Path, metadata: TrainingMetadata, stand_in_specs: Sequence[str]
) -> Model:
    """Copy all files of `base` except its weights into `directory`, add `metadata`, and open the result.

    `stand_in_specs` are of the form NEW=OLD: the language NEW uses the tag of the language OLD.
    """
    directory.mkdir(parents=True, exist_ok=True)
    for path in [*base.checkpoint.list_config_files(), *base.checkpoint.directory.glob("merges.txt")]:
        if not path.name.endswith(".index.json"):  # the fine-tuned weights are not sharded
            shutil.copyfile(path, directory / path.name)
    metadata = metadata.model_copy(update={"stand_ins": _assign_stand_ins(base, metadata, stand_in_specs)})
    dtypes = {key: "float32" for key in ("dtype", "torch_dtype") if key in base.checkpoint.config}
    config_json = base.checkpoint.config | dtypes | {TRAINING_METADATA_KEY: metadata.model_dump()}
    save_file(directory / "config.json", json.dumps(config_json, indent=1) + "\n")
    return open_model(Checkpoint(str(directory), directory))


def _assign_stand_ins(base: Model, metadata: TrainingMetadata, specs: Sequence[str]) -> dict[str, str]:
    """Map each training language that has no tag in `base` to a language whose tag it reuses.

    That is the one in `specs`, or else the unused one with the highest token id.
    """
    tags, stand_ins = base.language_tags, dict(base.training_metadata.stand_ins)
    if isinstance(base, Marian):  # it has tags only for target languages
        used_langs = set(metadata.targets)
    else:
        used_langs = {lang for pair in metadata.pairs for lang in pair}
    if len({parse_language(spec.partition("=")[0]) for spec in specs}) < len(specs):
        raise ConfigError(t"{Setting('stand_in')} names a language twice: give one tag for each language.")
    for new_lang, separator, old_lang in (spec.partition("=") for spec in specs):
        if not separator or parse_language(old_lang) not in tags.keys() - used_langs - stand_ins.keys():
            raise ConfigError(
                t"Give {Setting('stand_in')} as {new_lang}=TAG, "
                t"with a tag of {base.name} that is not in the data."
            )
        stand_ins[parse_language(new_lang)] = parse_language(old_lang)
    new_langs = sorted(used_langs - tags.keys() - stand_ins.keys()) if tags else []
    if new_langs and isinstance(base, NativeModel):
        raise ConfigError(
            t"{base.name} has no tag for {format_languages(new_langs)}: "
            t"use {Setting('encoder_from')} or {Setting('decoder_from')}."
        )
    unused_langs = sorted(
        tags.keys() - used_langs - {*stand_ins, *stand_ins.values()}, key=lambda lang: -tags[lang]
    )
    if len(new_langs) > len(unused_langs):
        raise ConfigError(
            f"{base.name} has no unused tag for {format_languages(new_langs)}: start from another model."
        )
    return stand_ins | dict(zip(new_langs, unused_langs, strict=False))


def load_trainable_network(base: Model) -> Transformer:
    """Load the network of `base` for training, with equal embeddings tied and the positions frozen."""
    network = load_transformer(base).requires_grad_(True)
    modules = dict(network.named_modules())
    embedding, *others = (modules[name] for name in _EMBEDDING_MODULES if name in modules)
    for other in others:
        if torch.equal(other.weight, embedding.weight):
            other.weight = embedding.weight
    # A sparse gradient is added to the tied output layer's dense one, which saves a vocabulary-sized tensor.
    network.target.table.sparse = network.head.logits.weight is embedding.weight
    for stack in (network.encoder, network.decoder):
        if isinstance(stack.positions, nn.Embedding):
            stack.positions.requires_grad_(False)
    return network


@torch.no_grad()
def save_hf_weights(base: Model, weights: dict[str, Tensor], directory: Path) -> None:
    """Save `weights`, a `Transformer` state dict, in `directory` under the Hugging Face names of `base`.

    `convert_state_dict` returns references to the Hugging Face tensors, so copying into them inverts it.
    """
    hf_state_dict = {name: tensor.float().clone() for name, tensor in load_state_dict(base).items()}
    for name, parts in base.convert_state_dict(strip_model_prefix(hf_state_dict)).items():
        parts = parts if isinstance(parts, list) else [parts]
        for part, tuned_part in zip(parts, weights[name].split(list(map(len, parts))), strict=True):
            part.copy_(tuned_part)
    # If a tied embedding is stored under several names, the conversion did not refer to the shared one.
    if any(name.endswith("_tokens.weight") for name in hf_state_dict):
        for name in [name for name in hf_state_dict if name.endswith("shared.weight")]:
            hf_state_dict[name] = weights["source.table.weight"].clone()
    save_tensors(directory / "model.safetensors", hf_state_dict, {"format": "pt"})
