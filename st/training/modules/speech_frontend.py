"""Turns a batch of spectrograms into encoder input, with random gain and SpecAugment in training."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad
from torchaudio.functional import mask_along_axis_iid

from st.audio.features import MIN_LOG_POWER, normalize_log_mel
from st.engine.chunked_encoder import MARGIN_FRAMES
from st.engine.weighted_tail import get_tail_size, sample_weighted_tail
from st.models.architecture import Architecture
from st.models.transformer import Transformer
from st.training.config import TrainingConfig
from st.training.data.dataset import MEL_FRAME_S
from st.training.data.padding import PaddedTensor
from st.training.modules.attention import convert_mask_to_bias

_MAX_FREQUENCY_MASK_BINS, _MAX_TIME_MASK_FRAMES = 15, 15


class EncoderInput(NamedTuple):
    embeddings: Tensor  # [batch, length, d_model]
    positions: Tensor  # [length]
    key_bias: Tensor  # [batch or 1, length]


class SpeechFrontend:
    """Augments, normalizes and subsamples spectrograms for a network of architecture `arch`.

    For Whisper, `padding_attention` has the attention that each position of silence receives, from which the
    weighted tail is sampled. It is None for other models.
    """

    def __init__(
        self, arch: Architecture, config: TrainingConfig, padding_attention: np.ndarray | None
    ) -> None:
        self._arch, self._config, self._padding_attention = arch, config, padding_attention

    def embed_speech(self, network: Transformer, speech: PaddedTensor) -> tuple[EncoderInput, Tensor]:
        """Return the encoder input for `speech`, and each clip's number of encoder frames, [batch]."""
        frame_counts = -(-speech.lengths // self._arch.subsampling)
        max_frames = -(-speech.values.shape[1] // self._arch.subsampling)
        if self._padding_attention is not None:
            return self._embed_with_tail(network, speech, max_frames, self._padding_attention), frame_counts
        positions = torch.arange(max_frames, device=frame_counts.device)
        embeddings = self._embed_frames(network, speech, max_frames)
        return EncoderInput(
            embeddings, positions, convert_mask_to_bias(positions < frame_counts[:, None])
        ), frame_counts

    def _embed_with_tail(
        self, network: Transformer, speech: PaddedTensor, max_frames: int, padding_attention: np.ndarray
    ) -> EncoderInput:
        """Return Whisper's encoder input: consecutive frames, then a weighted tail for the rest of its 30 s.

        Whisper attends to silence, so nothing is masked. In training, each batch samples other tail
        positions.
        """
        window = self._arch.encoder.max_positions
        dense_count = window if self._config.exact else min(max_frames + MARGIN_FRAMES, window)
        phase = float(torch.rand(())) if network.training else 0.5
        tail, tail_weights = sample_weighted_tail(
            padding_attention, dense_count, get_tail_size(self._arch), phase
        )
        embeddings = self._embed_frames(network, speech, dense_count + 2 if len(tail) else dense_count)
        silence = embeddings[:, dense_count : dense_count + 1].expand(
            -1, len(tail), -1
        )  # [batch, tail, d_model]
        embeddings = torch.cat([embeddings[:, :dense_count], silence], 1)
        positions = torch.from_numpy(np.concatenate([np.arange(dense_count), tail]))
        key_bias = torch.from_numpy(np.concatenate([np.zeros(dense_count), np.log(tail_weights)])).float()
        return EncoderInput(embeddings, positions.to(embeddings.device), key_bias[None].to(embeddings.device))

    def _embed_frames(self, network: Transformer, speech: PaddedTensor, frame_count: int) -> Tensor:
        """Return [batch, frame_count, d_model] for `speech`, which is padded with silence to that length."""
        log_mel = speech.values  # [batch, mel_frames, mel_bins], in log10 power
        if network.training:
            gain = (2 * torch.rand(len(log_mel), 1, 1, device=log_mel.device) - 1) * self._config.gain / 10
            log_mel = torch.where(log_mel > MIN_LOG_POWER, (log_mel + gain).clamp(min=MIN_LOG_POWER), log_mel)
        padding = frame_count * self._arch.subsampling - log_mel.shape[1]
        speech = PaddedTensor(pad(log_mel, (0, 0, 0, padding), value=MIN_LOG_POWER), speech.lengths)
        if self._arch.standardize_features:
            with torch.autocast(log_mel.device.type, enabled=False):
                features = network.standardise(speech.values)
        else:
            features = normalize_log_mel(speech.values, speech.values.amax((1, 2), keepdim=True))
        if network.training:
            features = features * self._sample_spec_augment_mask(speech, log_mel.shape[1])
        return network.source(features.mT).mT.contiguous()

    def _sample_spec_augment_mask(self, speech: PaddedTensor, maskable_frames: int) -> Tensor:
        """Return a SpecAugment mask of ones and zeros, [batch, mel_frames, mel_bins].

        Time masks fall within the first `maskable_frames`. The padding after a clip is never masked.
        """
        batch_size, mel_frames, mel_bins = speech.values.shape
        frequency_mask = speech.values.new_ones(batch_size, 1, mel_bins)
        time_mask = speech.values.new_ones(batch_size, 1, maskable_frames)
        for _ in range(self._config.frequency_masks):
            frequency_mask = mask_along_axis_iid(frequency_mask, _MAX_FREQUENCY_MASK_BINS, 0.0, axis=2)
        for _ in range(round(self._config.time_masks * maskable_frames * MEL_FRAME_S)):
            time_mask = mask_along_axis_iid(
                time_mask, min(_MAX_TIME_MASK_FRAMES, maskable_frames), 0.0, axis=2
            )
        time_mask = pad(time_mask, (0, mel_frames - maskable_frames)).mT  # [batch, mel_frames, 1]
        return torch.where(speech.mask[..., None], frequency_mask * time_mask, 1)
