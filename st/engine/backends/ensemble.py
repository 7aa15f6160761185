"""An ensemble of models as one `Backend`, so that every search algorithm supports it unchanged."""

from collections.abc import Sequence

import numpy as np

from st.engine.backends.base import (
    Array,
    AttentionMetadata,
    AudioInput,
    AuxiliaryOutputs,
    Backend,
    DecoderScores,
    FeatureWindow,
    PackedBatch,
    Side,
    log_softmax,
)


class EnsembleBackend:
    """Averages the token probabilities of `members`, whose KV caches all use the same slot indices."""

    multi_step_count = 1

    def __init__(self, members: Sequence[Backend], suppressed_tokens: Sequence[int]) -> None:
        self._members, self._suppressed_tokens = members, list(suppressed_tokens)
        self.tables, self.max_batch_rows = members[0].tables, members[0].max_batch_rows

    def reserve_slots(self, side: Side, slot_count: int) -> None:
        for member in self._members:
            member.reserve_slots(side, slot_count)

    def embed_tokens(self, tokens: np.ndarray, *states: np.ndarray) -> list[Array]:
        return [member.embed_tokens(tokens, *states) for member in self._members]

    def embed_audio(self, inputs: Sequence[AudioInput]) -> tuple[list[Array], list[float]]:
        embeddings, peaks = zip(*(member.embed_audio(inputs) for member in self._members), strict=True)
        return list(embeddings), peaks[0]

    def embed_features(self, windows: Sequence[FeatureWindow]) -> list[Array]:
        return [member.embed_features(windows) for member in self._members]

    def encode(
        self, embeddings: list[Array], batch: PackedBatch, memory_slots: np.ndarray
    ) -> AuxiliaryOutputs:
        """Run every encoder, and return only the first one's outputs.

        CTC cannot be averaged, because each member emits its labels at different frames.
        """
        outputs = [
            member.encode(member_embeddings, batch, memory_slots)
            for member, member_embeddings in zip(self._members, embeddings, strict=True)
        ]
        return outputs[0]

    def decode(
        self,
        tokens: np.ndarray,
        batch: PackedBatch,
        memory: AttentionMetadata,
        scored_rows: np.ndarray,
        top_k: int,
        multi_step: bool,
    ) -> DecoderScores:
        """Run every decoder, and rank the tokens by their mean probability."""
        member_log_probs, alignments = [], []
        for member in self._members:
            scores = member.decode(tokens, batch, memory, scored_rows, top_k=1, multi_step=False)
            member_log_probs.append(log_softmax(member.to_numpy(scores.logits)))
            alignments.append(scores.alignment)
        log_probs = np.logaddexp.reduce(member_log_probs) - np.float32(np.log(len(self._members)))
        masked = log_probs.copy()
        masked[:, self._suppressed_tokens] = -np.inf
        top_tokens = np.argpartition(-masked, range(top_k), 1)[:, :top_k]
        top_log_probs = np.take_along_axis(masked, top_tokens, 1)
        return DecoderScores(top_tokens, top_log_probs, np.mean(alignments, 0), log_probs)

    def to_numpy(self, array: np.ndarray) -> np.ndarray:
        return array
