"""Smooths activation outliers before int8 quantization, with no recorded data and no run-time cost.

A few channels of a norm's output are far larger than the rest, and would use most of the 8-bit range. They
tend to have a large gain in the norm, or small weights in the next linear layer. So a scale for each channel
is moved between those two layers. A FastConformer's gains do not reveal its large channels, so those are
measured.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from torch import Tensor, nn

from st.audio.samples import SAMPLE_RATE
from st.engine.backends.torch.backend import TorchBackend
from st.engine.fastconformer_encoder import FullContextEncoder
from st.engine.model_runner import ModelRunner
from st.engine.scheduler import Scheduler
from st.models.family import Model
from st.models.transformer import ResidualBlock, Transformer
from st.models.weights import extract_attention_tables

_NOISE_BURST_COUNT, _NOISE_BURST_SAMPLES = 40, SAMPLE_RATE // 10


def smooth_activations(model: Model, transformer: Transformer) -> None:
    """Rescale the weights of `transformer` in place. In exact arithmetic, its outputs do not change."""
    peaks = _measure_norm_peaks(model, transformer) if transformer.arch.conv_subsampling else {}
    for block in transformer.modules():
        if isinstance(block, ResidualBlock) and block.pre_norm:
            _rescale_channels(block.norm, block.up, peaks.get(block.norm))
    if transformer.arch.ctc or transformer.arch.returns_encoder_states:
        return  # the final norms have other consumers
    lm_head = transformer.head.logits  # its weight is copied, as it may be tied to an embedding
    lm_head.weight = nn.Parameter(lm_head.weight.clone(), requires_grad=False)
    for stack, linear in (
        (transformer.encoder, transformer.memory[0]),
        (transformer.decoder, lm_head),
    ):
        last_norm = "norm" if stack.config.convolution else "feed_forward.norm"
        _rescale_channels(stack.norm or stack.layers[-1].get_submodule(last_norm), linear)


def _measure_norm_peaks(model: Model, transformer: Transformer) -> Mapping[nn.Module, Tensor]:
    """Return the largest magnitude of each channel of each encoder block's norm, on bursts of noise.

    The same channels are large for speech. A streaming model runs with full context here.
    """
    peaks: dict[nn.Module, Tensor] = {}

    def record_peaks(norm: nn.Module, _: object, output: Tensor) -> None:
        peaks[norm] = output.abs().amax(0)

    blocks = (block for block in transformer.encoder.modules() if isinstance(block, ResidualBlock))
    hooks = [block.norm.register_forward_hook(record_peaks) for block in blocks]
    rng = np.random.default_rng(0)
    noise = (
        rng.normal(0, 0.1, (_NOISE_BURST_COUNT, _NOISE_BURST_SAMPLES))
        * rng.random((_NOISE_BURST_COUNT, 1)) ** 3
    )
    backend = TorchBackend(
        model, transformer, model.get_alignment_weights(), extract_attention_tables(transformer)
    )
    encoder = FullContextEncoder(ModelRunner(model.architecture, backend))
    Scheduler(1).submit(encoder.encode(noise.astype(np.float32).ravel(), is_final=True)).result()
    for hook in hooks:
        hook.remove()
    return peaks


def _rescale_channels(norm: Any, linear: Any, peaks: Tensor | None = None) -> None:
    """Multiply each output channel of `norm` by a scale, and divide that input channel of `linear` by it.

    The magnitude of each channel is in `peaks`, or else it is estimated by its gain.
    """
    gain = norm.weight.abs() if peaks is None else peaks.clamp(min=peaks.median())
    weight_rms = linear.weight.square().mean(0).sqrt()
    scale = (weight_rms.clamp(min=weight_rms.mean() / 100) / gain.clamp(min=gain.mean() / 10)).sqrt()
    for name, parameter in list(norm.named_parameters()):
        setattr(norm, name, nn.Parameter(parameter * scale, requires_grad=False))
    linear.weight /= scale  # in place, as copies would raise the conversion's peak memory by half
