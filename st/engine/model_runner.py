"""Executes batches of encode and decode requests on a loaded model."""

from collections.abc import Hashable, Iterable, Sequence
from functools import partial
from itertools import accumulate, islice, pairwise, starmap

import numpy as np

from st.engine.backends.base import (
    AttentionMetadata,
    AudioInput,
    AuxiliaryOutputs,
    Backend,
    DecoderScores,
    PackedBatch,
    TransducerBackend,
    TransducerScores,
    log_softmax,
)
from st.engine.kv_cache import EMPTY_SLOT_TABLE, SlotAllocator, SlotTable
from st.engine.requests import (
    DecodeOutput,
    DecodeRequest,
    EncodeRequest,
    Encoding,
    ModelRequest,
    TransducerRequest,
)
from st.models.architecture import Architecture


class ModelRunner:
    """Packs requests into batches for `backend`, and allocates their KV cache slots. It is thread-safe."""

    def __init__(self, architecture: Architecture, backend: Backend) -> None:
        self.backend, self.architecture = backend, architecture
        self.encoder_allocator = SlotAllocator(partial(backend.reserve_slots, "encoder"))
        self.decoder_allocator = SlotAllocator(partial(backend.reserve_slots, "decoder"))

    @property
    def max_batch_rows(self) -> int:
        return self.backend.max_batch_rows

    def get_batch_key(self, request: ModelRequest) -> Hashable:
        """Return a key that is equal for requests that can share a batch."""
        if isinstance(request, DecodeRequest):
            return self, DecodeRequest, self._is_multi_step(request)
        return self, EncodeRequest if isinstance(request, EncodeRequest) else TransducerRequest

    def encode(self, requests: Sequence[EncodeRequest]) -> list[Encoding]:
        """Run the encoder on `requests` as one batch, and return an output for each."""
        row_counts, pasts = [r.row_count for r in requests], [r.past for r in requests]
        peaks = [0.0] * len(requests)
        if audio_inputs := [r.source for r in requests if isinstance(r.source, AudioInput)]:
            embeddings, peaks = self.backend.embed_audio(audio_inputs)
        elif windows := [window for r in requests if isinstance(r.source, list) for window in r.source]:
            embeddings = self.backend.embed_features(windows)
        else:
            tokens = np.concatenate([np.asarray(r.source) for r in requests])
            states = [r.states for r in requests if r.states is not None]
            embeddings = self.backend.embed_tokens(tokens, *([np.concatenate(states)] if states else []))

        caches, slots = self.encoder_allocator.allocate([past.cache for past in pasts], row_counts)
        memories, memory_slots = self.decoder_allocator.allocate([past.memory for past in pasts], row_counts)
        key_biases = [np.concatenate([r.past.key_bias, r.key_bias], dtype=np.float32) for r in requests]
        positions = np.concatenate([r.positions for r in requests])
        batch = PackedBatch(positions, slots, _build_encoder_metadata(requests, caches, key_biases))
        batch_outputs = self.backend.encode(embeddings, batch, memory_slots)

        auxiliary = (
            _append_auxiliary_rows(past.auxiliary, batch_outputs, rows)
            for past, rows in zip(pasts, _get_slices(row_counts), strict=True)
        )
        kept_caches = (
            cache if r.keep_cache else EMPTY_SLOT_TABLE for r, cache in zip(requests, caches, strict=True)
        )
        return list(map(Encoding, memories, key_biases, kept_caches, peaks, auxiliary, strict=True))

    def decode(self, requests: Sequence[DecodeRequest]) -> list[list[DecodeOutput]]:
        """Run the decoder on `requests` as one batch, and return an output for each branch of each."""
        multi_step = all(map(self._is_multi_step, requests))
        # In multi-step decoding, the backend replaces these input tokens with its own predictions.
        placeholders = [0] * (self.backend.multi_step_count - 1 if multi_step else 0)
        branches = [(request, branch) for request in requests for branch in request.branches]
        row_counts = [len(branch.tokens) + len(placeholders) for _, branch in branches]
        scored_counts = [request.scored_count + len(placeholders) for request, _ in branches]
        caches, batch = self._prepare_decoder_batch([branch.cache for _, branch in branches], row_counts)

        tokens = np.array([token for _, branch in branches for token in (*branch.tokens, *placeholders)])
        memory = _build_cross_attention_metadata(requests, len(placeholders))
        scored_rows = _get_trailing_indices(scored_counts, ends=accumulate(row_counts))
        top_k = max(request.top_k for request in requests)
        scores = self.backend.decode(tokens, batch, memory, scored_rows, top_k, multi_step)

        outputs = (
            self._extract_output(request, scores, rows, scored, cache)
            for (request, _), rows, scored, cache in zip(
                branches, _get_slices(row_counts), _get_slices(scored_counts), caches, strict=True
            )
        )
        return [list(islice(outputs, len(request.branches))) for request in requests]

    def step_transducer(self, requests: Sequence[TransducerRequest]) -> list[TransducerScores]:
        """Run a transducer's step on `requests` as one batch, and return the rows of each."""
        assert isinstance(self.backend, TransducerBackend)
        scores = self.backend.step_transducer(
            np.array([token for request in requests for token in request.tokens]),
            np.array([state for request in requests for state in request.states]),
            np.array([frame for request in requests for frame in request.frames]),
        )
        return [
            TransducerScores(scores.log_probs[rows], scores.duration_logits[rows], scores.states[rows].copy())
            for rows in _get_slices(request.row_count for request in requests)
        ]

    def _prepare_decoder_batch(
        self, prefixes: Sequence[SlotTable], row_counts: Sequence[int]
    ) -> tuple[list[SlotTable], PackedBatch]:
        """Allocate `row_counts[i]` slots after `prefixes[i]`. Return the new tables and their batch."""
        caches, slots = self.decoder_allocator.allocate(prefixes, row_counts)
        # Multi-step decoding can overrun the last position. The caller discards those steps.
        last_position = self.architecture.decoder.max_positions - 1
        positions = np.minimum(_get_trailing_indices(row_counts, ends=map(len, caches)), last_position)
        metadata = _build_attention_metadata(row_counts, [cache.slots for cache in caches])
        return caches, PackedBatch(positions, slots, metadata)

    def _extract_output(
        self, request: DecodeRequest, scores: DecoderScores, rows: slice, scored: slice, cache: SlotTable
    ) -> DecodeOutput:
        """Return one branch's part of `scores`: `rows` of the input rows, and `scored` of the scored ones."""
        to_numpy = self.backend.to_numpy
        return DecodeOutput(
            scores.tokens[scored].tolist(),
            scores.log_probs[scored].tolist(),
            scores.alignment[rows, : len(request.encoding.memory)],
            cache,
            log_softmax(to_numpy(scores.logits[scored])) if request.return_distribution else None,
            to_numpy(scores.states[scored]) if request.return_states else None,
        )

    def _is_multi_step(self, request: DecodeRequest) -> bool:
        return request.allow_multi_step and self.backend.multi_step_count > 1


def _append_auxiliary_rows(past: AuxiliaryOutputs, batch: AuxiliaryOutputs, rows: slice) -> AuxiliaryOutputs:
    """Return each array of `past` followed by `rows` of the same array of `batch`."""
    return AuxiliaryOutputs._make(
        None if new is None else np.concatenate([new[rows]] if old is None else [old, new[rows]])
        for old, new in zip(past, batch, strict=True)
    )


def _build_encoder_metadata(
    requests: Sequence[EncodeRequest], caches: Sequence[SlotTable], key_biases: Sequence[np.ndarray]
) -> AttentionMetadata:
    """Describe the self-attention of `requests`. Each of a request's `chunks` is a sequence of its own."""
    row_counts, slots, biases = [], [], []
    for request, cache, key_bias in zip(requests, caches, key_biases, strict=True):
        size, left_count = request.chunks or (len(cache), 1)
        for start in range(len(cache) - request.row_count, len(cache), size):
            keys = slice(max(0, start - left_count * size), start + size)
            row_counts.append(min(size, len(cache) - start))
            slots.append(cache.slots[keys])
            biases.append(key_bias[keys])
    return _build_attention_metadata(row_counts, slots, biases)


def _build_cross_attention_metadata(requests: Sequence[DecodeRequest], extra_rows: int) -> AttentionMetadata:
    """Treat each request's rows, plus `extra_rows`, as one sequence that attends to its encoding."""
    return _build_attention_metadata(
        [request.row_count + extra_rows for request in requests],
        [request.encoding.memory.slots for request in requests],
        [request.encoding.key_bias for request in requests],
    )


def _build_attention_metadata(
    row_counts: Iterable[int], tables: Sequence[np.ndarray], key_biases: Sequence[np.ndarray] = ()
) -> AttentionMetadata:
    """Describe a batch in which sequence i has `row_counts[i]` queries, and the slots `tables[i]`."""
    slots = np.concatenate(tables)
    bias = np.concatenate(key_biases) if key_biases else np.zeros(len(slots), np.float32)
    return AttentionMetadata(_get_offsets(row_counts), _get_offsets(map(len, tables)), slots, bias)


def _get_offsets(lengths: Iterable[int]) -> np.ndarray:
    """Return the cumulative sums of `lengths`, starting with 0."""
    return np.fromiter(accumulate(lengths, initial=0), np.int64)


def _get_slices(lengths: Iterable[int]) -> Iterable[slice]:
    """Return consecutive slices that have `lengths`."""
    return starmap(slice, pairwise(accumulate(lengths, initial=0)))


def _get_trailing_indices(counts: Iterable[int], ends: Iterable[int]) -> np.ndarray:
    """Concatenate range(end - count, end) for each pair of `counts` and `ends`."""
    return np.array([i for count, end in zip(counts, ends, strict=True) for i in range(end - count, end)])
