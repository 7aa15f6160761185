"""Converts the config keys and tensor names of BART, which Whisper, Marian and M2M100 all use."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from st.models.architecture import Architecture, StackConfig
from st.models.family import ConvertedStateDict, compute_sinusoids, convert_token_embeddings

if TYPE_CHECKING:
    from torch import Tensor

# For each module of a layer, the Hugging Face modules whose tensors it concatenates.
_ENCODER_LAYER_MODULES = {
    "self_attention.norm": ["self_attn_layer_norm"],
    "self_attention.up": ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"],
    "self_attention.down": ["self_attn.out_proj"],
    "feed_forward.norm": ["final_layer_norm"],
    "feed_forward.up": ["fc1"],
    "feed_forward.down": ["fc2"],
}
_DECODER_LAYER_MODULES = _ENCODER_LAYER_MODULES | {
    "cross_attention.norm": ["encoder_attn_layer_norm"],
    "cross_attention.up": ["encoder_attn.q_proj"],
    "cross_attention.down": ["encoder_attn.out_proj"],
}


def parse_bart_stack(
    config: Mapping[str, Any], side: str, vocab_size: int, max_positions: int
) -> StackConfig:
    """Read the dimensions of `side`, "encoder" or "decoder", from the content of config.json."""
    num_heads = config[f"{side}_attention_heads"]
    return StackConfig(
        num_layers=config[f"{side}_layers"],
        num_heads=num_heads,
        head_dim=config["d_model"] // num_heads,
        ffn_size=config[f"{side}_ffn_dim"],
        vocab_size=vocab_size,
        max_positions=max_positions,
    )


def parse_bart_architecture(config: Mapping[str, Any], pre_norm: bool, output_bias: bool) -> Architecture:
    """Read a text model's architecture from the content of config.json."""
    max_positions, vocab_size = config["max_position_embeddings"], config["vocab_size"]
    encoder = parse_bart_stack(config, "encoder", vocab_size, max_positions)
    decoder_vocab_size = config.get("decoder_vocab_size") or vocab_size
    return Architecture(
        d_model=config["d_model"],
        encoder=encoder,
        decoder=parse_bart_stack(config, "decoder", decoder_vocab_size, max_positions),
        activation=config["activation_function"],
        attention_scale=encoder.head_dim**-0.5,
        pre_norm=pre_norm,
        embedding_scale=config["d_model"] ** 0.5 if config["scale_embedding"] else 1.0,
        output_bias=output_bias,
    )


def convert_bart_layers(hf_state_dict: Mapping[str, Tensor], arch: Architecture) -> ConvertedStateDict:
    """Convert the layers and the final norms of both stacks, without the embeddings."""
    hf_names_by_module: dict[str, list[str]] = {
        "memory.0": [
            f"decoder.layers.{index}.encoder_attn.{projection}"
            for index in range(arch.decoder.num_layers)
            for projection in ("k_proj", "v_proj")
        ]
    }
    for side, stack in arch.stacks.items():
        if arch.pre_norm:
            hf_names_by_module[f"{side}.norm"] = [f"{side}.layer_norm"]
        layer_modules = _DECODER_LAYER_MODULES if side == "decoder" else _ENCODER_LAYER_MODULES
        for index in range(stack.num_layers):
            layer = f"{side}.layers.{index}"
            for module, hf_names in layer_modules.items():
                hf_names_by_module[f"{layer}.{module}"] = [f"{layer}.{name}" for name in hf_names]

    def get_bias(name: str) -> Tensor:
        """Return the bias of the module `name`, or zeros: Whisper's `k_proj` has none."""
        weight = hf_state_dict[f"{name}.weight"]
        return hf_state_dict.get(f"{name}.bias", weight.new_zeros(len(weight)))

    state_dict: ConvertedStateDict = {}
    for module, hf_names in hf_names_by_module.items():
        state_dict[f"{module}.weight"] = [hf_state_dict[f"{name}.weight"] for name in hf_names]
        state_dict[f"{module}.bias"] = [get_bias(name) for name in hf_names]
    return state_dict


def convert_bart_text_model(
    hf_state_dict: Mapping[str, Tensor], arch: Architecture, first_position: int, channel_span: float
) -> ConvertedStateDict:
    """Convert a whole text model. Its sinusoidal position embeddings start at `first_position`.

    `compute_sinusoids` defines `channel_span`.
    """
    positions = range(first_position, first_position + arch.encoder.max_positions)
    sinusoids = compute_sinusoids(positions, arch.d_model, channel_span)
    embeddings = convert_token_embeddings(hf_state_dict)
    embeddings |= {"encoder.positions.weight": sinusoids, "decoder.positions.weight": sinusoids}
    return convert_bart_layers(hf_state_dict, arch) | embeddings
