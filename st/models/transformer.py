"""The network that every model family is converted to: an encoder, and a decoder or a transducer.

The layers are position-wise. Positions interact only in the `Attention` that the caller passes in, which
owns the KV cache. So the rows of many sequences can be packed into one matrix with no padding, and one
sequence's result never depends on another's.

The attribute names of these modules are the tensor keys of trained models, so they cannot change. These
differ from the names in transformers:

    source, target   the input embeddings of the encoder and the decoder
    table            embed_tokens
    positions        embed_positions
    distances        relative_attention_bias
    up               q_proj, k_proj and v_proj fused; q_proj in cross-attention; fc1 in a feed-forward block
    down             out_proj; fc2 in a feed-forward block
    memory           the cross-attention k_proj and v_proj of all decoder layers, fused
    head.logits      lm_head
"""

import math
from collections.abc import Callable
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from st.audio.features import FFT_SIZE, MIN_LOG_POWER
from st.models.activations import ACTIVATIONS
from st.models.architecture import Architecture, RelativePositionConfig, StackConfig
from st.models.subsampling import ConvSubsampling
from st.models.transducer_networks import JointNetwork, PredictionNetwork


class Attention(Protocol):
    """The operations that mix positions, for the layer with index `layer`."""

    def self_attention(self, layer: int, qkv: Tensor) -> Tensor:
        """Map the [rows, 3 * inner_dim] queries, keys and values to the [rows, inner_dim] context."""

    def cross_attention(self, layer: int, query: Tensor) -> Tensor:
        """Map [rows, inner_dim] queries to their [rows, inner_dim] context in the encoder's output."""

    def depthwise_conv(self, layer: int, x: Tensor) -> Tensor:
        """Apply a Conformer's depthwise convolution to [rows, d_model] `x`."""


def _build_norm(arch: Architecture) -> nn.Module:
    return (nn.RMSNorm if arch.norm == "rms" else nn.LayerNorm)(arch.d_model, arch.norm_eps)


class ResidualBlock(nn.Module):
    """An input and an output projection around a sublayer, with a residual connection and a norm."""

    def __init__(self, arch: Architecture, up_size: int, down_size: int) -> None:
        super().__init__()
        self.pre_norm = arch.pre_norm
        self.norm = _build_norm(arch)
        self.up = nn.Linear(arch.d_model, up_size, arch.bias)
        self.down = nn.Linear(down_size, arch.d_model, arch.bias)

    def forward(self, x: Tensor, sublayer: Callable[[Tensor], Tensor]) -> Tensor:
        """`x` is [rows, d_model], and `sublayer` maps [rows, up_size] to [rows, down_size]."""
        if self.pre_norm:
            return x + self.down(sublayer(self.up(self.norm(x))))
        return self.norm(x + self.down(sublayer(self.up(x))))


class TransformerLayer(nn.Module):
    """Self-attention, cross-attention if it `is_decoder`, and a feed-forward block."""

    def __init__(self, arch: Architecture, config: StackConfig, index: int, is_decoder: bool) -> None:
        super().__init__()
        inner_dim, ffn_size = config.inner_dim, config.ffn_size
        self.index, self.ffn_size, self.is_gated = index, ffn_size, arch.gated
        self.self_attention = ResidualBlock(arch, 3 * inner_dim, inner_dim)
        self.cross_attention = ResidualBlock(arch, inner_dim, inner_dim) if is_decoder else None
        self.feed_forward = ResidualBlock(arch, 2 * ffn_size if arch.gated else ffn_size, ffn_size)
        self.activation = ACTIVATIONS[config.activation or arch.activation]()

    def forward(self, x: Tensor, attention: Attention) -> Tensor:
        x = self.self_attention(x, lambda qkv: attention.self_attention(self.index, qkv))
        if self.cross_attention is not None:
            x = self.cross_attention(x, lambda query: attention.cross_attention(self.index, query))
        return self.feed_forward(x, self._apply_activation)

    def _apply_activation(self, x: Tensor) -> Tensor:
        """Apply the activation. In a gated block, `x` is the gate and the value, concatenated."""
        if not self.is_gated:
            return self.activation(x)
        return self.activation(x.narrow(-1, 0, self.ffn_size)) * x.narrow(-1, self.ffn_size, self.ffn_size)


class ConformerLayer(TransformerLayer):
    """Gulati et al. (2020), with the factor of one half folded into the feed-forward weights.

    `st train` uses a layer norm in place of their batch norm, which would couple the rows.
    """

    convolution_bias: Tensor | None  # [d_model]

    def __init__(self, arch: Architecture, config: StackConfig, index: int, is_decoder: bool) -> None:
        super().__init__(arch, config, index, is_decoder)
        self.first_feed_forward = ResidualBlock(arch, config.ffn_size, config.ffn_size)
        self.convolution = ResidualBlock(arch, 2 * arch.d_model, arch.d_model)
        assert config.convolution
        self.gate = nn.GLU()
        self.convolution_norm = _build_norm(arch) if config.convolution.has_layer_norm else nn.Identity()
        self.norm = _build_norm(arch)
        bias = torch.empty(arch.d_model) if config.convolution.has_bias else None
        self.register_buffer("convolution_bias", bias)

    def forward(self, x: Tensor, attention: Attention) -> Tensor:
        def apply_convolution(projections: Tensor) -> Tensor:  # [rows, 2 * d_model] to [rows, d_model]
            convolved = attention.depthwise_conv(self.index, self.gate(projections))
            if self.convolution_bias is not None:
                convolved = convolved + self.convolution_bias
            return self.activation(self.convolution_norm(convolved))

        x = self.first_feed_forward(x, self.activation)
        x = self.self_attention(x, lambda qkv: attention.self_attention(self.index, qkv))
        x = self.convolution(x, apply_convolution)
        return self.norm(self.feed_forward(x, self.activation))


class TransformerStack(nn.Module):
    """The encoder or the decoder. The `Attention` applies its `distances`, `kernels` and `relative_keys`."""

    # [layers, heads, 2 * max_positions, head_dim + 1], by key position minus query position, starting at
    # -max_positions. The last element of each is a bias on the scaled logit.
    relative_keys: Tensor

    def __init__(self, arch: Architecture, config: StackConfig, is_decoder: bool) -> None:
        super().__init__()
        self.config = config
        relative = config.relative_positions
        layer_class = ConformerLayer if config.convolution else TransformerLayer
        is_absolute = not (relative or config.has_relative_keys)
        self.positions = nn.Embedding(config.max_positions, arch.d_model) if is_absolute else None
        self.embedding_norm = _build_norm(arch) if config.has_embedding_norm else None
        self.distances = RelativePositionBias(relative, config.num_heads, is_decoder) if relative else None
        self.layers = nn.ModuleList(
            layer_class(arch, config, index, is_decoder) for index in range(config.num_layers)
        )
        if config.convolution:
            shape = config.num_layers, config.convolution.kernel_size, arch.d_model
            self.kernels = nn.Parameter(torch.empty(shape))  # the depthwise convolutions' weights
        if config.has_relative_keys:
            table_shape = config.num_layers, config.num_heads, 2 * config.max_positions, config.head_dim + 1
            self.register_buffer("relative_keys", torch.empty(table_shape))
        self.norm = _build_norm(arch) if arch.pre_norm and config.has_final_norm else None

    def forward(self, x: Tensor, positions: Tensor, attention: Attention) -> Tensor:
        """Map [rows, d_model] embeddings, with their [rows] position IDs, to [rows, d_model] states."""
        if self.positions is not None:
            x = x + self.positions(positions)
        if self.embedding_norm is not None:
            x = self.embedding_norm(x)
        for layer in self.layers:
            x = layer(x, attention)
        return x if self.norm is None else self.norm(x)


class RelativePositionBias(nn.Embedding):
    """T5's attention bias: a bucket for each small distance, and log-spaced buckets for large ones."""

    def __init__(self, config: RelativePositionConfig, num_heads: int, is_causal: bool) -> None:
        super().__init__(config.num_buckets, num_heads)
        self.max_distance, self.is_causal = config.max_distance, is_causal

    def compute_table(self) -> Tensor:
        """Return the [heads, 2 * max_distance + 1] biases, ordered by key position minus query position."""
        offset = torch.arange(-self.max_distance, self.max_distance + 1, device=self.weight.device)
        num_buckets = self.num_embeddings if self.is_causal else self.num_embeddings // 2  # per direction
        max_exact, distance = num_buckets // 2, offset.abs()
        log_distance = torch.log(distance.clamp(min=max_exact) / max_exact)
        log_fraction = log_distance / math.log(self.max_distance / max_exact)
        log_bucket = max_exact + (log_fraction * (num_buckets - max_exact)).long()
        bucket = torch.where(distance < max_exact, distance, log_bucket.clamp(max=num_buckets - 1))
        return self(bucket if self.is_causal else bucket + num_buckets * (offset > 0)).T


class TokenEmbedding(nn.Module):
    """Maps [rows] token IDs to scaled [rows, d_model] embeddings."""

    def __init__(self, arch: Architecture, config: StackConfig) -> None:
        super().__init__()
        self.table = nn.Embedding(config.vocab_size, arch.d_model)
        self.scale = arch.embedding_scale

    def forward(self, tokens: Tensor) -> Tensor:
        return self.table(tokens) * self.scale


class StateEmbedding(TokenEmbedding):
    """The input of a multi-decoder's second model: token embeddings plus the first model's hidden states."""

    def __init__(self, arch: Architecture, config: StackConfig) -> None:
        super().__init__(arch, config)
        self.bridge = nn.Linear(2 * arch.d_model, arch.d_model, bias=False)

    def forward(self, tokens: Tensor, states: Tensor) -> Tensor:  # type: ignore[override]
        """`states` is [rows, 2 * d_model]: a decoder state, then an encoder state. One of the two is zero."""
        return super().forward(tokens) + self.bridge(states)


class FeatureStandardization(nn.Module):
    """Removes the training data's mean, and most of the correlation between its mel bins."""

    shift: Tensor  # [mel_bins]
    whitening: Tensor  # [mel_bins, mel_bins]

    def __init__(self, mel_bins: int) -> None:
        super().__init__()
        self.register_buffer("shift", torch.zeros(mel_bins))
        self.register_buffer("whitening", torch.eye(mel_bins))

    def forward(self, log_mel: Tensor) -> Tensor:
        return (log_mel + self.shift) @ self.whitening


class LogMel(nn.Module):
    """Maps [steps, FFT_SIZE] waveform windows to [steps, mel_bins] log10 power."""

    fourier: Tensor  # the windowed DFT basis: the cosines, then the sines
    filters: Tensor  # the mel filters, repeated for the cosines and the sines

    def __init__(self, arch: Architecture) -> None:
        super().__init__()
        self.register_buffer("fourier", torch.empty(FFT_SIZE, FFT_SIZE + 2))
        self.register_buffer("filters", torch.empty(FFT_SIZE + 2, arch.mel_bins))

    def forward(self, windows: Tensor) -> Tensor:
        spectrum = windows @ self.fourier
        return ((spectrum * spectrum) @ self.filters).clamp_min(10**MIN_LOG_POWER).log() * (1 / math.log(10))


class SpeechEmbedding(nn.Sequential):
    """The input convolutions, which map [batch, mel_bins, steps] to [batch, d_model, steps / subsampling]."""

    def __init__(self, arch: Architecture) -> None:
        super().__init__(
            nn.Conv1d(arch.mel_bins, arch.d_model, 3, stride=arch.subsampling // 2, padding=1),
            nn.GELU(),
            nn.Conv1d(arch.d_model, arch.d_model, 3, stride=2, padding=1),
            nn.GELU(),
        )


class LMHead(nn.Module):
    """Maps [rows, d_model] decoder states to [rows, vocab_size] logits."""

    def __init__(self, arch: Architecture) -> None:
        super().__init__()
        self.logits = nn.Linear(arch.d_model, arch.decoder.vocab_size, arch.output_bias)
        self.scale = arch.output_scale

    def forward(self, x: Tensor) -> Tensor:
        return self.logits(x * self.scale)


def _build_source_embedding(arch: Architecture) -> Any:
    if arch.conv_subsampling:
        return ConvSubsampling(arch.conv_subsampling, arch.mel_bins, arch.d_model)
    if arch.has_speech_input:
        return SpeechEmbedding(arch)
    return (StateEmbedding if arch.takes_states else TokenEmbedding)(arch, arch.encoder)


class Transformer(nn.Module):
    """Holds the child modules in data-flow order. It has no `forward`: callers run each module by name."""

    def __init__(self, arch: Architecture) -> None:
        super().__init__()
        self.arch, decoder = arch, arch.decoder
        if arch.has_speech_input and not arch.conv_subsampling:
            self.features = LogMel(arch)
        if arch.standardize_features:
            self.standardise = FeatureStandardization(arch.mel_bins)
        self.source = _build_source_embedding(arch)
        self.encoder = TransformerStack(arch, arch.encoder, is_decoder=False)
        if arch.transducer:
            self.predictor = PredictionNetwork(arch.transducer, decoder.vocab_size)
            self.joint = JointNetwork(arch.transducer, arch.d_model, decoder.vocab_size)
            return
        if arch.ctc:
            self.ctc = nn.Sequential(nn.Linear(arch.d_model, decoder.vocab_size))
        # One matmul computes the cross-attention keys and values of all decoder layers.
        self.memory = nn.Sequential(
            nn.Linear(arch.d_model, decoder.num_layers * 2 * decoder.inner_dim, arch.bias)
        )
        self.target = TokenEmbedding(arch, decoder)
        self.decoder = TransformerStack(arch, decoder, is_decoder=True)
        self.head = LMHead(arch)
