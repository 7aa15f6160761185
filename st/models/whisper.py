"""Whisper in every size, including the English-only, distilled and fine-tuned variants."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

from st.languages import map_language_tokens
from st.models.architecture import Architecture
from st.models.bart_layout import convert_bart_layers, parse_bart_stack
from st.models.checkpoint import Checkpoint
from st.models.family import ConvertedStateDict, SpeechModel
from st.text.tokenizers.byte_level_bpe import encode_byte_level_bpe
from st.text.tokenizers.vocabulary import Vocabulary
from st.text.words import split_text

if TYPE_CHECKING:
    from torch import Tensor

_MIN_MULTILINGUAL_VOCAB_SIZE = 51_865
_ENGLISH_DISTILLATION = re.compile(
    r"(?:^|/|--)distil-large-v(?:2|3|3\.5)(?:/snapshots/\w+)?/?$", re.IGNORECASE
)
_DISTILLED_DECODER_LAYERS = 2


class Whisper(SpeechModel):
    has_padded_window = True

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        config, metadata = checkpoint.config, self.training_metadata
        encoder = parse_bart_stack(config, "encoder", 0, config["max_source_positions"])
        decoder = parse_bart_stack(config, "decoder", config["vocab_size"], config["max_target_positions"])
        self.architecture = Architecture(
            d_model=config["d_model"],
            encoder=encoder,
            decoder=decoder,
            activation=config["activation_function"],
            attention_scale=encoder.head_dim**-0.5,
            mel_bins=config["num_mel_bins"],
        )

        token_ids = _read_token_ids(checkpoint)
        self.eos_token = token_ids["<|endoftext|>"]
        self.start_token = token_ids["<|startoftranscript|>"]
        if not metadata.pairs:  # fine-tuning data has only speech, so the token loses its meaning
            self.no_speech_token = token_ids.get("<|nospeech|>") or token_ids["<|nocaptions|>"]
        self.previous_text_token = token_ids["<|startofprev|>"]
        self._transcribe_token = token_ids["<|transcribe|>"]
        self._translate_token = token_ids["<|translate|>"]
        self._no_timestamps_token = token_ids["<|notimestamps|>"]
        self._text_token_ids = {piece: token for piece, token in token_ids.items() if token < self.eos_token}
        self.vocabulary = Vocabulary.from_byte_level(self._text_token_ids)

        self._generation_config = config | checkpoint.read_optional_json("generation_config.json")
        control_tokens = range(self.eos_token + 1, decoder.vocab_size)
        self.suppressed_tokens = (*(self._generation_config.get("suppress_tokens") or ()), *control_tokens)
        self.begin_suppressed_tokens = (token_ids["Ġ"], self.eos_token)  # Ġ is a space

        self.is_multilingual = decoder.vocab_size >= _MIN_MULTILINGUAL_VOCAB_SIZE
        tags = {
            piece[2:-2]: token
            for piece, token in token_ids.items()
            if self.start_token < token < self._translate_token
        }
        self.language_tags = metadata.add_stand_in_tags(map_language_tokens(tags))
        is_english_only = not self.is_multilingual or self._is_english_distillation()
        source_langs = metadata.sources or (["en"] if is_english_only else self.language_tags)
        self.languages = {lang: self.language_tags[lang] for lang in source_langs}
        # Turbo and the distilled models, identified by their shallow decoders, can only transcribe.
        can_translate = not is_english_only and decoder.num_layers >= encoder.num_layers
        self.targets = metadata.targets if metadata.pairs else frozenset(["en"] if can_translate else [])

    def _is_english_distillation(self) -> bool:
        """Identify distil-large, which keeps its teacher's language tokens but was trained on English only.

        Distillations for other languages have the same shape, so the name or the generation config decides.
        """
        names, arch = (self.checkpoint.name, self.checkpoint.directory.as_posix()), self.architecture
        return any(map(_ENGLISH_DISTILLATION.search, names)) or (
            arch.decoder.num_layers == _DISTILLED_DECODER_LAYERS < arch.encoder.num_layers
            and self._generation_config.get("language") in ("<|en|>", "en", "english")
        )

    def build_prompt(self, source_lang: str, output_lang: str) -> list[int]:
        """Use the translate task for English output. For any other, ask to transcribe `output_lang`."""
        if source_lang != output_lang == "en":
            task = [self.language_tags[source_lang], self._translate_token]
        else:
            task = [self.language_tags[output_lang], self._transcribe_token]
        return [self.start_token, *(task if self.is_multilingual else []), self._no_timestamps_token]

    def supports_pair(self, source_lang: str, output_lang: str) -> bool:
        if self.training_metadata.pairs:
            return super().supports_pair(source_lang, output_lang)
        return output_lang in (source_lang, *self.targets)

    def tokenize_target(self, phrase: str) -> list[int]:
        text = "".join(split_text(phrase, add_leading_space=True))
        return encode_byte_level_bpe(self._text_token_ids, text)

    def get_alignment_heads(self) -> list[tuple[int, int]]:
        heads = [(layer, head) for layer, head in self._generation_config.get("alignment_heads") or ()]
        # A distilled model may still list its teacher's heads.
        if heads and all(layer < self.architecture.decoder.num_layers for layer, _ in heads):
            return heads
        return super().get_alignment_heads()

    def convert_state_dict(self, hf_state_dict: Mapping[str, Tensor]) -> ConvertedStateDict:
        token_embeddings = hf_state_dict["decoder.embed_tokens.weight"]
        return convert_bart_layers(hf_state_dict, self.architecture) | {
            "source.0.weight": hf_state_dict["encoder.conv1.weight"],
            "source.0.bias": hf_state_dict["encoder.conv1.bias"],
            "source.2.weight": hf_state_dict["encoder.conv2.weight"],
            "source.2.bias": hf_state_dict["encoder.conv2.bias"],
            "encoder.positions.weight": hf_state_dict["encoder.embed_positions.weight"],
            "decoder.positions.weight": hf_state_dict["decoder.embed_positions.weight"],
            "target.table.weight": token_embeddings,
            "head.logits.weight": hf_state_dict.get("proj_out.weight", token_embeddings),
        }


def _read_token_ids(checkpoint: Checkpoint) -> dict[str, int]:
    """Return the ID of every token, including the special ones.

    `tokenizers.Tokenizer` would need tokenizer.json or merges.txt, which a checkpoint may lack.
    """
    if checkpoint.has_file("vocab.json") and checkpoint.has_file("added_tokens.json"):
        return checkpoint.read_json("vocab.json") | checkpoint.read_json("added_tokens.json")
    tokenizer = checkpoint.read_json("tokenizer.json")
    added_tokens = {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    return tokenizer["model"]["vocab"] | added_tokens
