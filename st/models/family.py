"""The base classes of the model families. A `Model` has a checkpoint's config and tokenizer, not its weights.

Importing this module does not import torch.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Self

import numpy as np

from st.models.architecture import Architecture
from st.models.checkpoint import Checkpoint
from st.models.training_metadata import TrainingMetadata
from st.text.tokenizers.vocabulary import Vocabulary

if TYPE_CHECKING:
    from torch import Tensor

ENSEMBLE_MODEL_TYPE = "st-ensemble"  # the `model_type` of a checkpoint whose parts are an ensemble's members

# Maps each tensor key of `Transformer` to a tensor, or to several that are concatenated on their first axis.
ConvertedStateDict = dict[str, "Tensor | list[Tensor]"]


class Model(ABC):
    """What the engine and the search need to know about a checkpoint."""

    architecture: Architecture
    vocabulary: Vocabulary  # decodes the output tokens
    eos_token: int
    suppressed_tokens: tuple[int, ...] = ()  # never generated
    is_trainable = True  # whether `st train` can fine-tune it, and `st combine` can put it in an ensemble
    language_tags: Mapping[str, int] = {}  # the token of each language code, if the model has such tokens

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint = checkpoint
        self.name = checkpoint.name
        self.training_metadata = TrainingMetadata.from_checkpoint(checkpoint)

    def bind_to_ensemble(self, ensemble: Checkpoint) -> Self:
        """Make this member describe the whole `ensemble`, whose members share a tokenizer and prompts."""
        self.checkpoint, self.name = ensemble, ensemble.name
        return self

    @abstractmethod
    def convert_state_dict(self, hf_state_dict: Mapping[str, Tensor]) -> ConvertedStateDict:
        """Return the checkpoint's tensors, `hf_state_dict`, under the keys of `Transformer`."""

    @abstractmethod
    def tokenize_target(self, phrase: str) -> list[int]:
        """Return the output tokens of `phrase`, as it would appear in the middle of a sentence."""

    def get_alignment_weights(self) -> np.ndarray:
        """Return the [layers, heads] weights that average the cross-attention of the alignment heads."""
        decoder = self.architecture.decoder
        weights = np.zeros((decoder.num_layers, decoder.num_heads), np.float32)
        for layer, head in self.get_alignment_heads():
            weights[layer, head] = 1
        return weights / max(1.0, float(weights.sum()))

    def get_alignment_heads(self) -> list[tuple[int, int]]:
        """Return the (layer, head) pairs whose cross-attention aligns the output with the source."""
        decoder = self.architecture.decoder
        upper_layers = range(decoder.num_layers // 2, decoder.num_layers)
        return [(layer, head) for layer in upper_layers for head in range(decoder.num_heads)]


class SpeechModel(Model):
    """A model whose input is speech."""

    start_token: int  # the first token of the prompt
    languages: Mapping[str, int]  # the source languages that it recognizes, with their tags
    detects_language = True  # whether it predicts the language tag after `start_token`
    targets: frozenset[str]  # the languages into which it translates
    no_speech_token: int | None = None
    previous_text_token: int | None = None  # introduces context text before the prompt
    begin_suppressed_tokens: tuple[int, ...] = ()  # never generated as the first token
    has_padded_window = False  # whether it was trained on audio that is padded to a fixed length

    @abstractmethod
    def build_prompt(self, source_lang: str, output_lang: str) -> list[int]:
        """Return the decoder's prompt for speech in `source_lang` and text in `output_lang`."""

    def supports_pair(self, source_lang: str, output_lang: str) -> bool:
        """Return whether it was trained to turn speech in `source_lang` into text in `output_lang`."""
        return (source_lang, output_lang) in self.training_metadata.pairs

    @property
    def is_multi_decoder(self) -> bool:
        """Whether a second model translates the transcript from this one's hidden states."""
        return self.architecture.returns_states and not self.training_metadata.s2u_pairs

    @property
    def is_two_pass(self) -> bool:
        """Whether a second model generates speech units from this one's hidden states."""
        return self.architecture.returns_states and bool(self.training_metadata.s2u_pairs)

    @property
    def ctc_predicts_translation(self) -> bool:
        """Whether its CTC head, if it has one, predicts the translation instead of the transcript."""
        return bool(self.targets) and not self.is_multi_decoder


class TextModel(Model):
    """A model whose input is text."""

    is_trained_from_scratch = False  # by `st train`, rather than published or fine-tuned

    @abstractmethod
    def tokenize(self, text: str) -> list[int]:
        """Return the source tokens of `text`, without special tokens."""

    def tokenize_target(self, phrase: str) -> list[int]:
        return self.tokenize(phrase)

    @abstractmethod
    def build_prompt(self, source: str, target: str) -> tuple[list[int], list[int]]:
        """Return the encoder's prefix and the decoder's prompt, to translate from `source` to `target`.

        Raise `PairError` if the model does not support those languages.
        """


def compute_sinusoids(positions: range, d_model: int, channel_span: float) -> Tensor:
    """Return [positions, d_model] sinusoidal embeddings: all the sines, then all the cosines.

    The wavelength grows by a factor of 10,000 over `channel_span` channels.
    """
    import torch

    frequencies = 10_000 ** (-torch.arange(d_model // 2, dtype=torch.float64) / channel_span)
    angles = torch.tensor(positions, dtype=torch.float64)[:, None] * frequencies
    return torch.cat([angles.sin(), angles.cos()], 1)


def convert_token_embeddings(hf_state_dict: Mapping[str, Tensor]) -> ConvertedStateDict:
    """Convert a text model's two embeddings and its LM head. A file stores tied weights under one name."""

    def find_weight(*names: str) -> Tensor:
        keys = (f"{name}.weight" for name in names)
        return hf_state_dict[next((key for key in keys if key in hf_state_dict), names[0])]

    encoder, decoder = "encoder.embed_tokens", "decoder.embed_tokens"
    return {
        "source.table.weight": find_weight(encoder, "shared", decoder, "lm_head"),
        "target.table.weight": find_weight(decoder, "shared", encoder, "lm_head"),
        "head.logits.weight": find_weight("lm_head", decoder, "shared", encoder),
    }
