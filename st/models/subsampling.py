"""The input convolutions of a FastConformer (Rekesh et al., 2023)."""

import torch
from torch import Tensor, nn

from st.models.architecture import SubsamplingConfig


class ConvSubsampling(nn.Module):
    """Maps a [batch, 1, steps, mel_bins] spectrogram to [batch, frames, d_model] embeddings."""

    def __init__(self, config: SubsamplingConfig, mel_bins: int, d_model: int) -> None:
        super().__init__()
        self.config = config
        self.blocks = nn.ModuleList(
            _SubsamplingBlock(config, index == 0) for index in range(config.num_layers)
        )
        self.flatten = nn.Flatten(2)
        self.projection = nn.Linear(config.channels * config.count_outputs(mel_bins), d_model)

    def forward(self, x: Tensor) -> Tensor:
        for block in self.blocks:
            x = block(x)
        return self._project(x)

    def embed_padded(self, x: Tensor, lengths: Tensor) -> Tensor:
        """Embed spectrograms that have zeros after their [batch] `lengths`, as if each were alone."""
        for block in self.blocks:
            x, lengths = block(x), self.config.count_layer_outputs(lengths)
            x *= (torch.arange(x.shape[2], device=x.device) < lengths[:, None])[:, None, :, None]
        return self._project(x)

    def _project(self, x: Tensor) -> Tensor:
        return self.projection(self.flatten(x.permute(0, 2, 1, 3)))


class _SubsamplingBlock(nn.Sequential):
    """A convolution of size 3 and stride 2. In all blocks but the first, it is depthwise separable."""

    def __init__(self, config: SubsamplingConfig, is_first: bool) -> None:
        super().__init__()
        inputs, padding = 1 if is_first else config.channels, 0 if config.is_causal else 1
        self.pad = nn.ZeroPad2d((2, 1, 2, 1)) if config.is_causal else nn.Identity()
        self.depthwise = nn.Conv2d(inputs, config.channels, 3, 2, padding, groups=inputs)
        self.pointwise = nn.Identity() if is_first else nn.Conv2d(config.channels, config.channels, 1)
        self.activation = nn.ReLU()
