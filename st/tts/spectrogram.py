"""The vocoder's network, which predicts each unit's duration and then a mel spectrogram.

The attribute names of its modules are the tensor keys in saved vocoders, so they must not change.
"""

import torch
from torch import Tensor, nn

from st.audio.features import MEL_BINS
from st.models.architecture import ConvolutionConfig
from st.models.convolution import apply_depthwise_conv
from st.models.vocoder import VocoderConfig

STEPS_PER_FRAME = 2  # spectrogram steps in one 20 ms unit frame
_MAX_UNIT_FRAMES = 50


class ConvNeXtBlock(nn.Module):
    """A residual depthwise convolution and feed-forward network, as in ConvNeXt (Liu et al., 2022)."""

    def __init__(self, config: VocoderConfig) -> None:
        super().__init__()
        self.convolution_config = ConvolutionConfig((config.kernel - 1) // 2, config.kernel // 2)
        self.kernel = nn.Parameter(torch.randn(config.kernel * config.width) * config.kernel**-0.5)
        self.mix = nn.Sequential(
            nn.LayerNorm(config.width),
            nn.Linear(config.width, config.hidden_size),
            nn.SiLU(),
            nn.Linear(config.hidden_size, config.width),
        )

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        return x + self.mix(
            apply_depthwise_conv(x * mask, self.kernel.view(-1, x.shape[2]), self.convolution_config)
        )


class ConvNeXtStack(nn.Module):
    """`layer_count` blocks and a final layer normalization."""

    def __init__(self, config: VocoderConfig, layer_count: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(ConvNeXtBlock(config) for _ in range(layer_count))
        self.norm = nn.LayerNorm(config.width)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        """Transform `x`, [clips, length, width]. Padding, where `mask` is false, affects nothing else."""
        for layer in self.layers:
            x = layer(x, mask[..., None])
        return self.norm(x)


class SpectrogramNetwork(nn.Module):
    """Maps deduplicated speech units to a normalized mel spectrogram."""

    def __init__(self, config: VocoderConfig) -> None:
        super().__init__()
        self.table = nn.Embedding(config.units, config.width)
        self.by_unit, self.by_frame = (
            ConvNeXtStack(config, config.unit_layers),
            ConvNeXtStack(config, config.frame_layers),
        )
        self.duration = nn.Linear(config.width, 1)
        self.place = nn.Linear(2, config.width)  # embeds a frame's position within its unit
        self.spectrum = nn.Linear(config.width, STEPS_PER_FRAME * MEL_BINS)

    def encode_units(self, units: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Return the state and the predicted log duration, in frames, of each of `units`, [clips, units].

        `mask` is false for padding.
        """
        states = self.by_unit(self.table(units), mask)
        return states, self.duration(states)[..., 0]

    def decode_spectrogram(self, states: Tensor, durations: Tensor, frame_count: int) -> Tensor:
        """Expand the unit `states` by their `durations`, and predict a spectrogram of `frame_count` frames.

        `durations` is [clips, units] in frames, with 0 for padding. The result is [clips, steps, mel bins],
        on the scale of `normalize_log_mel`.
        """
        ends = durations.cumsum(1)
        frame_indices = torch.arange(frame_count, device=ends.device).repeat(len(ends), 1)
        unit_indices = torch.searchsorted(ends, frame_indices, right=True).clamp(max=ends.shape[1] - 1)
        unit_durations = durations.gather(1, unit_indices).clamp(min=1)
        remaining_fraction = (ends.gather(1, unit_indices) - frame_indices).clamp(min=0) / unit_durations
        x = states.gather(1, unit_indices[..., None].expand(-1, -1, states.shape[2]))
        x = x + self.place(torch.stack([remaining_fraction, unit_durations.log()], 2))
        return self.spectrum(self.by_frame(x, frame_indices < ends[:, -1:])).view(len(ends), -1, MEL_BINS)

    def forward(self, units: Tensor, speed: float) -> Tensor:
        """Return [steps, mel bins] for the `units` of one phrase, at `speed` times the normal rate.

        The cumulative durations are rounded, which preserves the total and lets a short unit get no frame.
        """
        states, log_durations = self.encode_units(units[None], torch.ones_like(units[None], dtype=torch.bool))
        ends = (log_durations.exp().clamp(max=_MAX_UNIT_FRAMES).cumsum(1) / speed).round().long().clamp(min=1)
        return self.decode_spectrogram(states, ends.diff(prepend=ends[:, :1] * 0), int(ends[0, -1]))[0]
