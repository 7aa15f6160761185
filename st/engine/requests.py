"""The requests that a job yields to the scheduler, and the outputs that it receives."""

from collections.abc import Callable, Generator, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from st.engine.backends.base import AudioInput, AuxiliaryOutputs, FeatureWindow, TransducerScores
from st.engine.kv_cache import EMPTY_SLOT_TABLE, SlotTable


class BatchRunner(Protocol):
    """What the scheduler needs to execute requests. `ModelRunner` implements it."""

    @property
    def max_batch_rows(self) -> int:
        """The limit on the total `row_count` of a batch of several requests."""

    def get_batch_key(self, request: ModelRequest) -> Hashable:
        """Return a key that is equal for requests that can share a batch."""

    def encode(self, requests: Sequence[EncodeRequest]) -> list[Encoding]:
        """Run the encoder on one batch, and return an output for each request."""

    def decode(self, requests: Sequence[DecodeRequest]) -> list[list[DecodeOutput]]:
        """Run the decoder on one batch, and return an output for each branch of each request."""

    def step_transducer(self, requests: Sequence[TransducerRequest]) -> list[TransducerScores]:
        """Run a transducer's prediction and joint networks on one batch, and return each request's rows."""


@dataclass(frozen=True, eq=False)
class Encoding:
    """The encoder's output for one source sequence."""

    memory: SlotTable  # the cross-attention keys and values, in the decoder's KV cache
    key_bias: np.ndarray  # [positions]: added to the attention logits of each position
    cache: SlotTable  # the encoder's self-attention keys and values; empty unless `keep_cache` was set
    peak_log_mel: float = 0.0  # the maximum of the spectrogram so far, for audio input
    auxiliary: AuxiliaryOutputs = AuxiliaryOutputs()

    def get_prefix(self, length: int) -> Encoding:
        """Return the encoding of the first `length` positions."""
        auxiliary = AuxiliaryOutputs._make(
            None if array is None else array[:length] for array in self.auxiliary
        )
        return Encoding(
            self.memory.get_prefix(length),
            self.key_bias[:length],
            self.cache.get_prefix(length),
            self.peak_log_mel,
            auxiliary,
        )


EMPTY_ENCODING = Encoding(EMPTY_SLOT_TABLE, np.zeros(0, np.float32), EMPTY_SLOT_TABLE)


class AttentionChunks(NamedTuple):
    """Limits self-attention: a position sees its own chunk of `size`, and `left_count` chunks before it."""

    size: int
    left_count: int


@dataclass(frozen=True, eq=False)
class EncodeRequest:
    """Encodes `source` as the continuation of `past`. The job receives an `Encoding` that covers both."""

    runner: BatchRunner
    source: AudioInput | list[FeatureWindow] | np.ndarray  # audio, a spectrogram, or [rows] token IDs
    positions: np.ndarray  # [rows]: the position ID of each row
    key_bias: np.ndarray  # [rows]: added to the attention logits of each row as a key
    past: Encoding = EMPTY_ENCODING
    keep_cache: bool = False  # required to use the result as a later request's `past`
    states: np.ndarray | None = None  # [rows, 2 * d_model], for a model that `takes_states`
    chunks: AttentionChunks | None = None  # if set, `past` must consist of whole chunks

    @property
    def row_count(self) -> int:
        return len(self.positions)


class Branch(NamedTuple):
    """One hypothesis to decode: the input `tokens` that follow the positions in `cache`."""

    tokens: Sequence[int]
    cache: SlotTable = EMPTY_SLOT_TABLE


@dataclass(eq=False, slots=True)
class DecodeRequest:
    """Runs the decoder on `branches`, which have equal token counts and attend to the same `encoding`.

    The job receives a list with a `DecodeOutput` for each branch.
    """

    runner: BatchRunner
    encoding: Encoding
    branches: Sequence[Branch]
    scored_count: int = 1  # the number of trailing tokens of each branch that get next-token scores
    top_k: int = 1  # the minimum number of candidates for each scored token
    return_distribution: bool = False
    # Lets the backend continue a single input token greedily, and return those steps as further scored rows.
    allow_multi_step: bool = False
    return_states: bool = False

    @property
    def row_count(self) -> int:
        return len(self.branches) * len(self.branches[0].tokens)


class DecodeOutput(NamedTuple):
    """The decoder's output for one branch."""

    tokens: list[list[int]]  # [scored, top_k]: the most probable unsuppressed next tokens, best first
    log_probs: list[list[float]]  # [scored, top_k]
    alignment: np.ndarray  # [input tokens, source positions]: the alignment heads' mean cross-attention
    cache: SlotTable  # the branch's cache, extended by the input tokens
    distribution: np.ndarray | None  # [scored, vocab_size] log-probabilities, with suppressed tokens
    states: np.ndarray | None  # [scored, d_model]: the decoder's final hidden states


@dataclass(eq=False, slots=True)
class TransducerRequest:
    """Scores one step of each hypothesis of a transducer. The job receives `TransducerScores`."""

    runner: BatchRunner
    tokens: Sequence[int]  # each hypothesis's last token, or the blank if it has none
    states: Sequence[np.ndarray]  # the prediction network's state before that token
    frames: Sequence[np.ndarray]  # the encoder's output at each hypothesis's frame

    @property
    def row_count(self) -> int:
        return len(self.tokens)


@dataclass(frozen=True)
class BlockingCall:
    """Runs `call`, such as a download, outside the worker threads. The job receives its result."""

    call: Callable[[], Any]


ModelRequest = EncodeRequest | DecodeRequest | TransducerRequest  # a plain union, which `isinstance` accepts

# A job is a generator that yields requests and is sent their outputs. It can also yield a list of child
# jobs, which run concurrently, and then receives the list of their results.
type Job[T] = Generator[ModelRequest | BlockingCall | list[Job[Any]], Any, T]
