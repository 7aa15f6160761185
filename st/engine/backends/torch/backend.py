"""The PyTorch `Backend`, which runs the `Transformer`'s own modules on packed batches."""

from collections.abc import Sequence
from types import ModuleType

import numpy as np
import torch
from torch import Tensor

from st.audio.features import FFT_SIZE, HOP_LENGTH, MIN_LOG_POWER, normalize_log_mel
from st.engine.backends.base import (
    AttentionMetadata,
    AudioInput,
    AuxiliaryOutputs,
    DecoderScores,
    FeatureWindow,
    PackedBatch,
    Side,
    TransducerScores,
)
from st.engine.backends.torch import reference
from st.engine.backends.torch.attention import KVCache, PagedAttention
from st.engine.backends.torch.graphs import EagerRunner, GraphRunner, round_to_bucket
from st.engine.backends.torch.tiles import TileMetadata, build_tiles
from st.engine.kv_cache import SCRATCH_SLOT
from st.models.architecture import ConvolutionConfig
from st.models.family import Model
from st.models.transformer import Transformer

_MULTI_STEP_COUNT = 4  # an update of a live stream seldom needs more new tokens
# On a GPU, each KV cache preallocates this many slots, within a fraction of the device's memory.
_SPEECH_SLOTS, _TEXT_SLOTS = 2**18, 2**14
_MAX_MEMORY_FRACTION = 0.3
_TILE_ROWS = {"encoder": 64, "decoder": 16}
_REFERENCE_TILE_ROWS = 2048


class TorchBackend:
    """Runs `transformer` on the device that holds its weights. `Backend` documents the public methods.

    With the Triton `kernels`, it replays CUDA graphs and supports multi-step decoding.
    """

    def __init__(
        self,
        model: Model,
        transformer: Transformer,
        alignment_weights: np.ndarray,
        tables: dict[str, np.ndarray],
        kernels: ModuleType = reference,
    ) -> None:
        weight, arch = next(transformer.encoder.parameters()), model.architecture
        self.tables, self._transformer, self._arch, self._kernels = tables, transformer, arch, kernels
        self._device, self._dtype = weight.device, weight.dtype
        self._uses_graphs = kernels is not reference
        self.max_batch_rows = 8192 if self._uses_graphs else 256
        self.multi_step_count = _MULTI_STEP_COUNT if self._uses_graphs else 1
        self.graph_runner = (GraphRunner if self._uses_graphs else EagerRunner)(self._device)
        self._suppressed_tokens = self._copy_to_device(np.array(model.suppressed_tokens, np.int64))
        head_weights_by_layer = {
            layer: self._copy_to_device(head_weights).float()
            for layer, head_weights in enumerate(alignment_weights)
            if head_weights.any()
        }
        self._caches = {
            side: KVCache(
                [
                    weight.new_zeros(0, vector_count, config.num_heads, config.head_dim)
                    for vector_count in config.cache_vector_counts
                ],
                arch.attention_scale,
                self._copy_to_device(tables[side])[:, None] if side in tables else None,
                head_weights_by_layer,
                self._copy_to_device(tables["kernels"]).to(self._dtype) if config.convolution else None,
                [
                    self._copy_to_device(table).to(self._dtype)
                    for table in (
                        np.split(tables["relative_keys"], [-1], 3) if config.has_relative_keys else ()
                    )
                ],
            )
            for side, config in arch.stacks.items()
        }

    def reserve_slots(self, side: Side, slot_count: int) -> None:
        """Grow a KV cache. On a GPU it starts large, because each reallocation invalidates all graphs."""
        layers = self._caches[side].layers
        if all(len(layer) >= slot_count for layer in layers):
            return
        slot_count += slot_count // 4
        if self._device.type == "cuda" and self._uses_graphs:
            slot_bytes = len(layers) * layers[0].shape[1:].numel() * layers[0].element_size()
            free_bytes, total_bytes = torch.cuda.mem_get_info()
            max_slots = int(min(free_bytes / 2, total_bytes * _MAX_MEMORY_FRACTION) / slot_bytes)
            default_slots = _SPEECH_SLOTS if self._arch.has_speech_input else _TEXT_SLOTS
            slot_count = max(slot_count, min(default_slots, max_slots))
        self.graph_runner.invalidate()
        for index, layer in enumerate(layers):
            grown = layer.new_zeros(max(slot_count, len(layer)), *layer.shape[1:])
            grown[: len(layer)] = layer
            layers[index] = grown

    def embed_tokens(self, tokens: np.ndarray, *states: np.ndarray) -> Tensor:
        return self._transformer.source(
            self._copy_to_device(tokens), *(self._copy_to_device(array).to(self._dtype) for array in states)
        )

    def embed_audio(self, inputs: Sequence[AudioInput]) -> tuple[Tensor, list[float]]:
        """Upload each sample once, and pad on the device to a few shapes, as cuDNN plans each new one."""
        lengths = np.array([len(audio.waveform) for audio in inputs])
        step_counts = (lengths - FFT_SIZE) // HOP_LENGTH + 1
        batch_size, max_steps = round_to_bucket(len(inputs)), round_to_bucket(int(step_counts.max()))
        columns = (
            np.cumsum(lengths) - lengths,
            step_counts,
            np.array([audio.peak_log_mel for audio in inputs], np.float32),
        )
        starts, counts, earlier_peaks = (
            self._copy_to_device(_pad_rows(c, batch_size))[:, None] for c in columns
        )
        steps = torch.arange(max_steps, device=self._device)
        is_valid = steps < counts  # [batch, steps]
        waveform = self._copy_to_device(np.concatenate([audio.waveform for audio in inputs]))
        windows = waveform.unfold(0, FFT_SIZE, 1)[(starts + HOP_LENGTH * steps) * is_valid]
        log_mel = torch.where(is_valid[..., None], self._transformer.features(windows), MIN_LOG_POWER)
        peaks = log_mel.amax((1, 2)).maximum(earlier_peaks[:, 0])
        if self._arch.standardize_features:
            features = self._transformer.standardise(log_mel)  # [batch, steps, mel_bins]
        else:
            features = normalize_log_mel(log_mel, peaks[:, None, None])
        frames = self._transformer.source((features * is_valid[..., None]).mT.to(self._dtype)).mT
        sequences = np.repeat(np.arange(len(inputs)), [len(audio.frame_indices) for audio in inputs])
        frame_indices = np.concatenate([audio.frame_indices for audio in inputs])
        return frames[self._copy_to_device(sequences), self._copy_to_device(frame_indices)], peaks[
            : len(inputs)
        ].tolist()

    def embed_features(self, windows: Sequence[FeatureWindow]) -> Tensor:
        """Pad `windows` to a few shapes, as cuDNN plans each new one."""
        lengths = np.array([len(window.features) for window in windows])
        batch_size, max_steps = round_to_bucket(len(windows)), round_to_bucket(int(lengths.max()))
        features = np.zeros((batch_size, 1, max_steps, self._arch.mel_bins), np.float32)
        for padded, window in zip(features, windows, strict=False):
            padded[0, : len(window.features)] = window.features
        frames = self._transformer.source.embed_padded(
            self._copy_to_device(features).to(self._dtype),
            self._copy_to_device(_pad_rows(lengths, batch_size)),
        )
        sequences = np.repeat(np.arange(len(windows)), [len(window.frames) for window in windows])
        frame_indices = np.concatenate([window.frames for window in windows])
        return frames[self._copy_to_device(sequences), self._copy_to_device(frame_indices)]

    def encode(self, embeddings: Tensor, batch: PackedBatch, memory_slots: np.ndarray) -> AuxiliaryOutputs:
        arch, row_count = self._arch, self.graph_runner.pad_row_count(len(embeddings))
        inputs, states = (self._get_hidden_buffer(name, row_count) for name in ("embeddings", "states"))
        inputs[: len(embeddings)] = embeddings
        positions = self._copy_to_buffer("positions", _pad_rows(batch.positions, row_count))
        padded_memory_slots = self._copy_slots_to_buffer("memory_slots", memory_slots, row_count)
        window_slots = None
        if convolution := arch.encoder.convolution:
            window_slots = self._copy_slots_to_buffer(
                "window_slots", _find_window_slots(batch.attention, convolution), row_count
            )
        attention = PagedAttention(
            self._kernels,
            self._caches["encoder"],
            self._copy_slots_to_buffer("row_slots", batch.slots, row_count),
            self._upload_metadata("encoder", "self", batch.attention),
            window_slots=window_slots,
        )

        def forward() -> None:
            states.copy_(self._transformer.encoder(inputs, positions, attention))
            layers = self._caches["decoder"].layers
            memories = self._transformer.memory(states).chunk(len(layers), 1) if layers else ()
            for layer, memory in zip(layers, memories, strict=True):
                self._kernels.write_cache(layer, padded_memory_slots, memory)

        self.graph_runner.run(("encoder", row_count), forward)
        valid_states, ctc = states[: len(embeddings)], None
        if arch.ctc:
            ctc = self.to_numpy(self._transformer.ctc(valid_states).log_softmax(1, dtype=torch.float32))
        return AuxiliaryOutputs(ctc, self.to_numpy(valid_states) if arch.returns_encoder_states else None)

    def decode(
        self,
        tokens: np.ndarray,
        batch: PackedBatch,
        memory: AttentionMetadata,
        scored_rows: np.ndarray,
        top_k: int,
        multi_step: bool,
    ) -> DecoderScores:
        """Run one forward pass or, if `multi_step`, one for each of every sequence's rows."""
        step_count = self.multi_step_count if multi_step else 1
        source_length = int(np.diff(memory.key_offsets).max())
        attention = batch.attention._replace(row_offsets=batch.attention.row_offsets // step_count)
        memory = memory._replace(row_offsets=memory.row_offsets // step_count)
        cross_metadata = self._upload_metadata("decoder", "cross", memory)
        next_tokens, results = self._copy_to_device(tokens[::step_count]), []
        for step in range(step_count):
            rows = slice(step, None, step_count)
            step_batch = PackedBatch(batch.positions[rows], batch.slots[rows], attention)
            self_metadata = self._upload_metadata("decoder", "self", attention, step_count - 1 - step)
            states, alignment = self._run_decoder(
                next_tokens, step_batch, self_metadata, cross_metadata, source_length
            )
            if not multi_step:
                states = states[self._copy_to_device(scored_rows)]
            logits = self._transformer.head(states)
            log_probs = logits.log_softmax(-1, dtype=torch.float32)
            log_probs.index_fill_(1, self._suppressed_tokens, -torch.inf)
            top_log_probs, top_tokens = log_probs.topk(top_k)
            results.append((top_tokens, top_log_probs, alignment.clone()))
            next_tokens = top_tokens[:, 0]
        stacked = (torch.stack(steps, 1).flatten(0, 1).cpu().numpy() for steps in zip(*results, strict=True))
        device_outputs = (None, None) if multi_step else (logits, states)
        return DecoderScores(next(stacked), next(stacked), next(stacked), *device_outputs)

    def step_transducer(self, tokens: np.ndarray, states: np.ndarray, frames: np.ndarray) -> TransducerScores:
        config, vocab_size = self._arch.transducer, self._arch.decoder.vocab_size
        assert config
        row_count = self.graph_runner.pad_row_count(len(tokens))
        token_input, state_input, frame_input = (
            self._copy_to_buffer(f"step_{name}", _pad_rows(array, row_count))
            for name, array in (("tokens", tokens), ("states", states), ("frames", frames))
        )
        width = vocab_size + len(config.durations) + config.state_size
        output = self.graph_runner.get_buffer("step_output", [row_count, width], torch.float32)

        def forward() -> None:
            next_states = self._transformer.predictor(token_input, state_input)
            logits = self._transformer.joint(next_states, frame_input)
            parts = logits[:, :vocab_size].log_softmax(1), logits[:, vocab_size:], next_states
            output.copy_(torch.cat(parts, 1))

        self.graph_runner.run(("transducer", row_count), forward)
        return TransducerScores(
            *np.split(self.to_numpy(output[: len(tokens)]), [vocab_size, -config.state_size], 1)
        )

    def to_numpy(self, array: Tensor) -> np.ndarray:
        return array.to("cpu", torch.float32, copy=True).numpy()

    def _run_decoder(
        self,
        tokens: Tensor,
        batch: PackedBatch,
        self_metadata: TileMetadata,
        cross_metadata: TileMetadata,
        source_length: int,
    ) -> tuple[Tensor, Tensor]:
        """Run one pass. Return the hidden states and the alignment, as views that the next overwrites."""
        row_count = self.graph_runner.pad_row_count(len(tokens))
        inputs = self.graph_runner.get_buffer("tokens", [row_count], torch.int64)
        states = self._get_hidden_buffer("states", row_count)
        inputs[: len(tokens)] = tokens
        positions = self._copy_to_buffer("positions", _pad_rows(batch.positions, row_count))
        alignment_width = max(self._arch.encoder.max_positions, source_length)
        alignment = self.graph_runner.get_buffer("alignment", [row_count, alignment_width], torch.float32)
        row_slots = self._copy_slots_to_buffer("row_slots", batch.slots, row_count)
        attention = PagedAttention(
            self._kernels, self._caches["decoder"], row_slots, self_metadata, cross_metadata, alignment
        )

        def forward() -> None:
            alignment.zero_()
            states.copy_(self._transformer.decoder(self._transformer.target(inputs), positions, attention))

        self.graph_runner.run(("decoder", row_count, alignment_width), forward)
        return states[: len(tokens)], alignment[: len(tokens), :source_length]

    def _get_hidden_buffer(self, name: str, row_count: int) -> Tensor:
        """Return the graph runner's buffer `name`, as [row_count, d_model]."""
        return self.graph_runner.get_buffer(name, [row_count, self._arch.d_model], self._dtype)

    def _upload_metadata(
        self, side: Side, name: str, metadata: AttentionMetadata, unwritten_keys: int = 0
    ) -> TileMetadata:
        """Copy `metadata` into buffers prefixed by `name`, without each sequence's last `unwritten_keys`."""
        tile_rows = _TILE_ROWS[side] if self._uses_graphs else _REFERENCE_TILE_ROWS
        first_keys, end_keys = metadata.key_offsets[:-1], metadata.key_offsets[1:] - unwritten_keys
        tiles = build_tiles(metadata.row_offsets, first_keys, end_keys, tile_rows)
        return TileMetadata(
            self._copy_to_buffer(f"{name}_tiles", tiles),
            tile_rows,
            self._copy_to_buffer(f"{name}_slots", metadata.slots.astype(np.int32)),
            self._copy_to_buffer(f"{name}_bias", metadata.bias),
        )

    def _copy_slots_to_buffer(self, name: str, slots: np.ndarray, row_count: int) -> Tensor:
        """Copy `slots` into the buffer `name`, padded to `row_count` with `SCRATCH_SLOT`."""
        return self._copy_to_buffer(name, _pad_rows(slots, row_count, SCRATCH_SLOT))

    def _copy_to_buffer(self, name: str, array: np.ndarray) -> Tensor:
        """Copy `array` into the graph runner's buffer `name`."""
        tensor = self._pin_memory(array)
        return self.graph_runner.get_buffer(name, tensor.shape, tensor.dtype).copy_(tensor, non_blocking=True)

    def _copy_to_device(self, array: np.ndarray) -> Tensor:
        """Return `array` as a tensor on the device."""
        return self._pin_memory(array).to(self._device, non_blocking=True)

    def _pin_memory(self, array: np.ndarray) -> Tensor:
        """Return `array` as a host tensor, pinned for CUDA: only then is its upload asynchronous."""
        tensor = torch.from_numpy(np.ascontiguousarray(array))
        return tensor.pin_memory() if self._device.type == "cuda" else tensor


def _pad_rows(array: np.ndarray, row_count: int, fill_value: int = 0) -> np.ndarray:
    padded = np.full((row_count, *array.shape[1:]), fill_value, array.dtype)
    padded[: len(array)] = array
    return padded


def _find_window_slots(metadata: AttentionMetadata, convolution: ConvolutionConfig) -> np.ndarray:
    """Return the [rows, kernel size] slots around each row, with `SCRATCH_SLOT` outside its sequence."""
    key_offsets = metadata.key_offsets
    tiles = build_tiles(metadata.row_offsets, key_offsets[:-1], key_offsets[1:], tile_rows=1)
    first_keys, end_keys, row_keys = tiles[1:, 2:].T[..., None]  # each is [rows, 1]
    window = row_keys + np.arange(-convolution.left_context, convolution.right_context + 1)
    is_inside = (first_keys <= window) & (window < end_keys)
    return np.where(is_inside, metadata.slots.take(window, mode="clip"), SCRATCH_SLOT)
