"""Reading time ranges of recordings."""

import tracemalloc

import numpy as np
import pytest
import soundfile

from st.audio import spans
from st.audio.recording import Recording
from st.audio.spans import Span, read_spans
from st.errors import AudioError
from tests.support.corpora import RATE, generate_tone, measure_pitch_hz
from tests.support.recordings import ENGLISH, read_audio, write_audio


@pytest.mark.parametrize(
    ("name", "codec", "rate"),
    [
        ("a.wav", "pcm_s16le", RATE),
        ("a.wav", "pcm_s16le", 44100),
        ("a.flac", "flac", RATE),
        ("a.opus", "libopus", RATE),
    ],
)
def test_spans_are_read_in_any_order_and_from_any_channel(name, codec, rate, tmp_path):
    left = np.concatenate([generate_tone(1, 300), generate_tone(1, 500)])
    path = str(write_audio(tmp_path / name, [left, generate_tone(2, 900)], codec, rate))
    valid_spans = [
        Span(path, 1, 1, 0),
        Span(path, 0, 0.5, 0),
        Span(path, 1.5, None, 0),
        Span(path, 1.5, 0.9, 0),
    ]
    *clips, past_end, negative_duration = read_spans(
        [*valid_spans, Span(path, 1.5, 5, 0), Span(path, 1, -1, 0)]
    )
    assert [(measure_pitch_hz(clip), len(clip) / RATE) for clip in clips] == [
        (500, 1),
        (300, 0.5),
        (500, 0.5),
        (500, 0.5),
    ]
    assert "ends at 2.0 s" in str(past_end)
    assert "does not end after it starts" in str(negative_duration)
    right = Span(path, channel=1)
    assert (
        measure_pitch_hz(next(read_spans([right])))
        == measure_pitch_hz(next(right.open_recording().blocks(2)))
        == 900
    )
    assert "no channel 2" in str(next(read_spans([Span(path, channel=2)])))


def test_long_recording_is_decoded_once_in_bounded_memory(tmp_path, monkeypatch):
    path = str(write_audio(tmp_path / "a.wav", np.tile(generate_tone(1), 240), rate=8000))
    open_calls = []
    monkeypatch.setattr(
        spans, "Recording", lambda *arguments: open_calls.append(arguments) or Recording(*arguments)
    )
    tracemalloc.start()
    lengths = {len(clip) for clip in read_spans([Span(path, start_s, 4) for start_s in range(0, 236, 3)])}
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (lengths, len(open_calls)) == ({4 * RATE}, 1)
    assert peak < 240 * RATE * 4 / 3


def test_direct_opus_decoding_matches_ffmpeg(english, tmp_path):
    for path in (ENGLISH, write_audio(tmp_path / "short.opus", english[RATE : RATE + 5000], "libopus")):
        clip, expected = next(read_spans([Span(str(path))])), read_audio(path)
        assert len(clip) == len(expected)
        assert np.corrcoef(clip, expected)[0, 1] > 0.99


@pytest.mark.parametrize(
    ("name", "codec"), [("a.wav", "pcm_s16le"), ("a.flac", "flac"), ("a.opus", "libopus")]
)
def test_spans_before_a_truncation_are_read(name, codec, english, tmp_path):
    path = write_audio(tmp_path / name, english, codec)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    early, whole = read_spans([Span(str(path), 0, 1), Span(str(path))])
    assert len(early) == RATE
    assert isinstance(whole, AudioError)


@pytest.mark.parametrize("name", ["a.flac", "a.ogg", "a.opus"])
def test_span_over_a_damaged_range_is_an_error(name, english, tmp_path):
    path = tmp_path / name
    soundfile.write(path, english, RATE, **{"format": "OGG", "subtype": "OPUS"} if name == "a.opus" else {})
    content = path.read_bytes()
    third = len(content) // 3
    path.write_bytes(content[:third] + bytes(third) + content[2 * third :])
    requested_spans = [
        Span(str(path), 0.1, 0.5),
        Span(str(path), 0, 0.9 * len(english) / RATE),
        Span(str(path)),
    ]
    intact_samples, *overlapping = read_spans(requested_spans)
    assert (len(intact_samples), ["is damaged" in str(error) for error in overlapping]) == (
        RATE // 2,
        [True, True],
    )


def test_unknown_codec_is_returned_as_an_error(tmp_path):
    path = write_audio(tmp_path / "a.wav", generate_tone(1))
    path.write_bytes(path.read_bytes()[:20] + b"\x77\x77" + path.read_bytes()[22:])
    assert "unknown encoding" in str(next(read_spans([Span(str(path))])))


@pytest.mark.parametrize("sample_rate", [16_000, 8_000])  # libsndfile reads the first and FFmpeg the second
def test_span_above_the_length_limit_is_an_error(sample_rate, tmp_path, monkeypatch):
    """A small compressed recording may decode to more samples than fit in memory."""
    monkeypatch.setattr(spans, "MAX_SPAN_HOURS", 0.01)
    path = str(tmp_path / "silence.flac")
    soundfile.write(path, np.zeros(60 * sample_rate, np.int16), sample_rate)
    error, samples = read_spans([Span(path), Span(path, 50, 2)])
    assert "exceeds the limit of 0.01 hours" in str(error)
    assert len(samples) == 32_000
