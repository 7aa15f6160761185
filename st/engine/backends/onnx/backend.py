"""The int8 `Backend`. It does not import torch."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from st.audio.features import normalize_log_mel, split_windows
from st.engine.backends.base import (
    AttentionMetadata,
    AudioInput,
    AuxiliaryOutputs,
    DecoderScores,
    FeatureWindow,
    PackedBatch,
    Side,
    TransducerScores,
    log_softmax,
)
from st.engine.backends.onnx import kernels
from st.engine.backends.onnx.attention import KVCache, PagedAttention
from st.engine.backends.onnx.session import TABLES_FILE, StagedSession
from st.errors import ModelError
from st.models.family import Model


class OnnxBackend:
    """Runs the int8 export of `model`, which it creates on first use. `Backend` documents the methods."""

    max_batch_rows = 256
    multi_step_count = 1

    def __init__(
        self, model: Model, directory: Path, intra_op_threads: int, splits_rows: bool = False
    ) -> None:
        """Load the int8 export of `model` from `directory`. `StagedSession` explains the other parameters."""
        architecture = model.architecture
        try:
            self._session = StagedSession(directory, intra_op_threads, splits_rows)
            self.tables = dict(np.load(directory / TABLES_FILE))
        except Exception as error:  # ONNX Runtime's errors share no other base class
            raise ModelError(f"The cached copy of {model.name} does not load: delete {directory}.") from error
        self._caches = {
            side: KVCache(
                config,
                architecture.attention_scale,
                self.tables.get(side),
                self.tables.get("kernels"),
                self.tables.get("relative_keys") if config.has_relative_keys else None,
                self._session,
            )
            for side, config in architecture.stacks.items()
        }
        self._architecture, self._alignment_weights = architecture, model.get_alignment_weights()
        all_tokens = np.arange(architecture.decoder.vocab_size)
        self._is_allowed = np.isin(all_tokens, model.suppressed_tokens, invert=True)

    def reserve_slots(self, side: Side, slot_count: int) -> None:
        self._caches[side].reserve_slots(slot_count)

    def embed_tokens(self, tokens: np.ndarray, *states: np.ndarray) -> np.ndarray:
        return self._session.run_module("source", tokens, *states)

    def embed_audio(self, inputs: Sequence[AudioInput]) -> tuple[np.ndarray, list[float]]:
        run_module, embeddings, peaks = self._session.run_module, [], []
        for audio in inputs:
            log_mel = run_module("features", split_windows(audio.waveform))  # [steps, mel_bins]
            peaks.append(max(audio.peak_log_mel, float(log_mel.max())))
            if self._architecture.standardize_features:
                features = run_module("standardise", log_mel)
            else:
                features = normalize_log_mel(log_mel, peaks[-1])
            frames = run_module("source", features.T[None])[0].T  # [frames, d_model]
            embeddings.append(frames[audio.frame_indices])
        return np.concatenate(embeddings), peaks

    def embed_features(self, windows: Sequence[FeatureWindow]) -> np.ndarray:
        run_module = self._session.run_module
        return np.concatenate(
            [run_module("source", window.features[None, None])[0, window.frames] for window in windows]
        )

    def encode(
        self, embeddings: np.ndarray, batch: PackedBatch, memory_slots: np.ndarray
    ) -> AuxiliaryOutputs:
        run_module, attention = self._session.run_module, PagedAttention(self._caches["encoder"], batch)
        states = run_module("encoder", embeddings, batch.positions, attention)
        if self._architecture.transducer:
            return AuxiliaryOutputs(states=states)
        memory = run_module("memory", states)  # [rows, decoder layers * 2 * inner_dim]
        decoder_cache = self._caches["decoder"]
        for layer in range(decoder_cache.config.num_layers):
            decoder_cache.write(layer, memory_slots, memory, key_index=2 * layer)
        ctc = log_softmax(run_module("ctc", states)) if self._architecture.ctc else None
        return AuxiliaryOutputs(ctc, states if self._architecture.returns_states else None)

    def decode(
        self,
        tokens: np.ndarray,
        batch: PackedBatch,
        memory: AttentionMetadata,
        scored_rows: np.ndarray,
        top_k: int,
        multi_step: bool,
    ) -> DecoderScores:
        run_module = self._session.run_module
        attention = PagedAttention(self._caches["decoder"], batch, memory, self._alignment_weights)
        states = run_module("decoder", run_module("target", tokens), batch.positions, attention)[scored_rows]
        logits = run_module("head", states)
        top_tokens, log_probs = kernels.select_top_k(logits, self._is_allowed, top_k)
        return DecoderScores(top_tokens, log_probs, attention.alignment, logits, states)

    def step_transducer(self, tokens: np.ndarray, states: np.ndarray, frames: np.ndarray) -> TransducerScores:
        states = self._session.run_module("predictor", tokens, states)
        logits = self._session.run_module("joint", states, frames)
        vocab_size = self._architecture.decoder.vocab_size
        return TransducerScores(log_softmax(logits[:, :vocab_size]), logits[:, vocab_size:], states)

    def to_numpy(self, array: np.ndarray) -> np.ndarray:
        return array
