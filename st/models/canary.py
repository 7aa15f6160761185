"""Canary: a FastConformer with a Transformer decoder, which translates from and into English."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from st.models.architecture import StackConfig
from st.models.checkpoint import Checkpoint
from st.models.family import ConvertedStateDict, compute_sinusoids
from st.models.fastconformer import EUROPEAN_LANGUAGES, FastConformerModel

if TYPE_CHECKING:
    from torch import Tensor

_PROMPT_START = ("<|startofcontext|>", "<|startoftranscript|>", "<|emo:undefined|>")
_PROMPT_END = ("<|pnc|>", "<|noitn|>", "<|notimestamp|>", "<|nodiarize|>")
# The (layer, head) pairs of canary-1b-v2 that best follow the speech, in transcripts and translations.
_ALIGNMENT_HEADS = [(0, 5), (1, 1), (1, 4), (2, 7), (3, 0), (3, 1)]
# For each module of a decoder layer, the Hugging Face modules whose tensors it concatenates.
_LAYER_MODULES = {
    "self_attention.norm": ["input_layernorm"],
    "self_attention.up": ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"],
    "self_attention.down": ["self_attn.o_proj"],
    "cross_attention.norm": ["post_attention_layernorm"],
    "cross_attention.up": ["encoder_attn.q_proj"],
    "cross_attention.down": ["encoder_attn.o_proj"],
    "feed_forward.norm": ["final_layernorm"],
    "feed_forward.up": ["mlp.fc1"],
    "feed_forward.down": ["mlp.fc2"],
}


class Canary(FastConformerModel):
    targets = frozenset(EUROPEAN_LANGUAGES)

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        config = checkpoint.config["decoder_config"]
        decoder = StackConfig(
            num_layers=config["num_hidden_layers"],
            num_heads=config["num_attention_heads"],
            head_dim=config["head_dim"],
            ffn_size=config["intermediate_size"],
            vocab_size=config["vocab_size"],
            max_positions=config["max_position_embeddings"],
            has_embedding_norm=True,
            activation=config["hidden_act"],
        )
        self.architecture = replace(self.build_architecture(decoder), output_bias=True)
        self._special_ids = special_ids = self._tokenizer.special_ids
        self.start_token, self.eos_token = special_ids[_PROMPT_START[0]], special_ids["<|endoftext|>"]
        self.suppressed_tokens = tuple(token for token in special_ids.values() if token != self.eos_token)
        self.languages = self.language_tags = {
            lang: special_ids[f"<|{lang}|>"] for lang in EUROPEAN_LANGUAGES
        }

    def build_prompt(self, source_lang: str, output_lang: str) -> list[int]:
        pieces = *_PROMPT_START, f"<|{source_lang}|>", f"<|{output_lang}|>", *_PROMPT_END
        return [self._special_ids[piece] for piece in pieces]

    def supports_pair(self, source_lang: str, output_lang: str) -> bool:
        return source_lang == output_lang or "en" in (source_lang, output_lang)

    def get_alignment_heads(self) -> list[tuple[int, int]]:
        stacks = self.architecture.encoder, self.architecture.decoder
        is_published_size = [(stack.num_layers, stack.num_heads) for stack in stacks] == [(32, 8), (8, 8)]
        return _ALIGNMENT_HEADS if is_published_size else super().get_alignment_heads()

    def convert_state_dict(self, hf_state_dict: Mapping[str, Tensor]) -> ConvertedStateDict:
        arch, state_dict = self.architecture, self.convert_encoder(hf_state_dict)
        layers = [f"decoder.layers.{index}" for index in range(arch.decoder.num_layers)]
        hf_names_by_module = {
            "memory.0": [f"{layer}.encoder_attn.{name}" for layer in layers for name in ("k_proj", "v_proj")],
            "decoder.embedding_norm": ["decoder.embedding_layernorm"],
            "decoder.norm": ["decoder.norm"],
        } | {
            f"{layer}.{module}": [f"{layer}.{name}" for name in hf_names]
            for layer in layers
            for module, hf_names in _LAYER_MODULES.items()
        }
        for module, hf_names in hf_names_by_module.items():
            for kind in ("weight", "bias"):
                state_dict[f"{module}.{kind}"] = [hf_state_dict[f"{name}.{kind}"] for name in hf_names]
        # Unlike the encoder's, these have all their sines before their cosines.
        sinusoids = compute_sinusoids(range(arch.decoder.max_positions), arch.d_model, arch.d_model / 2)
        token_embeddings = hf_state_dict["decoder.embed_tokens.weight"]
        return state_dict | {
            "decoder.positions.weight": sinusoids / arch.d_model**0.5,
            "target.table.weight": token_embeddings,
            "head.logits.weight": hf_state_dict.get("proj_out.weight", token_embeddings),
            "head.logits.bias": hf_state_dict["proj_out.bias"],
        }
