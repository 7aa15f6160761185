"""Conversion of streamed chunks to mono float32 at 16 kHz."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings, strategies

from st.audio.samples import SampleConverter, encode_pcm
from st.errors import AudioError
from tests.support.media import get_peak_frequency_hz, make_tone
from tests.support.recordings import split_chunks

TONE = make_tone(6)


def test_floats_on_the_16_bit_scale_are_rejected():
    with pytest.raises(AudioError, match="divide 16-bit values by 32768"):
        SampleConverter().convert(TONE * 32768)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(strategies.lists(strategies.integers(0, 2000), max_size=8))
def test_pcm_can_be_split_at_any_byte(split_offsets):
    pcm, converter = encode_pcm(TONE[:1000]), SampleConverter()
    boundaries = [0, *sorted(split_offsets), len(pcm)]
    samples = np.concatenate(
        [converter.convert(pcm[start:end]) for start, end in itertools.pairwise(boundaries)]
    )
    np.testing.assert_allclose(samples, TONE[:1000], atol=1 / 32768)


def test_stream_is_resampled():
    converter = SampleConverter(48_000)  # so the tone plays three times as fast
    samples = np.concatenate([converter.convert(chunk) for chunk in split_chunks(TONE, 0.013)])
    assert len(samples) == pytest.approx(len(TONE) / 3, abs=50)
    assert get_peak_frequency_hz(samples) == pytest.approx(1320, abs=1)


@pytest.mark.parametrize("chunk", [np.zeros((10, 2), np.float32), np.zeros(10, np.int32)])
def test_stereo_and_int32_arrays_are_rejected(chunk):
    with pytest.raises(AudioError, match="one channel of int16 or float"):
        SampleConverter().convert(chunk)
