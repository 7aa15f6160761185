"""Depthwise convolution over padded sequences."""

from torch import Tensor
from torch.nn.functional import conv2d, pad

from st.models.architecture import ConvolutionConfig


def apply_depthwise_conv(x: Tensor, weight: Tensor, config: ConvolutionConfig) -> Tensor:
    """Convolve [batch, length, channels] `x`, padded with zeros, with [kernel_size, channels] `weight`.

    On a CPU, `conv2d` on a channels-last image of width 1 is much faster than `conv1d`.
    """
    image = pad(x, (0, 0, config.left_context, config.right_context))[:, :, None].permute(0, 3, 1, 2)
    return conv2d(image, weight.T[:, None, :, None], groups=x.shape[2]).permute(0, 2, 3, 1).squeeze(2)
