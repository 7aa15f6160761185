"""The detector here scores any non-zero sample as speech, so the positions of the pauses are exact."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies

from st.audio.segmenter import PASSAGE_PAUSES, UTTERANCE_PAUSES, Segmenter
from st.audio.vad import VAD_WINDOW_SIZE
from tests.support.recordings import RATE, make_silence, split_chunks


class NonZeroDetector:
    def __init__(self):
        self.pending = make_silence(0)

    def __call__(self, samples):
        audio = np.concatenate([self.pending, samples])
        complete_length = len(audio) // VAD_WINDOW_SIZE * VAD_WINDOW_SIZE
        self.pending = audio[complete_length:]
        return audio[:complete_length].reshape(-1, VAD_WINDOW_SIZE).any(1).astype(float).tolist()


def make_signal(seconds):
    return make_silence(seconds) + 0.5


def segment_audio(audio, chunk_s=1000, pauses=UTTERANCE_PAUSES):
    segmenter = Segmenter(NonZeroDetector(), pauses)
    return [
        speech for chunk in split_chunks(audio, chunk_s) for speech in segmenter.push(chunk)
    ] + segmenter.flush()


@pytest.mark.parametrize(
    ("speech_s", "pause_s", "count"), [(3, 0.7, 1), (3, 1.2, 2), (8, 0.25, 1), (8, 0.5, 2), (21, 0.1, 2)]
)
def test_longer_segment_closes_at_a_shorter_pause(speech_s, pause_s, count):
    assert (
        len(segment_audio(np.concatenate([make_signal(speech_s), make_silence(pause_s), make_signal(2)])))
        == count
    )


def test_speech_without_a_pause_is_cut_at_its_quietest_point():
    audio = make_signal(40)
    audio[round(26.9 * RATE) : round(27.1 * RATE)] = 0.01
    first, second = segment_audio(audio)
    assert first.duration_s == second.start_s == pytest.approx(27, abs=0.1)


def test_open_segment_excludes_audio_after_a_later_forced_cut():
    segmenter, open_duration_s = Segmenter(NonZeroDetector(), UTTERANCE_PAUSES), 0
    for chunk in split_chunks(make_signal(30)):
        if closed := segmenter.push(chunk):
            break
        open_duration_s = speech.duration_s if (speech := segmenter.get_open_segment()) else 0
    assert 25 < open_duration_s <= closed[0].duration_s


def test_click_produces_no_segment():
    assert segment_audio(np.concatenate([make_silence(1), make_signal(0.03), make_silence(2)])) == []


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    strategies.lists(
        strategies.tuples(strategies.floats(0.3, 35), strategies.floats(0, 4)), min_size=1, max_size=5
    ),
    strategies.floats(0.05, 10),
    strategies.sampled_from([UTTERANCE_PAUSES, PASSAGE_PAUSES]),
)
def test_no_speech_is_lost_or_duplicated_at_any_chunk_size(runs, chunk_s, pauses):
    audio = np.concatenate(
        [part for speech_s, pause_s in runs for part in (make_signal(speech_s), make_silence(pause_s))]
        + [make_silence(1)]
    )
    segments = segment_audio(audio, chunk_s, pauses)
    assert [(speech.start_s, speech.duration_s) for speech in segments] == [
        (speech.start_s, speech.duration_s) for speech in segment_audio(audio, 1000, pauses)
    ]
    assert all(speech.duration_s <= 28 for speech in segments)
    assert sum(np.count_nonzero(speech.samples) for speech in segments) == np.count_nonzero(audio)
