"""The hyperparameters that configure `Transformer` as any of the model families."""

from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class RelativePositionConfig:
    """The size of T5's relative position bias."""

    num_buckets: int
    max_distance: int


@dataclass(frozen=True)
class ConvolutionConfig:
    """The number of positions that a depthwise convolution reads on each side of the current one."""

    left_context: int
    right_context: int
    has_layer_norm: bool = True  # after it; a batch norm is instead folded into its weights and bias
    has_bias: bool = False

    @property
    def kernel_size(self) -> int:
        return self.left_context + 1 + self.right_context


@dataclass(frozen=True)
class SubsamplingConfig:
    """A FastConformer's input: 2-D convolutions, each of which halves the time and the frequency axis."""

    channels: int
    num_layers: int
    is_causal: bool  # whether each is padded by two before and one after, instead of one on each side

    def count_outputs(self, input_count: int) -> int:
        """Return the length of an axis of `input_count` after all the convolutions."""
        for _ in range(self.num_layers):
            input_count = self.count_layer_outputs(input_count)
        return input_count

    def count_layer_outputs(self, input_count: Any) -> Any:
        """Return the length after one convolution. `input_count` is an integer or a tensor."""
        return (input_count + 1 + self.is_causal) // 2


@dataclass(frozen=True)
class TransducerConfig:
    """The prediction network and the joint network, which a transducer has in place of a decoder."""

    hidden_size: int
    num_layers: int  # of the LSTM
    activation: str  # of the joint network
    durations: tuple[int, ...] = ()  # the frame counts that a token-and-duration transducer (TDT) can skip
    prompt_count: int = 0  # the size of a one-hot language prompt that is appended to each frame
    prompt_hidden_size: int = 0

    @property
    def state_size(self) -> int:
        """The size of the LSTM's state: the hidden and the cell vector of each layer."""
        return 2 * self.num_layers * self.hidden_size


@dataclass(frozen=True)
class StackConfig:
    """The dimensions of an encoder or a decoder."""

    num_layers: int
    num_heads: int
    head_dim: int
    ffn_size: int
    vocab_size: int  # 0 for a speech encoder
    max_positions: int
    relative_positions: RelativePositionConfig | None = None
    convolution: ConvolutionConfig | None = None  # set only for a Conformer
    # Transformer-XL's attention, in which a query also meets a key for each distance. Without this and
    # `relative_positions`, the stack has absolute position embeddings.
    has_relative_keys: bool = False
    has_embedding_norm: bool = False
    has_final_norm: bool = True  # applies only with `Architecture.pre_norm`
    activation: str | None = None  # overrides that of the `Architecture`

    @property
    def inner_dim(self) -> int:
        """The size of a query, a key or a value, over all heads."""
        return self.num_heads * self.head_dim

    @property
    def is_streaming(self) -> bool:
        """Whether it can run chunk by chunk, which requires causal convolutions."""
        return self.convolution is not None and not self.convolution.right_context

    @property
    def cache_vector_counts(self) -> list[int]:
        """The number of vectors that a position stores in each layer of the KV cache.

        Each attention layer stores a key and a value. After those, each convolution stores its input.
        """
        return [2] * self.num_layers + [1] * (self.num_layers if self.convolution else 0)


@dataclass(frozen=True)
class Architecture:
    """Everything that determines the modules of a `Transformer`."""

    d_model: int
    encoder: StackConfig
    decoder: StackConfig
    activation: str  # a key of `ACTIVATIONS`
    attention_scale: float
    mel_bins: int = 0  # 0 for a text model
    norm: Literal["layer", "rms"] = "layer"
    norm_eps: float = 1e-5
    pre_norm: bool = True
    gated: bool = False  # whether the feed-forward blocks are gated linear units
    bias: bool = True  # of the linear layers, except the LM head
    embedding_scale: float = 1.0
    output_scale: float = 1.0  # of the LM head's input
    output_bias: bool = False  # of the LM head
    subsampling: int = 2  # spectrogram steps for each encoder position
    standardize_features: bool = False  # by the training data's statistics, instead of the spectrogram's peak
    ctc: bool = False  # whether the encoder has a CTC head
    # In a multi-decoder, the first model returns its final hidden states, and the second takes them as input.
    returns_states: bool = False
    takes_states: bool = False
    conv_subsampling: SubsamplingConfig | None = None  # set only for a FastConformer
    transducer: TransducerConfig | None = None  # if set, `decoder` has no layers, only a `vocab_size`

    @property
    def has_speech_input(self) -> bool:
        return self.mel_bins > 0

    @property
    def returns_encoder_states(self) -> bool:
        return self.returns_states or self.transducer is not None

    @property
    def stacks(self) -> dict[str, StackConfig]:
        """Both stacks, by their module names in `Transformer`."""
        return {"encoder": self.encoder, "decoder": self.decoder}
