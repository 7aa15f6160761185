"""Reading single audio and video files, valid and invalid."""

import numpy as np
import pytest

from st.audio.recording import Recording
from st.errors import AudioError
from tests.support.media import get_peak_frequency_hz, make_tone
from tests.support.recordings import RATE, make_silence, read_audio, write_audio

TONE = make_tone(6)
CONTAINERS = [
    ("a.wav", "pcm_s16le", 8000, 1),
    ("a.wav", "pcm_f32le", 96000, 6),
    ("a.flac", "flac", 44100, 2),
    ("a.mp3", "libmp3lame", 22050, 2),
    ("a.m4a", "aac", 48000, 2),
    ("a.opus", "libopus", 48000, 1),
    ("a.webm", "libopus", 48000, 2),
    ("a.mp4", "aac", 44100, 6),
    ("a.mkv", "ac3", 48000, 2),
]


def write_tone(directory, name, codec, sample_rate, channel_count):
    return write_audio(
        directory / name, [TONE] * channel_count, codec, sample_rate, video=name.endswith(("mp4", "mkv"))
    )


@pytest.mark.parametrize("kind", CONTAINERS, ids=str)
def test_any_container_sample_rate_and_channel_count_is_decoded(kind, tmp_path):
    samples = read_audio(write_tone(tmp_path, *kind))
    assert len(samples) / RATE == pytest.approx(6, abs=0.1)
    assert get_peak_frequency_hz(samples) == pytest.approx(440, abs=1)


@pytest.mark.parametrize("kind", CONTAINERS, ids=str)
def test_truncated_file_is_reported(kind, tmp_path):
    file = write_tone(tmp_path, *kind)
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    with pytest.raises(AudioError, match="cut short"):
        read_audio(file)


def test_truncated_file_yields_its_audio_before_the_error(tmp_path):
    file = write_audio(tmp_path / "a.wav", TONE)
    file.write_bytes(file.read_bytes()[: -4 * RATE * 2])
    blocks = Recording(file).blocks(10)
    assert len(next(blocks)) == 2 * RATE
    with pytest.raises(AudioError, match=r"cut short at 2\.0 s"):
        next(blocks)


def test_metadata_that_is_not_utf_8_is_ignored(tmp_path):
    file = write_audio(tmp_path / "a.wav", TONE)
    file.write_bytes(file.read_bytes().replace(b"Lavf", "Müll".encode("latin-1")))
    assert (b"M\xfcll" in file.read_bytes(), len(read_audio(file))) == (True, len(TONE))


def test_file_without_a_declared_length_is_not_truncated(tmp_path):
    piped = write_audio(tmp_path / "a.wav", TONE)
    content = piped.read_bytes()
    size_offset = content.index(b"data") + 4
    piped.write_bytes(
        b"RIFF\xff\xff\xff\xff" + content[8:size_offset] + b"\xff" * 4 + content[size_offset + 4 :]
    )
    assert len(read_audio(piped)) == len(TONE)
    # FFmpeg estimates this file's duration from the bit rate of its silent start, so far too high.
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, 10 * RATE)
    estimated = write_audio(tmp_path / "a.aac", np.concatenate([make_silence(5), noise]), "aac")
    assert len(read_audio(estimated)) / RATE == pytest.approx(15, abs=0.2)


@pytest.mark.parametrize("right", [0, -1], ids=["silent", "inverted"])
def test_silent_or_inverted_channel_does_not_cancel_the_other(right, tmp_path):
    samples = read_audio(write_audio(tmp_path / "a.wav", [TONE, right * TONE]))
    assert np.abs(samples).max() >= 0.24


def test_audio_that_starts_after_the_video_keeps_its_offset(tmp_path):
    samples = read_audio(write_audio(tmp_path / "a.mkv", TONE, start_s=2, video=True))
    assert np.flatnonzero(samples)[0] / RATE == pytest.approx(2, abs=0.01)


def test_stream_may_change_sample_rate_and_channel_count(tmp_path):
    parts = [
        write_audio(tmp_path / "a.aac", TONE, "aac", 16000),
        write_audio(tmp_path / "b.aac", [TONE] * 2, "aac", 44100),
    ]
    (tmp_path / "joined.aac").write_bytes(b"".join(part.read_bytes() for part in parts))
    samples = read_audio(tmp_path / "joined.aac")
    assert len(samples) / RATE == pytest.approx(12, abs=0.3)
    assert get_peak_frequency_hz(samples[-3 * RATE :]) == pytest.approx(440, abs=1)


def test_unreadable_file_error_names_the_cause(tmp_path):
    (tmp_path / "empty.wav").touch()
    (tmp_path / "notes.mp3").write_text("Minutes of the meeting\n" * 100)
    (tmp_path / "header.wav").write_bytes(
        write_audio(tmp_path / "a.wav", TONE).read_bytes()[: -2 * len(TONE)]
    )
    write_audio(tmp_path / "mute.mp4", TONE, codec=None, video=True)
    causes = {
        "empty.wav": "is empty",
        "notes.mp3": "not audio",
        "header.wav": "no sound",
        "mute.mp4": "no sound track",
        "missing.wav": "No such file",
        ".": "Is a directory",
    }
    for name, cause in causes.items():
        with pytest.raises(AudioError, match=cause):
            read_audio(tmp_path / name)


def test_file_name_with_a_colon_is_not_a_protocol(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_audio(tmp_path / "a.wav", TONE).rename("concat:10:30.wav")
    assert len(read_audio("concat:10:30.wav")) == len(TONE)


def test_blocks_have_the_requested_duration(tmp_path):
    blocks = Recording(write_audio(tmp_path / "a.wav", TONE)).blocks(2.5)
    assert [len(block) / RATE for block in blocks] == [2.5, 2.5, 1]
