"""Selection among a recording's audio tracks, from Python and from the command line."""

import os
import threading

import numpy as np
import pytest

import st
from tests.support.commands import call_st
from tests.support.media import make_tone, write_tracks
from tests.support.recordings import RATE, normalize_words, write_audio

OPTIONS = ("--model", "base", "--device", "cpu", "--threads", "1", "--target", "original")


@pytest.fixture(scope="module")
def audio(english, german):
    return {
        "en": english[: 3 * RATE],
        "de": german[: 3 * RATE],
        "silence": np.zeros(3 * RATE),
        "tone": make_tone(3),
    }


@pytest.fixture
def write_recording(audio, tmp_path):
    def write_recording(*tracks):
        """Each of `tracks` is a key of `audio`, with `:TAG` appended if the track has a language tag."""
        pairs = (track.partition(":")[::2] for track in tracks)
        return write_tracks(tmp_path / "a.mkv", [(audio[key], tag) for key, tag in pairs])

    return write_recording


@pytest.mark.parametrize(
    ("tracks", "source", "audio_track", "expected_index"),
    [
        (["de:ger", "en:eng"], "en", None, 1),
        (["de:ger", "en:eng"], None, None, 0),
        (["de", "en"], "en", None, 1),
        (["de:eng", "en:eng"], "en", None, 1),
        (["de:eng", "en:ger"], "en", None, 1),
        (["silence:eng", "de", "en"], "en", None, 2),
        (["silence", "tone", "en"], None, None, 2),
        (["en:eng", "de:ger"], None, 1, 1),
        (["de:ger", "en:eng"], None, "English", 1),
        (["en", "de"], None, "de", 1),
    ],
    ids=str,
)
def test_track_is_selected(tracks, source, audio_track, expected_index, base, write_recording):
    transcript = base.translate(write_recording(*tracks), "original", source, audio_track=audio_track)
    assert transcript.audio_track == expected_index
    expected_text = "guten morgen" if tracks[expected_index].startswith("de") else "good morning"
    assert normalize_words(transcript.text).startswith(expected_text)


@pytest.mark.parametrize(
    ("source", "audio_track", "message"),
    [
        ("fr", None, r"no audio track with speech in French: choose from 0 \(German\), 1 \(English\)"),
        (None, "fr", "no audio track in French"),
        (None, 2, "no audio track 2"),
        (None, -1, "cannot be '-1'"),
    ],
)
def test_missing_track_is_an_error(source, audio_track, message, base, write_recording):
    with pytest.raises(st.StError, match=message):
        base.translate(write_recording("de:ger", "en:eng"), "original", source, audio_track=audio_track)


def test_command_names_the_track_and_selects_it_in_a_pipe(write_recording, tmp_path):
    content, pipe = write_recording("de", "en").read_bytes(), tmp_path / "pipe"
    os.mkfifo(pipe)
    threading.Thread(target=pipe.write_bytes, args=[content], daemon=True).start()
    result = call_st("translate", pipe, "--source", "en", *OPTIONS)
    assert (result.returncode, normalize_words(result.stdout)[:12]) == (0, "good morning")
    assert result.stderr == (
        f"Used audio track 1 (untagged) of {pipe}, not 0 (untagged). --audio-track selects another.\n"
    )


def test_resuming_depends_on_the_audio_track(write_recording, tmp_path_factory):
    directory, output_directory = (
        write_recording("de:ger", "en:eng").parent,
        tmp_path_factory.mktemp("output"),
    )

    def run_command(audio_track):
        arguments = ("--audio-track", audio_track, "--output", output_directory, *OPTIONS)
        is_skipped = "done already" in call_st("translate", directory, *arguments).stderr
        return is_skipped, normalize_words((output_directory / "a.original.txt").read_text())[:12]

    assert list(map(run_command, ["0", "0", "en"])) == [
        (False, "guten morgen"),
        (True, "guten morgen"),
        (False, "good morning"),
    ]


def test_recording_without_speech_is_reported(audio, tmp_path):
    path = write_audio(tmp_path / "a.wav", audio["silence"])
    result = call_st("translate", path, *OPTIONS)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", f"No speech was found in {path}.\n")
