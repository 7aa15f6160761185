"""The weighted tail: a small sample of positions that approximates all of Whisper's silent padding.

Attention to the padding is not uniform. A few dozen positions, the same for any audio, are attention sinks
that receive hundreds of times more attention than the rest. An evenly spaced sample often misses them, and
the model then drops words. So the sinks and the ordinary positions are sampled separately.
"""

import numpy as np

from st.audio.features import MIN_LOG_POWER, slice_waveform
from st.audio.samples import NO_SAMPLES
from st.engine.backends.base import AudioInput
from st.engine.model_runner import ModelRunner
from st.engine.requests import Branch, DecodeRequest, EncodeRequest
from st.models.architecture import Architecture
from st.models.family import SpeechModel

# Both are multiples of the median attention.
_MIN_SINK_ATTENTION = 10
_MAX_ORDINARY_ATTENTION = 2


def measure_padding_attention(model: SpeechModel, runner: ModelRunner) -> np.ndarray:
    """Return the cross-attention to each position of a silent window, as a multiple of its median."""
    positions = np.arange(model.architecture.encoder.max_positions)
    silence = AudioInput(slice_waveform(NO_SAMPLES, 0, 2 * len(positions)), MIN_LOG_POWER, positions)
    (encoding,) = runner.encode([EncodeRequest(runner, silence, positions, np.zeros(len(positions)))])
    ((output,),) = runner.decode([DecodeRequest(runner, encoding, [Branch(model.build_prompt("en", "en"))])])
    attention = output.alignment.mean(0)
    return attention / np.median(attention)


def get_tail_size(architecture: Architecture) -> int:
    """Return the number of tail positions. Deep encoders distinguish more kinds of padding position."""
    return 16 if architecture.encoder.num_layers <= 12 else 64


def sample_weighted_tail(
    attention: np.ndarray, start: int, size: int, phase: float = 0.5
) -> tuple[np.ndarray, np.ndarray]:
    """Sample `size` of the positions from `start` on. Return them, and how many each one represents.

    `attention` is from `measure_padding_attention`. `phase`, in [0, 1), is each sample's offset within the
    range that it represents. If the padding has at most `size` ordinary positions, all of it is returned.
    """
    padding = np.arange(start, len(attention))
    sinks = padding[attention[start:] > _MIN_SINK_ATTENTION]
    ordinary = padding[attention[start:] < _MAX_ORDINARY_ATTENTION]
    if len(ordinary) <= size:
        return padding, np.ones(len(padding))

    # Up to half the samples are sinks, and each represents an equal share of the sinks' total attention.
    sink_count = min(size // 2, len(sinks))
    cumulative_attention = np.cumsum(attention[sinks])
    share = attention[sinks].sum() / max(1, sink_count)
    sink_samples = sinks[np.searchsorted(cumulative_attention, (np.arange(sink_count) + phase) * share)]

    # The other samples are denser near the audio, where the positions differ most from each other.
    bin_edges = np.linspace(0, 1, size - sink_count + 1) ** 1.5
    quantiles = bin_edges[:-1] * (1 - phase) + bin_edges[1:] * phase
    ordinary_samples = ordinary[(quantiles * len(ordinary)).astype(int)]
    weights = [share / attention[sink_samples], np.diff(bin_edges) * (len(padding) - len(sinks))]
    return np.concatenate([sink_samples, ordinary_samples]), np.concatenate(weights)
