"""Transfers the encoder or the decoder of a previously trained model into a new one."""

from pathlib import Path

import torch
from torch import nn

from st.errors import ConfigError, Setting
from st.models.checkpoint import find_checkpoint
from st.models.native import VOCABULARY_FILE, ModelConfig, NativeModel
from st.models.registry import open_model
from st.models.transformer import Transformer
from st.models.weights import load_transformer

# Submodules of `Transformer`.
ENCODER_MODULES = ("standardise", "source", "encoder")
DECODER_MODULES = ("memory", "target", "decoder")

# The fields of `ModelConfig` that must be equal for any transfer, and for the transfer of one submodule.
_SHARED_FIELDS = ("width", "heads", "hidden_size")
_FIELDS_BY_MODULE = {"encoder": ("kernel", "streaming"), "decoder": ("decoder_layers",)}


class PretrainedSource:
    """The model in `directory`, from which weights are transferred. Errors refer to `setting`.

    Raises `ConfigError` unless it is a single model trained from scratch, with the given `input_type`, if
    any.
    """

    def __init__(self, directory: Path, setting: Setting, input_type: str | None = None) -> None:
        model = open_model(find_checkpoint(str(directory), setting))
        self._setting = setting
        if not (isinstance(model, NativeModel) and model.checkpoint.list_weight_files()):
            raise ConfigError(
                t"{self._setting} takes one model that `st train` made from scratch: "
                t"use {Setting('start_from')}."
            )
        if input_type and model.config.input_type != input_type:
            raise ConfigError(t"{directory} does not read {input_type}: check {self._setting}.")
        self.model, self.network = model, load_transformer(model)
        self.vocabulary = (model.checkpoint.directory / VOCABULARY_FILE).read_bytes()

    def transfer_modules(
        self, network: Transformer, config: ModelConfig, module_names: tuple[str, ...]
    ) -> None:
        """Copy the submodules `module_names` into `network`, whose sizes are in `config`.

        An encoder with more layers than this model's keeps its upper layers. Raises `ConfigError` if any
        other size differs.
        """
        module_fields = (field for name in module_names for field in _FIELDS_BY_MODULE.get(name, ()))
        for field in [*_SHARED_FIELDS, *module_fields]:
            if (value := getattr(self.model.config, field)) != getattr(config, field):
                settings = (
                    t"{Setting('encoder')} and {Setting(field)}" if field == "kernel" else Setting(field)
                )
                raise ConfigError(
                    t"{self.model.name}, in {self._setting}, has {field} {value}: give the same {settings}."
                )
        for name in module_names:
            if hasattr(network, name) and hasattr(self.network, name):
                copy_weights(self.network.get_submodule(name), network.get_submodule(name))


@torch.no_grad()
def copy_weights(source: nn.Module, destination: nn.Module) -> None:
    """Copy the tensors and rows that both modules have. An embedding may have rows for new languages."""
    source_tensors = source.state_dict()
    for name, tensor in destination.state_dict().items():
        if name in source_tensors:
            row_count = min(len(tensor), len(source_tensors[name]))
            tensor[:row_count] = source_tensors[name][:row_count]
