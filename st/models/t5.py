"""T5 and Flan-T5, which select the language pair with a text prefix."""

from collections.abc import Mapping
from itertools import permutations
from typing import TYPE_CHECKING, Any

from st.errors import PairError, Setting
from st.languages import format_languages, get_language_name
from st.models.architecture import Architecture, RelativePositionConfig, StackConfig
from st.models.checkpoint import Checkpoint
from st.models.family import ConvertedStateDict, TextModel, convert_token_embeddings
from st.text.tokenizers.subwords import SubwordTokenizer

if TYPE_CHECKING:
    from torch import Tensor

_VOCABULARY_LANGUAGES = ("en", "de", "fr", "ro")  # the vocabulary lacks the letters of other languages
_MAX_POSITIONS = 512


class T5(TextModel):
    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        config = checkpoint.config
        feed_forward = config.get("feed_forward_proj", "relu")
        scales_output = config.get("scale_decoder_outputs", config.get("tie_word_embeddings", True))
        self.architecture = Architecture(
            d_model=config["d_model"],
            encoder=_parse_stack(config, config["num_layers"]),
            decoder=_parse_stack(config, config.get("num_decoder_layers") or config["num_layers"]),
            activation="gelu_new" if feed_forward == "gated-gelu" else feed_forward.removeprefix("gated-"),
            attention_scale=1.0,
            norm="rms",
            norm_eps=config["layer_norm_epsilon"],
            gated=feed_forward.startswith("gated-"),
            bias=False,
            output_scale=config["d_model"] ** -0.5 if scales_output else 1.0,
        )
        if checkpoint.has_file("tokenizer.json"):
            self._tokenizer = SubwordTokenizer.from_tokenizer(checkpoint.directory / "tokenizer.json")
        else:
            self._tokenizer = SubwordTokenizer.from_sentencepiece(checkpoint.directory / "spiece.model")
        self.vocabulary = self._tokenizer.vocabulary
        self.eos_token = config["eos_token_id"]

    def tokenize(self, text: str) -> list[int]:
        return self._tokenizer.encode(text)

    def build_prompt(self, source: str, target: str) -> tuple[list[int], list[int]]:
        config = self.checkpoint.config
        declared_prefixes = {
            tuple(name.removeprefix("translation_").split("_to_")): task.get("prefix")
            for name, task in (config.get("task_specific_params") or {}).items()
            if name.startswith("translation_")
        }
        pairs = {*declared_prefixes, *self.training_metadata.pairs}
        # Flan-T5, identified by its gating, follows instructions beyond the pairs that it inherits from T5.
        if self.architecture.gated or not declared_prefixes:
            pairs.update(permutations(_VOCABULARY_LANGUAGES, 2))
        if (source, target) not in pairs:
            supported = format_languages(map("→".join, pairs))
            raise PairError(
                t"{self.name} cannot translate {source}→{target}, only {supported}: "
                t"give {Setting('mt')} a model for that pair."
            )
        prefix = declared_prefixes.get((source, target))
        if prefix is None:
            prefix = f"translate {get_language_name(source)} to {get_language_name(target)}:"
        return self.tokenize(prefix.strip()), [config.get("decoder_start_token_id") or config["pad_token_id"]]

    def convert_state_dict(self, hf_state_dict: Mapping[str, Tensor]) -> ConvertedStateDict:
        arch = self.architecture
        # Each block is its name here, and the Hugging Face names of its input and output projections.
        ffn_inputs = ["DenseReluDense.wi_0", "DenseReluDense.wi_1"] if arch.gated else ["DenseReluDense.wi"]
        self_attention = ("self_attention", [f"SelfAttention.{name}" for name in "qkv"], "SelfAttention.o")
        cross_attention = ("cross_attention", ["EncDecAttention.q"], "EncDecAttention.o")
        feed_forward = ("feed_forward", ffn_inputs, "DenseReluDense.wo")
        blocks = {
            "encoder": [self_attention, feed_forward],
            "decoder": [self_attention, cross_attention, feed_forward],
        }
        hf_names_by_module = {
            "memory.0": [
                f"decoder.block.{layer}.layer.1.EncDecAttention.{name}"
                for layer in range(arch.decoder.num_layers)
                for name in "kv"
            ]
        }
        for side, stack in arch.stacks.items():
            hf_names_by_module |= {
                f"{side}.norm": [f"{side}.final_layer_norm"],
                f"{side}.distances": [f"{side}.block.0.layer.0.SelfAttention.relative_attention_bias"],
            }
            for layer in range(stack.num_layers):
                for index, (block, input_names, output_name) in enumerate(blocks[side]):
                    module = f"{side}.layers.{layer}.{block}"
                    hf_module = f"{side}.block.{layer}.layer.{index}"
                    hf_names_by_module |= {
                        f"{module}.norm": [f"{hf_module}.layer_norm"],
                        f"{module}.up": [f"{hf_module}.{name}" for name in input_names],
                        f"{module}.down": [f"{hf_module}.{output_name}"],
                    }
        return convert_token_embeddings(hf_state_dict) | {
            f"{module}.weight": [hf_state_dict[f"{name}.weight"] for name in hf_names]
            for module, hf_names in hf_names_by_module.items()
        }


def _parse_stack(config: Mapping[str, Any], num_layers: int) -> StackConfig:
    """Read the dimensions that both stacks share from the content of config.json."""
    return StackConfig(
        num_layers=num_layers,
        num_heads=config["num_heads"],
        head_dim=config["d_kv"],
        ffn_size=config["d_ff"],
        vocab_size=config["vocab_size"],
        max_positions=_MAX_POSITIONS,
        relative_positions=RelativePositionConfig(
            config["relative_attention_num_buckets"], config.get("relative_attention_max_distance", 128)
        ),
    )
