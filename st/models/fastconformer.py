"""The FastConformer encoder that Parakeet, Canary and Nemotron ASR share: its config and its tensor names.

The conversion folds every constant into a neighboring weight, so that the encoder is the `ConformerLayer`
of trained models. `load_transformer` passes it a private mapping of the files, which it modifies in place.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from st.audio.features import HOP_LENGTH
from st.audio.samples import SAMPLE_RATE
from st.models.architecture import Architecture, ConvolutionConfig, StackConfig, SubsamplingConfig
from st.models.checkpoint import Checkpoint
from st.models.family import ConvertedStateDict, SpeechModel, compute_sinusoids
from st.text.tokenizers.subwords import SubwordTokenizer

if TYPE_CHECKING:
    from torch import Tensor

# The languages of parakeet-tdt-0.6b-v3 and canary-1b-v2. Their files list none.
EUROPEAN_LANGUAGES = tuple(
    "bg cs da de el en es et fi fr hr hu it lt lv mt nl pl pt ro ru sk sl sv uk".split()
)

_STREAMING_ENCODER_TYPE = "nemotron_asr_streaming_encoder"
_MAX_FRAMES = 376  # 30 s, which is more than the longest segment
_BATCH_NORM_EPS = 1e-5
# For each module of a `ConformerLayer`, the Hugging Face modules whose tensors it concatenates.
_LAYER_MODULES = {
    "first_feed_forward.norm": ["norm_feed_forward1"],
    "first_feed_forward.up": ["feed_forward1.linear1"],
    "first_feed_forward.down": ["feed_forward1.linear2"],
    "self_attention.norm": ["norm_self_att"],
    "self_attention.up": ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"],
    "self_attention.down": ["self_attn.o_proj"],
    "convolution.norm": ["norm_conv"],
    "convolution.up": ["conv.pointwise_conv1"],
    "convolution.down": ["conv.pointwise_conv2"],
    "feed_forward.norm": ["norm_feed_forward2"],
    "feed_forward.up": ["feed_forward2.linear1"],
    "feed_forward.down": ["feed_forward2.linear2"],
    "norm": ["norm_out"],
}


class FastConformerModel(SpeechModel):
    """A subclass sets `architecture` from `build_architecture`, and converts what follows the encoder."""

    detects_language = is_trainable = False

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        self._encoder_config: Mapping[str, Any] = checkpoint.config["encoder_config"]
        self.is_streaming = self._encoder_config["model_type"] == _STREAMING_ENCODER_TYPE
        self._tokenizer = SubwordTokenizer.from_tokenizer(checkpoint.directory / "tokenizer.json")
        self.vocabulary = self._tokenizer.vocabulary
        self.frame_s: float = self._encoder_config["subsampling_factor"] * HOP_LENGTH / SAMPLE_RATE

    def tokenize_target(self, phrase: str) -> list[int]:
        return self._tokenizer.encode(phrase)

    def build_architecture(self, decoder: StackConfig) -> Architecture:
        """Return the architecture of this encoder with `decoder`."""
        config = self._encoder_config
        if (config["subsampling_conv_kernel_size"], config["subsampling_conv_stride"]) != (3, 2):
            raise ValueError("only subsampling convolutions of size 3 and stride 2 are supported")
        num_heads, kernel_size = config["num_attention_heads"], config["conv_kernel_size"]
        right_context = 0 if self.is_streaming else kernel_size // 2
        encoder = StackConfig(
            num_layers=config["num_hidden_layers"],
            num_heads=num_heads,
            head_dim=config["hidden_size"] // num_heads,
            ffn_size=config["intermediate_size"],
            vocab_size=0,
            max_positions=_MAX_FRAMES,
            convolution=ConvolutionConfig(
                kernel_size - 1 - right_context,
                right_context,
                has_layer_norm=self.is_streaming,
                has_bias=True,
            ),
            has_relative_keys=True,
            has_final_norm=False,
        )
        factor = config["subsampling_factor"]
        return Architecture(
            d_model=config["hidden_size"],
            encoder=encoder,
            decoder=decoder,
            activation=config["hidden_act"],
            attention_scale=encoder.head_dim**-0.5,
            mel_bins=config["num_mel_bins"],
            subsampling=factor,
            conv_subsampling=SubsamplingConfig(
                config["subsampling_conv_channels"], factor.bit_length() - 1, self.is_streaming
            ),
        )

    def convert_encoder(self, hf_state_dict: Mapping[str, Tensor]) -> ConvertedStateDict:
        """Convert the subsampling and the layers."""
        import torch

        arch, state_dict = self.architecture, self._convert_subsampling(hf_state_dict)
        encoder = arch.encoder
        # Hugging Face embeds query position minus key position, with sines and cosines interleaved.
        distances = range(encoder.max_positions, -encoder.max_positions, -1)
        sinusoids = compute_sinusoids(distances, arch.d_model, arch.d_model / 2).float()
        sinusoids = sinusoids.unflatten(1, (2, -1)).mT.flatten(1)
        kernels, relative_keys = [], []
        for index in range(encoder.num_layers):
            prefix = f"encoder.layers.{index}."
            hf_layer = {
                key.removeprefix(prefix): tensor
                for key, tensor in hf_state_dict.items()
                if key.startswith(prefix)
            }
            layer = _convert_layer(hf_layer)
            kernels.append(layer.pop("kernel"))
            relative_keys.append(_compute_relative_keys(hf_layer, sinusoids, arch.attention_scale))
            state_dict |= {prefix + key: tensor for key, tensor in layer.items()}
        return state_dict | {
            "encoder.kernels": torch.stack(kernels),
            "encoder.relative_keys": torch.stack(relative_keys),
        }

    def _convert_subsampling(self, hf_state_dict: Mapping[str, Tensor]) -> ConvertedStateDict:
        arch = self.architecture
        assert arch.conv_subsampling
        hf_names = {"blocks.0.depthwise": "conv_in" if self.is_streaming else "layers.0"}
        for index in range(1, arch.conv_subsampling.num_layers):
            for offset, kind in enumerate(("depthwise", "pointwise")):
                hf_name = f"{index - 1}.{kind}_conv" if self.is_streaming else 3 * index - 1 + offset
                hf_names[f"blocks.{index}.{kind}"] = f"layers.{hf_name}"
        input_scale = arch.d_model**0.5 if self._encoder_config["scale_input"] else 1
        state_dict: ConvertedStateDict = {}
        for kind in ("weight", "bias"):
            for module, hf_name in hf_names.items():
                state_dict[f"source.{module}.{kind}"] = hf_state_dict[f"encoder.subsampling.{hf_name}.{kind}"]
            projection = hf_state_dict[f"encoder.subsampling.linear.{kind}"].float()
            state_dict[f"source.projection.{kind}"] = projection * input_scale
        return state_dict


def _convert_layer(hf_layer: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return the tensors of one `ConformerLayer`, and its depthwise convolution as "kernel"."""
    import torch

    def get_bias(name: str) -> Tensor:
        return hf_layer.get(f"{name}.bias", torch.zeros(len(hf_layer[f"{name}.weight"]))).float()

    layer = {}
    for module, hf_names in _LAYER_MODULES.items():
        # A pointwise convolution's weight has a trailing axis of size 1.
        weights = [hf_layer[f"{name}.weight"].squeeze(-1).float() for name in hf_names]
        layer[f"{module}.weight"] = torch.cat(weights) if len(weights) > 1 else weights[0]
        layer[f"{module}.bias"] = torch.cat([get_bias(name) for name in hf_names])
    for module in ("first_feed_forward.down", "feed_forward.down"):
        layer[f"{module}.weight"] *= 0.5
        layer[f"{module}.bias"] *= 0.5
    content_bias = hf_layer["self_attn.bias_u"].flatten()
    layer["self_attention.up.bias"][: len(content_bias)] += content_bias

    kernel, bias = hf_layer["conv.depthwise_conv.weight"][:, 0].T.float(), get_bias("conv.depthwise_conv")
    gain, shift = hf_layer["conv.norm.weight"].float(), get_bias("conv.norm")
    if "conv.norm.running_var" not in hf_layer:
        norm = {"convolution_norm.weight": gain, "convolution_norm.bias": shift}
        return layer | norm | {"kernel": kernel, "convolution_bias": bias}
    gain = gain / (hf_layer["conv.norm.running_var"].float() + _BATCH_NORM_EPS).sqrt()
    bias = (bias - hf_layer["conv.norm.running_mean"]) * gain + shift
    return layer | {"kernel": kernel * gain, "convolution_bias": bias}


def _compute_relative_keys(hf_layer: Mapping[str, Tensor], sinusoids: Tensor, scale: float) -> Tensor:
    """Return one layer of `TransformerStack.relative_keys`.

    Transformer-XL adds a vector u to a query for the content keys, and v for the relative keys. Our query
    always has u, so the product of a relative key with v - u becomes its bias.
    """
    import torch

    difference = hf_layer["self_attn.bias_v"].float() - hf_layer["self_attn.bias_u"]  # [heads, head_dim]
    keys = sinusoids @ hf_layer["self_attn.relative_k_proj.weight"].float().T
    keys = keys.unflatten(1, difference.shape).transpose(0, 1)  # [heads, distances, head_dim]
    return torch.cat([keys, scale * keys @ difference[..., None]], 2)
