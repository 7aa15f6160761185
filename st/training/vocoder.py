"""The batches, the losses and the saved files of a unit vocoder. `Trainer` trains it like any other model."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from st.errors import DataError
from st.models.training_metadata import TRAINING_METADATA_KEY
from st.models.vocoder import VOCODER_MODEL_TYPE, VocoderConfig
from st.training.config import TrainingConfig
from st.training.data.collator import BatchSeed
from st.training.data.dataset import TrainingDataset
from st.training.data.padding import PaddedTensor, pad_sequences
from st.training.modules.losses import LossAccumulator
from st.training.tensor_file import save_tensors
from st.tts.inversion import DECIBELS_PER_UNIT, normalize_log_mel
from st.tts.spectrogram import STEPS_PER_FRAME, SpectrogramNetwork
from st.utils.atomic_write import save_file

_DURATION_LOSS_WEIGHT = 0.3
_ACCURACY_TOLERANCE = 3 / DECIBELS_PER_UNIT  # a spectrogram value within 3 dB of the target counts as correct


class VocoderBatch(NamedTuple):
    units: PaddedTensor  # [batch, units], with consecutive repeats merged
    durations: Tensor  # [batch, units], in unit frames of 20 ms
    spectrogram: PaddedTensor  # [batch, mel_frames, mel_bins]


class VocoderCollator:
    def __init__(self, dataset: TrainingDataset) -> None:
        self._dataset = dataset

    def collate_batch(self, indices: np.ndarray, seed: BatchSeed | None = None) -> VocoderBatch:
        """Load the examples `indices` as one batch. There is no augmentation, so `seed` is unused."""
        units, durations, spectrograms = [], [], []
        for index in indices:
            example_type, row = self._dataset[index]
            unit_ids, log_mel = np.array(row.units[example_type.target].ids), row.features[0].load()
            if not 0 <= len(log_mel) // STEPS_PER_FRAME - len(unit_ids) <= 2:
                raise DataError("A row's units do not match the length of its speech: run `st units` again.")
            run_starts = np.flatnonzero(np.diff(unit_ids, prepend=-1))
            units.append(unit_ids[run_starts])
            durations.append(np.diff(run_starts, append=len(unit_ids)))
            spectrograms.append(normalize_log_mel(log_mel)[: STEPS_PER_FRAME * len(unit_ids)])
        return VocoderBatch(
            pad_sequences(units, 0),
            pad_sequences(durations, 0).values,
            pad_sequences(spectrograms, 0, np.float32),
        )


class VocoderLossModule(nn.Module):
    def __init__(self, network: SpectrogramNetwork) -> None:
        super().__init__()
        self.network = network
        self.attention_weights: list[Tensor] | None = None  # never filled, as a vocoder has no attention

    def forward(self, batch: VocoderBatch, accumulator: LossAccumulator) -> Tensor:
        """Return the L1 spectrogram loss plus the weighted duration loss, and add both to `accumulator`.

        The duration loss is the Poisson deviance. The mean duration minimizes it, so the speech rate is
        unbiased.
        """
        unit_mask, frame_mask, target = batch.units.mask, batch.spectrogram.mask, batch.spectrogram.values
        states, log_durations = self.network.encode_units(batch.units.values, unit_mask)
        predicted = self.network.decode_spectrogram(
            states, batch.durations, target.shape[1] // STEPS_PER_FRAME
        )
        errors = (predicted.float() - target).abs()  # [batch, mel_frames, mel_bins]
        durations = batch.durations.clamp(min=1)
        log_ratio = log_durations.float() - durations.log()
        deviance = durations * (log_ratio.exp() - 1 - log_ratio)  # [batch, units]
        correct_count = ((errors < _ACCURACY_TOLERANCE).float().mean(2) * frame_mask).sum()
        spectrogram_loss = accumulator.add_loss(
            "vocoder", (errors.mean(2) * frame_mask).sum(), frame_mask.sum(), correct_count
        )
        duration_loss = accumulator.add_loss("durations", (deviance * unit_mask).sum(), unit_mask.sum())
        return spectrogram_loss + _DURATION_LOSS_WEIGHT * duration_loss


class TrainableVocoder:
    """A new vocoder for the units of `dataset`. `save_weights` writes it into `directory`."""

    def __init__(self, config: TrainingConfig, dataset: TrainingDataset, directory: Path) -> None:
        torch.manual_seed(config.seed)
        assert dataset.codebook
        self._directory = directory
        self._vocoder_config = VocoderConfig(
            lang=dataset.codebook.lang,
            codebook=dataset.codebook.name,
            units=dataset.codebook.size,
            width=config.width,
            hidden_size=config.hidden_size,
            kernel=config.kernel,
            unit_layers=config.text_layers,
            frame_layers=config.decoder_layers,
        )
        self.loss_module = VocoderLossModule(SpectrogramNetwork(self._vocoder_config))

    def create_collator(self, dataset: TrainingDataset) -> VocoderCollator:
        return VocoderCollator(dataset)

    def save_weights(self) -> None:
        """Write the weights and config.json."""
        config_json = {
            "model_type": VOCODER_MODEL_TYPE,
            TRAINING_METADATA_KEY: {"version": 1},
            "design": self._vocoder_config.model_dump(),
        }
        save_file(self._directory / "config.json", json.dumps(config_json, indent=1) + "\n")
        save_tensors(self._directory / "model.safetensors", self.loss_module.network.cpu().state_dict())
