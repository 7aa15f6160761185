"""FastConformer transducers: Parakeet with RNN-T or TDT decoding, and the streaming Nemotron ASR."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from st.languages import map_language_tokens
from st.models.architecture import StackConfig, TransducerConfig
from st.models.checkpoint import Checkpoint
from st.models.family import ConvertedStateDict
from st.models.fastconformer import EUROPEAN_LANGUAGES, FastConformerModel

if TYPE_CHECKING:
    from torch import Tensor

_HF_MODULES = {
    "joint.frame_projection": "encoder_projector",
    "joint.state_projection": "decoder.decoder_projector",
    "joint.logits": "joint.head",
}
_HF_PROMPT_MODULES = {
    "joint.prompt_projection.0": "prompt_projector.linear_1",
    "joint.prompt_projection.2": "prompt_projector.linear_2",
}


class Transducer(FastConformerModel):
    """It only transcribes. `languages` has the index of each one's prompt, if the model has prompts."""

    targets = frozenset()

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        config, processor = checkpoint.config, checkpoint.read_optional_json("processor_config.json")
        self.config = TransducerConfig(
            hidden_size=config["decoder_hidden_size"],
            num_layers=config["num_decoder_layers"],
            activation=config["hidden_act"],
            durations=tuple(config.get("durations", ())),
            prompt_count=config.get("num_prompts", 0),
            prompt_hidden_size=config.get("prompt_intermediate_size", 0),
        )
        no_decoder = StackConfig(0, 0, 0, 0, config["vocab_size"], 0)
        self.architecture = replace(self.build_architecture(no_decoder), transducer=self.config)
        self.blank_token = self.start_token = self.eos_token = config["blank_token_id"]
        self.max_tokens_per_frame: int = config["max_symbols_per_step"]
        special_ids = self._tokenizer.special_ids
        self.suppressed_tokens = tuple(
            token
            for token in special_ids.values()
            if token != self.blank_token and token < config["vocab_size"]
        )
        if self.config.prompt_count:
            self.languages = _map_prompts(processor["prompt_dictionary"])
        else:  # only the multilingual tokenizer has language tags, although the model never emits them
            self.languages = dict.fromkeys(EUROPEAN_LANGUAGES if "<|en|>" in special_ids else ["en"], 0)
        # A streaming encoder was trained with chunks of these sizes, which see `left_context` earlier frames.
        self.chunk_sizes: list[int] = []
        self.left_context = 0
        if self.is_streaming:
            default = [self._encoder_config["default_num_lookahead_tokens"]]
            self.chunk_sizes = sorted(
                count + 1 for count in processor.get("supported_num_lookahead_tokens", default)
            )
            self.left_context = self._encoder_config["sliding_window"] - 1

    def build_prompt(self, source_lang: str, output_lang: str) -> list[int]:
        return [self.blank_token]

    def supports_pair(self, source_lang: str, output_lang: str) -> bool:
        return source_lang == output_lang

    def convert_state_dict(self, hf_state_dict: Mapping[str, Tensor]) -> ConvertedStateDict:
        state_dict = self.convert_encoder(hf_state_dict)
        state_dict["predictor.embedding.weight"] = hf_state_dict["decoder.embedding.weight"]
        modules = _HF_MODULES | (_HF_PROMPT_MODULES if self.config.prompt_count else {})
        for kind in ("weight", "bias"):
            state_dict |= {
                f"{name}.{kind}": hf_state_dict[f"{hf_name}.{kind}"] for name, hf_name in modules.items()
            }
            for index in range(self.config.num_layers):
                for name, hf_name in (("input_gates", "ih"), ("hidden_gates", "hh")):
                    hf_key = f"decoder.lstm.{kind}_{hf_name}_l{index}"
                    state_dict[f"predictor.layers.{index}.{name}.{kind}"] = hf_state_dict[hf_key]
        return state_dict


def _map_prompts(prompts: Mapping[str, int]) -> Mapping[str, int]:
    """Return each language's prompt: that of its plain code, such as "pt", or else of its first locale."""
    by_code = {name.partition("-")[0]: prompt for name, prompt in reversed(list(prompts.items()))}
    by_code |= {name: prompt for name, prompt in prompts.items() if name in by_code}
    return map_language_tokens({code: prompt for code, prompt in by_code.items() if len(code) <= 3})
