"""M2M100 and NLLB, which share an architecture and differ in their language tokens."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

from st.errors import PairError, Setting
from st.languages import M2M100_LANGUAGES, format_languages, map_language_tokens
from st.models.bart_layout import convert_bart_text_model, parse_bart_architecture
from st.models.checkpoint import Checkpoint
from st.models.family import ConvertedStateDict, TextModel
from st.text.tokenizers.subwords import SubwordTokenizer

if TYPE_CHECKING:
    from torch import Tensor

_NLLB_TAG = re.compile("[a-z]{3}_[A-Z][a-z]{3}")  # such as eng_Latn


class M2M100(TextModel):
    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        self.architecture = parse_bart_architecture(checkpoint.config, pre_norm=True, output_bias=False)
        if checkpoint.has_file("vocab.json"):  # M2M100, whose language tokens follow its vocabulary
            token_ids = checkpoint.read_json("vocab.json")
            model_path = checkpoint.directory / "sentencepiece.bpe.model"
            self._tokenizer = SubwordTokenizer.from_sentencepiece(model_path, token_ids)
            tags = {tag: token for token, tag in enumerate(M2M100_LANGUAGES, len(token_ids))}
        else:
            self._tokenizer = SubwordTokenizer.from_tokenizer(checkpoint.directory / "tokenizer.json")
            special_ids = self._tokenizer.special_ids
            tags = {tag: token for tag, token in special_ids.items() if _NLLB_TAG.fullmatch(tag)}
        self.language_tags = self.training_metadata.add_stand_in_tags(map_language_tokens(tags))
        self.vocabulary = self._tokenizer.vocabulary
        self.eos_token = checkpoint.config["eos_token_id"]

    def tokenize(self, text: str) -> list[int]:
        return self._tokenizer.encode(text)

    def build_prompt(self, source: str, target: str) -> tuple[list[int], list[int]]:
        if source not in self.language_tags or target not in self.language_tags:
            raise PairError(
                t"{self.name} cannot translate {source}→{target}: give {Setting('mt')} a model for that "
                t"pair, or choose from {format_languages(self.language_tags)}."
            )
        start_token = self.checkpoint.config["decoder_start_token_id"]
        return [self.language_tags[source]], [start_token, self.language_tags[target]]

    def convert_state_dict(self, hf_state_dict: Mapping[str, Tensor]) -> ConvertedStateDict:
        arch = self.architecture
        first_position = self.checkpoint.config["pad_token_id"] + 1  # fairseq's convention
        return convert_bart_text_model(hf_state_dict, arch, first_position, arch.d_model // 2 - 1)
