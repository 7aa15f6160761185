"""The interface between `ModelRunner` and a device.

A batch is packed: the positions of all its sequences are the rows of one matrix, with no padding.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol, runtime_checkable

import numpy as np

Array = Any  # a NumPy array or a torch tensor, depending on the backend
# Each side has one KV cache. The decoder's also holds the cross-attention keys and values, called the memory.
Side = Literal["encoder", "decoder"]


@dataclass(frozen=True, eq=False)
class AudioInput:
    """The audio of one encode request."""

    waveform: np.ndarray  # from `slice_waveform`
    peak_log_mel: float  # the maximum of the spectrogram of the earlier audio, for normalization
    frame_indices: np.ndarray  # [rows]: the output frame of the input convolutions that each row takes


class FeatureWindow(NamedTuple):
    """A part of a spectrogram, for a model with `conv_subsampling`."""

    features: np.ndarray  # [steps, mel_bins]
    frames: range  # the output frames to keep; the others lack the context of the whole spectrogram


class AttentionMetadata(NamedTuple):
    """The queries and keys of each sequence in a batch.

    Sequence i has the rows in range(row_offsets[i], row_offsets[i + 1]), and likewise for its keys.
    """

    row_offsets: np.ndarray  # [sequences + 1]
    key_offsets: np.ndarray  # [sequences + 1]
    slots: np.ndarray  # [keys]: the KV cache slot of each key
    bias: np.ndarray  # [keys]: added to the attention logits


class PackedBatch(NamedTuple):
    """The new rows of one forward pass. Each sequence's rows are also its last keys in `attention`."""

    positions: np.ndarray  # [rows]: position IDs
    slots: np.ndarray  # [rows]: the KV cache slot that each row writes
    attention: AttentionMetadata  # for self-attention


class AuxiliaryOutputs(NamedTuple):
    """The encoder outputs that only some models have."""

    ctc: np.ndarray | None = None  # [rows, vocab_size] log-probabilities
    states: np.ndarray | None = None  # [rows, d_model]: the final hidden states


class DecoderScores(NamedTuple):
    """The decoder's output for a batch."""

    tokens: np.ndarray  # [scored, top_k]: the most probable unsuppressed tokens, best first
    log_probs: np.ndarray  # [scored, top_k]
    alignment: np.ndarray  # [rows, max source length]: the alignment heads' mean cross-attention
    # These two stay on the device, and are None after multi-step decoding.
    logits: Array  # [scored, vocab_size]
    states: Array = None  # [scored, d_model]


class Backend(Protocol):
    """Runs one model's forward passes, and owns its weights and its KV caches."""

    tables: dict[str, np.ndarray]  # from `build_tables`
    max_batch_rows: int  # matmuls reach full throughput here, so a larger batch would only add latency
    multi_step_count: int  # the number of greedy steps that the device runs before it returns to the host

    def reserve_slots(self, side: Side, slot_count: int) -> None:
        """Grow the KV cache of `side` to at least `slot_count` slots, and keep its contents."""

    def embed_tokens(self, tokens: np.ndarray, *states: np.ndarray) -> Array:
        """Return the encoder's [rows, d_model] input. Only a model that `takes_states` gets `states`."""

    def embed_audio(self, inputs: Sequence[AudioInput]) -> tuple[Array, list[float]]:
        """Return the encoder's [rows, d_model] input, and the updated `peak_log_mel` of each of `inputs`."""

    def embed_features(self, windows: Sequence[FeatureWindow]) -> Array:
        """Return the encoder's [rows, d_model] input: the kept frames of all `windows`."""

    def encode(self, embeddings: Array, batch: PackedBatch, memory_slots: np.ndarray) -> AuxiliaryOutputs:
        """Run the encoder. Write `batch.slots` in its KV cache, and `memory_slots` in the decoder's."""

    def decode(
        self,
        tokens: np.ndarray,
        batch: PackedBatch,
        memory: AttentionMetadata,
        scored_rows: np.ndarray,
        top_k: int,
        multi_step: bool,
    ) -> DecoderScores:
        """Run the decoder on `tokens`, with cross-attention to `memory`, and score the `scored_rows`.

        If `multi_step`, each sequence has `multi_step_count` rows, and the input of each row after the first
        is the best token of the row before it.
        """

    def to_numpy(self, array: Array) -> np.ndarray:
        """Return `array` as float32, on the host."""


class TransducerScores(NamedTuple):
    """A transducer's output for a batch of steps."""

    log_probs: np.ndarray  # [rows, vocab_size], with the blank
    duration_logits: np.ndarray  # [rows, durations]
    states: np.ndarray  # [rows, state_size]: the prediction network's, after the input token


@runtime_checkable
class TransducerBackend(Protocol):
    def step_transducer(self, tokens: np.ndarray, states: np.ndarray, frames: np.ndarray) -> TransducerScores:
        """Advance each of `states` by one of `tokens`, and join the result with one of `frames`."""


def log_softmax(logits: np.ndarray) -> np.ndarray:
    """Convert [rows, vocab_size] `logits` to log-probabilities."""
    shifted = logits - logits.max(1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(1, keepdims=True))
