"""The models that st trains from scratch. docs/training.md describes their files."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field
from sentencepiece import SentencePieceProcessor

from st.audio.features import MEL_BINS
from st.errors import PairError
from st.languages import format_languages
from st.models.architecture import Architecture, ConvolutionConfig, RelativePositionConfig, StackConfig
from st.models.checkpoint import Checkpoint
from st.models.family import ConvertedStateDict, Model, SpeechModel, TextModel, compute_sinusoids
from st.text.tokenizers.subwords import SubwordTokenizer

if TYPE_CHECKING:
    from torch import Tensor

VOCABULARY_FILE = "vocabulary.model"
UNKNOWN, START, END, PAD = range(4)  # the IDs of the special tokens
BLANK = PAD  # the CTC blank

_MAX_TOKENS, _MAX_FRAMES = 512, 1500
_CONFORMER_POSITIONS = RelativePositionConfig(num_buckets=48, max_distance=128)

# These are bounded because the modules are built before the weights can show that a size is wrong.
Size = Annotated[int, Field(ge=1, le=2**16)]
LayerCount = Annotated[int, Field(ge=1, le=128)]


class ModelConfig(BaseModel):
    """The "design" object of config.json."""

    model_config = ConfigDict(extra="forbid", frozen=True, validate_by_name=True, serialize_by_alias=True)

    input_type: Literal["speech", "text", "states"] = Field(
        validation_alias="reads", serialization_alias="reads"
    )
    languages: tuple[str, ...]  # in the order of their tags
    width: Size  # d_model
    heads: Size
    hidden_size: Size  # of the feed-forward blocks
    encoder_layers: LayerCount
    decoder_layers: LayerCount
    kernel: int = Field(default=0, ge=0, le=128)  # a Conformer's kernel size; 0 for a Transformer encoder
    streaming: bool = False  # whether the convolutions are causal
    ctc: bool = False
    multi_decoder: bool = False  # whether a translator or a second pass takes its decoder's hidden states
    units: int = Field(default=0, ge=0, le=2**16)  # the number of discrete speech units

    def build_architecture(self, vocab_size: int) -> Architecture:
        has_speech_input, head_dim = self.input_type == "speech", self.width // self.heads
        dimensions = self.heads, head_dim, self.hidden_size
        encoder_positions = _MAX_TOKENS if self.input_type == "text" else _MAX_TOKENS + _MAX_FRAMES
        decoder_positions = _MAX_TOKENS + _MAX_FRAMES if self.units else _MAX_TOKENS
        if self.kernel:
            right_context = 0 if self.streaming else self.kernel // 2
            convolution = ConvolutionConfig(self.kernel - 1 - right_context, right_context)
            encoder = StackConfig(
                self.encoder_layers, *dimensions, 0, encoder_positions, _CONFORMER_POSITIONS, convolution
            )
        else:
            encoder = StackConfig(self.encoder_layers, *dimensions, vocab_size, encoder_positions)
        return Architecture(
            d_model=self.width,
            encoder=encoder,
            decoder=StackConfig(self.decoder_layers, *dimensions, vocab_size, decoder_positions),
            activation="silu",
            attention_scale=head_dim**-0.5,
            mel_bins=MEL_BINS if has_speech_input else 0,
            embedding_scale=self.width**0.5,
            subsampling=4,
            standardize_features=has_speech_input,
            ctc=self.ctc,
            returns_states=self.multi_decoder,
            takes_states=self.input_type == "states",
        )


class NativeModel(Model):
    """All tasks share one vocabulary layout and one prompt format, so modules can transfer between models.

    The token IDs are the SentencePiece pieces, the language tags and, if there are units, a tag that
    requests them and the units themselves.
    """

    start_token, eos_token = START, END

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        self.config = ModelConfig.model_validate(checkpoint.config["design"])
        vocabulary_path = checkpoint.directory / VOCABULARY_FILE
        self._tokenizer = SubwordTokenizer.from_sentencepiece(vocabulary_path)
        self.vocabulary = self._tokenizer.vocabulary
        piece_count = len(SentencePieceProcessor(model_file=str(vocabulary_path)))
        self.language_tags = {lang: token for token, lang in enumerate(self.config.languages, piece_count)}
        first_unit = piece_count + len(self.language_tags) + (1 if self.config.units else 0)
        self.unit_tokens = range(first_unit, first_unit + self.config.units)
        self.suppressed_tokens = (UNKNOWN, START, PAD, *range(piece_count, first_unit))
        self.architecture = self.config.build_architecture(vocab_size=self.unit_tokens.stop)
        self._validate_config()

    def _validate_config(self) -> None:
        """Raise `ValueError` if the config, the training metadata and the files are inconsistent."""
        config, metadata = self.config, self.training_metadata
        pairs = metadata.pairs + metadata.s2u_pairs
        if not pairs or not all(lang in self.language_tags for pair in pairs for lang in pair):
            raise ValueError("its language pairs do not match its tags")
        if len(self.language_tags) < len(config.languages):
            raise ValueError("its design lists a language twice")
        if config.width % config.heads:
            raise ValueError(f"width={config.width} is not a multiple of heads={config.heads}")
        if metadata.s2u_pairs and not (config.units or config.multi_decoder):
            raise ValueError("it has voiced pairs, but no units")
        if config.multi_decoder and self.checkpoint.list_weight_files() and not self.checkpoint.list_parts():
            raise ValueError("the part that reads its states is missing")

    def build_decoder_prompt(self, source_lang: str, output_lang: str) -> list[int]:
        """Return the decoder's prompt for input in `source_lang` and text in `output_lang`."""
        return [START, self.language_tags[source_lang], self.language_tags[output_lang]]

    def build_unit_prompt(self, source_lang: str) -> list[int]:
        """Return the decoder's prompt for translating `source_lang` into speech units."""
        return [START, self.language_tags[source_lang], self.unit_tokens.start - 1]

    def tokenize_target(self, phrase: str) -> list[int]:
        return self._tokenizer.encode(phrase)

    def convert_state_dict(self, hf_state_dict: Mapping[str, Tensor]) -> ConvertedStateDict:
        """Add what the file omits: the weights that are tied to the token embeddings, and the sinusoids."""
        arch, token_embeddings = self.architecture, hf_state_dict["target.table.weight"]
        state_dict: ConvertedStateDict = {**hf_state_dict, "head.logits.weight": token_embeddings}
        if not arch.has_speech_input:
            state_dict["source.table.weight"] = token_embeddings
        for side, stack in arch.stacks.items():
            if not stack.relative_positions:
                sinusoids = compute_sinusoids(range(stack.max_positions), arch.d_model, arch.d_model / 2)
                state_dict[f"{side}.positions.weight"] = sinusoids
        return state_dict


class NativeSpeechModel(NativeModel, SpeechModel):
    begin_suppressed_tokens = (END,)

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        self.languages = {lang: self.language_tags[lang] for lang in self.training_metadata.sources}
        self.targets = self.training_metadata.targets

    def build_prompt(self, source_lang: str, output_lang: str) -> list[int]:
        return self.build_decoder_prompt(source_lang, output_lang)


class NativeTextModel(NativeModel, TextModel):
    is_trained_from_scratch = True

    def tokenize(self, text: str) -> list[int]:
        return self.tokenize_target(text)

    def build_prompt(self, source: str, target: str) -> tuple[list[int], list[int]]:
        pairs = self.training_metadata.pairs
        if (source, target) not in pairs:
            raise PairError(
                f"{self.name} was not trained for {source}→{target}, only for "
                f"{format_languages(map('→'.join, pairs))}: give a model for that pair."
            )
        return [self.language_tags[source]], self.build_decoder_prompt(source, target)


def open_native_model(checkpoint: Checkpoint) -> NativeModel:
    """Open `checkpoint` as a speech model or a text model, according to its input type."""
    has_speech_input = checkpoint.config["design"]["reads"] == "speech"
    return (NativeSpeechModel if has_speech_input else NativeTextModel)(checkpoint)
