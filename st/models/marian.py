"""Marian, the architecture of the Opus-MT models."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from st.errors import PairError, Setting
from st.languages import map_language_tokens, parse_language_tag
from st.models.bart_layout import convert_bart_text_model, parse_bart_architecture
from st.models.checkpoint import Checkpoint
from st.models.family import ConvertedStateDict, TextModel
from st.text.tokenizers.subwords import SubwordTokenizer

if TYPE_CHECKING:
    from torch import Tensor


class Marian(TextModel):
    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        config, directory = checkpoint.config, checkpoint.directory
        self.architecture = parse_bart_architecture(config, pre_norm=False, output_bias=True)
        self._tokenizer_config = checkpoint.read_optional_json("tokenizer_config.json")
        source_ids = target_ids = checkpoint.read_json("vocab.json")
        if self._tokenizer_config.get("separate_vocabs"):
            target_ids = checkpoint.read_json("target_vocab.json")
        self._source_tokenizer = SubwordTokenizer.from_sentencepiece(directory / "source.spm", source_ids)
        self._target_tokenizer = SubwordTokenizer.from_sentencepiece(directory / "target.spm", target_ids)
        self.vocabulary = self._target_tokenizer.vocabulary
        self.eos_token = config["eos_token_id"]
        self.suppressed_tokens = (config["pad_token_id"],)
        # A model with several target languages selects one by a first source token, such as >>fra<<.
        tags = {piece[2:-2]: token for piece, token in source_ids.items() if piece[:2] + piece[-2:] == ">><<"}
        self.language_tags = self.training_metadata.add_stand_in_tags(map_language_tokens(tags))

    def tokenize(self, text: str) -> list[int]:
        return self._source_tokenizer.encode(text)

    def tokenize_target(self, phrase: str) -> list[int]:
        return self._target_tokenizer.encode(phrase)

    def build_prompt(self, source: str, target: str) -> tuple[list[int], list[int]]:
        is_trained_pair = (source, target) in self.training_metadata.pairs
        # The vocabulary of a single-target model may have tags left over from its training data.
        has_single_target = not self.language_tags or self._get_declared_language("target_lang") == target
        supports_target = target in self.language_tags or (
            has_single_target and (is_trained_pair or self._allows_language("target_lang", target))
        )
        supports_source = is_trained_pair or self._allows_language("source_lang", source)
        if not (supports_source and supports_target):
            raise PairError(
                t"{self.name} cannot translate {source}→{target}: give {Setting('mt')} a model for that pair."
            )
        prefix = [self.language_tags[target]] if target in self.language_tags else []
        return prefix, [self.checkpoint.config["decoder_start_token_id"]]

    def convert_state_dict(self, hf_state_dict: Mapping[str, Tensor]) -> ConvertedStateDict:
        arch = self.architecture
        state_dict = convert_bart_text_model(hf_state_dict, arch, 0, arch.d_model / 2)
        return state_dict | {"head.logits.bias": hf_state_dict["final_logits_bias"][0]}

    def _get_declared_language(self, key: str) -> str | None:
        """Return the language under `key` in the tokenizer's config, which defaults to "multiple"."""
        return parse_language_tag(self._tokenizer_config.get(key) or "mul")

    def _allows_language(self, key: str, lang: str) -> bool:
        """Return False only if `key` declares one language other than `lang`.

        A language group, such as "roa", has a code of more than two letters.
        """
        declared = self._get_declared_language(key)
        return declared is None or len(declared) > 2 or declared == lang
