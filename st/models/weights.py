"""Loads a checkpoint's weights into a `Transformer`."""

import numpy as np
import torch
from safetensors.torch import load_file

from st.audio.features import FFT_SIZE, build_mel_filters
from st.models.family import Model
from st.models.registry import wrap_load_errors
from st.models.transformer import Transformer, TransformerStack
from st.utils.compression import check_zip_size


def load_transformer(model: Model) -> Transformer:
    """Return the `Transformer` of `model`, frozen, in fp32, on the CPU. Raise `ModelError` for bad files."""
    with wrap_load_errors(model.checkpoint):
        with torch.device("meta"):
            transformer = Transformer(model.architecture)
        state_dict = {
            key: (torch.cat(tensors) if isinstance(tensors, list) else tensors).float()
            for key, tensors in model.convert_state_dict(strip_model_prefix(load_state_dict(model))).items()
        }
        if hasattr(transformer, "features"):
            state_dict |= compute_log_mel_buffers(model.architecture.mel_bins)
        transformer.load_state_dict(state_dict, assign=True)
    return transformer.eval().requires_grad_(False)


def load_state_dict(model: Model) -> dict[str, torch.Tensor]:
    """Read all the weight files of `model`, with their keys and dtypes unchanged."""
    state_dict: dict[str, torch.Tensor] = {}
    for path in model.checkpoint.list_weight_files():
        if path.suffix == ".bin":
            check_zip_size(path)
            state_dict |= torch.load(path, "cpu", weights_only=True)
        else:
            state_dict |= load_file(path)
    return state_dict


def strip_model_prefix(state_dict: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """Remove the prefix "model.", which some Hugging Face classes add, from the keys of `state_dict`."""
    return {key.removeprefix("model."): tensor for key, tensor in state_dict.items()}


def compute_log_mel_buffers(mel_bins: int) -> dict[str, torch.Tensor]:
    """Return the buffers of `LogMel` by their tensor keys. No checkpoint stores them."""
    basis = torch.fft.rfft(torch.hann_window(FFT_SIZE, dtype=torch.float64).diag())
    filters = torch.from_numpy(build_mel_filters(mel_bins))
    return {
        "features.fourier": torch.cat([basis.real, basis.imag], 1).float(),
        "features.filters": torch.cat([filters, filters]),
    }


def extract_attention_tables(transformer: Transformer) -> dict[str, np.ndarray]:
    """Return the weights that an `Attention` applies, where `transformer` has them.

    "encoder" and "decoder" are the relative position biases. "kernels" and "relative_keys" are the encoder's.
    """
    tables = {
        side: stack.distances.compute_table()
        for side, stack in transformer.named_children()
        if isinstance(stack, TransformerStack) and stack.distances
    }
    if transformer.arch.encoder.has_relative_keys:
        tables["relative_keys"] = transformer.encoder.relative_keys
    if transformer.arch.encoder.convolution:
        tables["kernels"] = transformer.encoder.kernels
    return {name: table.detach().float().contiguous().cpu().numpy() for name, table in tables.items()}
