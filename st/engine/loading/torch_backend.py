"""Loads a model on a PyTorch device."""

import logging
from functools import cache
from importlib import import_module
from types import ModuleType

import numpy as np
import torch

from st.engine.backends.torch import reference
from st.engine.backends.torch.backend import TorchBackend
from st.engine.model_runner import ModelRunner
from st.engine.weighted_tail import measure_padding_attention
from st.models.family import Model, SpeechModel
from st.models.transformer import Transformer
from st.models.weights import extract_attention_tables, load_transformer

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}
# The spectrogram spans 80 dB, which is too much for bf16, and an LSTM's state would accumulate its rounding.
_FP32_MODULES = ("features", "standardise", "predictor", "joint")

log = logging.getLogger(__name__)


def load_backend(
    model: Model, device: str, precision: str, kernels: ModuleType | None = None
) -> TorchBackend:
    """Load the weights of `model` on `device`. `kernels` defaults to the fastest that run there."""
    kernels = kernels or (_load_cuda_kernels() if device == "cuda" else reference)
    transformer = load_transformer(model)
    for name, module in transformer.named_children():
        module.to(device, torch.float32 if name in _FP32_MODULES else _DTYPES[precision])
    tables = build_tables(model, transformer)
    return TorchBackend(model, transformer, model.get_alignment_weights(), tables, kernels)


@cache
def _load_cuda_kernels() -> ModuleType:
    """Return the Triton kernels if a test launch succeeds, and otherwise the reference functions.

    Triton supports only Linux and recent GPUs, and it needs a C compiler at run time.
    """
    try:
        kernels = import_module("st.engine.backends.torch.kernels")
        rows = torch.zeros(2, 1, 1, dtype=torch.bfloat16, device="cuda")
        kernels.write_cache(rows[0], torch.zeros(1, dtype=torch.int64, device="cuda"), rows[1])
    except Exception as error:  # from the import, the C compiler or Triton
        log.warning("Triton does not run (%s), so the GPU uses much slower attention.", error)
        return reference
    return kernels


def build_tables(model: Model, transformer: Transformer) -> dict[str, np.ndarray]:
    """Return the small arrays that the engine uses outside the modules of `transformer`.

    These are the attention tables and, if the model `has_padded_window`, its attention to the "padding".
    """
    tables = extract_attention_tables(transformer)
    if isinstance(model, SpeechModel) and model.has_padded_window:
        all_heads = np.ones_like(model.get_alignment_weights())
        runner = ModelRunner(model.architecture, TorchBackend(model, transformer, all_heads, tables))
        tables["padding"] = measure_padding_attention(model, runner)
    return tables
