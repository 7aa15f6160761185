"""Extracts log-mel features for training, with silence trimming and speed perturbation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torchaudio.functional import speed as change_speed

from st.audio.features import MEL_BINS, compute_log_mel
from st.audio.samples import SAMPLE_RATE, Samples
from st.audio.segmenter import UTTERANCE_PAUSES, Segmenter
from st.audio.spans import Span, read_spans
from st.audio.vad import VoiceDetector
from st.errors import AudioError


@dataclass(frozen=True)
class FeatureConfig:
    speeds: tuple[float, ...]
    keep_silence: bool
    mel_bins: int
    use_unit_speech: bool = False  # read the speech that a row's units encode, instead of its source audio

    @property
    def matches_prepared_features(self) -> bool:
        """Whether the features that `st prepare` extracts can be used unchanged."""
        return self == FeatureConfig((1.0,), True, MEL_BINS)


def extract_features(spans: Sequence[Span], config: FeatureConfig) -> list[list[np.ndarray] | AudioError]:
    """Return each span's spectrograms, one [mel_frames, mel_bins] per speed, or the error in reading it.

    All `spans` are in one recording.
    """
    return [
        samples if isinstance(samples, AudioError) else _compute_spectrograms(samples, config)
        for samples in read_spans(spans)
    ]


def _compute_spectrograms(samples: Samples, config: FeatureConfig) -> list[np.ndarray]:
    waveform = torch.from_numpy(np.array(samples if config.keep_silence else _trim_silence(samples)))
    perturbed = (change_speed(waveform, SAMPLE_RATE, round(speed, 2))[0] for speed in config.speeds)
    return [compute_log_mel(audio.numpy(), config.mel_bins).astype(np.float16) for audio in perturbed]


def _trim_silence(samples: Samples) -> Samples:
    """Trim `samples` to what a session's segmenter would pass to the model. Without speech, keep them all."""
    segmenter = Segmenter(VoiceDetector(), UTTERANCE_PAUSES)
    if not (segments := segmenter.push(samples) + segmenter.flush()):
        return samples
    start_s, end_s = segments[0].start_s, segments[-1].start_s + segments[-1].duration_s
    return samples[round(start_s * SAMPLE_RATE) : round(end_s * SAMPLE_RATE)]
