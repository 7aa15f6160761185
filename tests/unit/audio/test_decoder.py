"""Valid files are decoded completely, even if they are concatenated. Damaged ones are reported."""

import io
import struct

import av
import numpy as np
import pytest
import soundfile

from st.audio.recording import Recording
from st.audio.spans import Span, read_spans
from st.errors import AudioError
from st.gaps import DamagedAudioError
from tests.support.media import concatenate_files, get_peak_frequency_hz, make_tone, write_tracks, zero_bytes
from tests.support.recordings import RATE, read_audio, write_audio

LOW, HIGH = make_tone(3, 440), make_tone(4, 880)
NOISE = np.random.default_rng(0).uniform(-0.3, 0.3, 12 * RATE)
CODECS = {
    "wav": "pcm_s16le",
    "aiff": "pcm_s16be",
    "flac": "flac",
    "mp3": "libmp3lame",
    "opus": "libopus",
    "webm": "libopus",
    "m4a": "aac",
    "aac": "aac",
    "ts": "aac",
    "flv": "aac",
}


def write_low_and_high(directory, extension, options=None):
    """The two files differ in sample rate and channel count."""
    return (
        write_audio(directory / f"low.{extension}", LOW, CODECS[extension], 48000, options=options),
        write_audio(directory / f"high.{extension}", [HIGH, HIGH], CODECS[extension], 24000, options=options),
    )


def assert_low_then_high(samples):
    assert len(samples) / RATE == pytest.approx(7, abs=0.3)
    frequencies_hz = [get_peak_frequency_hz(part) for part in (samples[: 2 * RATE], samples[-3 * RATE :])]
    assert frequencies_hz == [440, 880]


def read_until_error(path):
    blocks = []
    with pytest.raises(DamagedAudioError) as error:
        blocks.extend(Recording(path).blocks(60))
    return np.concatenate(blocks), error.value


@pytest.mark.parametrize("extension", CODECS)
def test_concatenated_files_are_decoded_completely(extension, tmp_path):
    path = concatenate_files(tmp_path / f"joined.{extension}", *write_low_and_high(tmp_path, extension))
    assert_low_then_high(read_audio(path))
    assert_low_then_high(next(read_spans([Span(str(path))])))
    assert_low_then_high(np.concatenate(list(Recording("upload", io.BytesIO(path.read_bytes())).blocks(1))))


@pytest.mark.parametrize("extension", ["wav", "flac"])
def test_concatenated_16_khz_files_bypass_libsndfile(extension, tmp_path):
    parts = [
        write_audio(tmp_path / f"{len(tone)}.{extension}", tone, CODECS[extension]) for tone in (LOW, HIGH)
    ]
    assert_low_then_high(next(read_spans([Span(str(concatenate_files(tmp_path / "joined", *parts)))])))


def make_id3_tag(body):
    return b"ID3\x04\0\0" + bytes(len(body) >> shift & 0x7F for shift in (21, 14, 7, 0)) + body


@pytest.mark.parametrize("has_xing_frame", [True, False])
@pytest.mark.parametrize(
    "tag",
    [b"", b"TAG" + b"x" * 125, b"APETAGEX" + bytes(24), make_id3_tag(np.random.default_rng(0).bytes(90_000))],
    ids=["none", "id3v1", "ape", "cover_art"],
)
def test_tags_between_mp3_files_are_not_damage(tag, has_xing_frame, tmp_path):
    options = {"id3v2_version": "0", "write_xing": str(int(has_xing_frame))}
    low, high = write_low_and_high(tmp_path, "mp3", options)
    assert_low_then_high(read_audio(concatenate_files(tmp_path / "joined.mp3", low, tag, high, tag)))


@pytest.mark.parametrize("extension", ["mp3", "opus", "flac", "wav", "webm", "flv"])
def test_truncated_last_part_is_reported(extension, tmp_path):
    low, high = write_low_and_high(tmp_path, extension)
    path = concatenate_files(
        tmp_path / f"cut.{extension}", low, high.read_bytes()[: high.stat().st_size // 2]
    )
    samples, error = read_until_error(path)
    assert "cut short" in str(error)
    assert [(gap.start_s, gap.end_s) for gap in error.gaps] == [(round(len(samples) / RATE, 3), None)]
    assert len(samples) > 3.5 * RATE


def test_truncated_first_part_is_reported_and_the_second_is_decoded(tmp_path):
    low, high = write_low_and_high(tmp_path, "mp3")
    path = concatenate_files(tmp_path / "cut.mp3", low.read_bytes()[: low.stat().st_size // 3], high)
    samples, error = read_until_error(path)
    assert [gap.start_s for gap in error.gaps] == [pytest.approx(1, abs=0.1)]
    assert get_peak_frequency_hz(samples[-3 * RATE :]) == 880


@pytest.mark.parametrize(
    ("codec", "start_s", "options"),
    [
        ("aac", 3, {"mpegts_start_pid": "512"}),
        ("aac", 0, {"mpegts_start_pid": "512", "mpegts_pmt_start_pid": "768", "mpegts_service_id": "7"}),
        ("mp2", 3, {"mpegts_start_pid": "512"}),
        ("ac3", 0, {}),
    ],
    ids=["pid", "program", "pid_and_codec", "codec"],
)
def test_transport_stream_may_change_its_streams(codec, start_s, options, tmp_path):
    low = write_audio(tmp_path / "low.ts", LOW, "aac", 48000)
    high = write_audio(tmp_path / "high.ts", HIGH, codec, 48000, start_s, options=options)
    path = concatenate_files(tmp_path / "joined.ts", low, high)
    assert_low_then_high(read_audio(path))
    assert_low_then_high(next(read_spans([Span(str(path))])))
    assert len(Recording(path).tracks) == 1
    samples = read_audio(concatenate_files(tmp_path / "and_back.ts", path, low))
    assert_low_then_high(samples[: 7 * RATE])
    assert len(samples) / RATE == pytest.approx(10, abs=0.3)


def test_transport_stream_keeps_its_timeline_across_a_pid_change(tmp_path):
    low = write_audio(tmp_path / "low.ts", LOW, "aac", 48000, start_s=10)
    high = write_audio(
        tmp_path / "high.ts", HIGH, "aac", 48000, start_s=18, options={"mpegts_start_pid": "512"}
    )
    assert len(read_audio(concatenate_files(tmp_path / "joined.ts", low, high))) / RATE == pytest.approx(
        12, abs=0.1
    )


def test_track_is_followed_by_language_across_a_pid_change(tmp_path):
    first = write_tracks(tmp_path / "a.ts", [(HIGH[: 3 * RATE], "deu"), (LOW, "eng")], "mp2")
    second = write_tracks(
        tmp_path / "b.ts", [(HIGH, "eng"), (LOW, "deu")], "mp2", options={"mpegts_start_pid": "512"}
    )
    recording = Recording(concatenate_files(tmp_path / "joined.ts", first, second))
    (recording.track,) = [track for track in recording.tracks if track.language == "en"]
    assert_low_then_high(next(recording.blocks(60)))


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.mka", "aac"),
        ("a.webm", "libopus"),
        ("a.ts", "aac"),
        ("a.m4a", "aac"),
        ("a.opus", "libopus"),
        ("a.asf", "mp2"),
    ],
)
def test_late_start_is_not_truncation(name, codec, tmp_path):
    path = write_audio(tmp_path / name, HIGH, codec, 48000, start_s=5)
    assert len(read_audio(path)) / RATE == pytest.approx(4, abs=0.1)
    assert Recording(path).duration_s == pytest.approx(4, abs=0.1)


def test_late_start_of_ogg_vorbis_is_not_damage(tmp_path):
    path = tmp_path / "a.ogg"
    with av.open(str(path), "w") as container:
        stream = container.add_stream(
            "vorbis", rate=RATE, layout="stereo", options={"strict": "experimental"}
        )
        frame = av.AudioFrame.from_ndarray(np.stack([HIGH, HIGH]), "fltp", "stereo")
        frame.sample_rate, frame.pts = RATE, 20 * RATE
        container.mux(stream.encode(frame) + stream.encode(None))
    assert len(read_audio(path)) / RATE == pytest.approx(4, abs=0.1)


def test_truncated_late_start_is_reported(tmp_path):
    path = write_audio(tmp_path / "a.mka", HIGH, "aac", 48000, start_s=5)
    concatenate_files(path, path.read_bytes()[: path.stat().st_size // 2])
    assert "cut short" in str(read_until_error(path)[1])


def test_stale_matroska_duration_is_not_truncation(tmp_path):
    path = write_audio(tmp_path / "a.mka", HIGH, "flac")
    assert b"00:00:04.0" in path.read_bytes()
    concatenate_files(path, path.read_bytes().replace(b"00:00:04.0", b"01:00:04.0"))
    assert len(read_audio(path)) == len(HIGH)


def test_stale_flac_duration_is_not_truncation(tmp_path):
    content = write_audio(tmp_path / "a.flac", HIGH, "flac").read_bytes()
    path = concatenate_files(tmp_path / "b.flac", content[:22], struct.pack(">I", 60 * RATE), content[26:])
    assert (Recording(path).duration_s, len(read_audio(path))) == (60, len(HIGH))


@pytest.mark.parametrize("declared_s", [0, 1])
def test_wav_header_that_was_not_finalized_loses_no_audio(declared_s, tmp_path):
    path = tmp_path / "a.wav"
    soundfile.write(path, HIGH[: declared_s * RATE], RATE)
    concatenate_files(path, path, (HIGH[declared_s * RATE :] * 32767).astype("<i2").tobytes())
    assert len(read_audio(path)) == len(next(read_spans([Span(str(path))]))) == len(HIGH)


@pytest.mark.parametrize("extension", ["mp3", "opus", "flac", "webm", "m4a", "ts", "flv"])
def test_damaged_range_is_reported_and_the_rest_is_decoded(extension, tmp_path):
    options = {"cluster_time_limit": "500"} if extension == "webm" else None
    path = write_audio(tmp_path / f"a.{extension}", NOISE, CODECS[extension], 48000, options=options)
    samples, error = read_until_error(zero_bytes(path, 0.4, 0.55))
    assert "is damaged at" in str(error)
    (gap,) = error.gaps
    assert 3.5 < gap.start_s <= gap.end_s < 8.5
    assert len(samples) > 10 * RATE


def test_zeroed_end_of_a_matroska_file_is_reported(tmp_path):
    path = zero_bytes(write_audio(tmp_path / "a.webm", NOISE, "libopus", 48000), 0.5, 1)
    assert read_until_error(path)[1].gaps[-1].end_s is None


@pytest.mark.parametrize(
    ("name", "channel_count"), [("a.flac", 3), ("a.flac", 4), ("a.flac", 6), ("a.flac", 8), ("a.wav", 12)]
)
def test_every_channel_is_in_the_mix(name, channel_count, tmp_path):
    """Channel N has a tone in second N only."""
    soundfile.write(tmp_path / name, np.kron(np.eye(channel_count), make_tone(1)[:, None]), RATE)
    for samples in (read_audio(tmp_path / name), next(read_spans([Span(str(tmp_path / name))]))):
        assert np.abs(samples).reshape(channel_count, RATE).max(1).min() > 0.17


def test_inverted_channels_do_not_cancel_in_a_surround_layout(tmp_path):
    soundfile.write(tmp_path / "a.flac", np.stack([LOW, -LOW, 0 * LOW, 0 * LOW, LOW, -LOW], 1), RATE)
    assert np.abs(read_audio(tmp_path / "a.flac")).max() >= np.abs(LOW).max() - 0.01


def test_part_without_audio_is_skipped(tmp_path):
    with av.open(str(tmp_path / "video.ts"), "w") as container:
        stream = container.add_stream("mpeg2video", rate=25, width=128, height=128)
        for image in np.random.default_rng(0).integers(0, 256, (25, 128, 128, 3), np.uint8):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image)))
    audio = write_audio(tmp_path / "audio.ts", LOW, "aac")
    assert (tmp_path / "video.ts").stat().st_size > audio.stat().st_size
    samples = read_audio(concatenate_files(tmp_path / "joined.ts", tmp_path / "video.ts", audio))
    assert len(samples) / RATE == pytest.approx(3, abs=0.2)


@pytest.mark.parametrize(
    ("offset", "byte", "expected"),
    [(22, 70, "70 channels at 16000 Hz"), (27, 112, "at 1879064192 Hz"), (27, 127, "at 2130722432 Hz")],
)
def test_header_that_cannot_be_resampled_is_an_audio_error(offset, byte, expected, tmp_path):
    content = bytearray(write_audio(tmp_path / "a.wav", LOW).read_bytes())
    content[offset] = byte
    with pytest.raises(AudioError, match=expected):
        read_audio(concatenate_files(tmp_path / "b.wav", bytes(content)))
