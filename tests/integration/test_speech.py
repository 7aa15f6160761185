"""Speech output, with a real Piper voice."""

import asyncio
import io
import json
import sys
import types
from contextlib import nullcontext

import numpy as np
import pytest

import st
from st.audio.samples import encode_pcm
from st.tts.dubbing import write_dub
from st.tts.narrator import Narrator
from st.tts.voices import _fetch_voice
from streaming import client
from streaming.playback import create_audio_output, play_events
from streaming.serve import serve_on_loopback
from tests.support.commands import assert_cli_error, call_st
from tests.support.recordings import (
    ENGLISH,
    RATE,
    compute_wer,
    join_committed_text,
    split_chunks,
    write_audio,
)

SENTENCE = "The committee will meet again on Tuesday, when the new figures are ready."


@pytest.fixture(scope="module")
def voice():
    return st.Voices().get("English")


def test_narrator_speeds_up_to_bound_its_queue_delay(voice):
    narrator, natural_s = Narrator(voice), voice.say(SENTENCE).duration_s
    interval_s = 0.9 * natural_s
    durations_s = [narrator.say(SENTENCE, index * interval_s).duration_s for index in range(16)]
    assert durations_s[0] > interval_s
    assert narrator.get_queue_delay_s(16 * interval_s) < 6
    assert narrator.say(SENTENCE, 999).duration_s > interval_s


def test_text_without_words_gives_no_audio(voice):
    assert voice.say("… [[ ]]").audio == b""


def test_dub_keeps_the_timing_of_the_recording(voice, base):
    words = [
        st.Word(" Hello there.", 2, 3, 1),
        st.Word(f" {SENTENCE}", 6, 9, 1),
        st.Word(" Thank you.", 10, 11, 1),
    ]
    file = io.BytesIO()
    write_dub(st.Transcript("en", (st.Segment.from_words("en", 0, "de", words),)), voice, file, duration_s=14)
    file.seek(0)
    samples = np.concatenate(list(st.Recording("dub.wav", file).blocks(60)))
    audible_s = np.flatnonzero(np.abs(samples) > 0.02) / RATE
    assert len(samples) / RATE == pytest.approx(14, abs=0.01)
    assert [audible_s[audible_s > after_s][0] for after_s in (0, 4)] == pytest.approx([2, 6], abs=0.1)
    assert 10.2 < audible_s[-1] < 11.3


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        (["--target", "ja", "--speak", "a.wav"], "There is no voice for Japanese"),
        (["--target", "original", "--speak", "a.wav"], "name it as the target"),
        (["--target", "en", "--speak", "a.mp3"], "written as WAV"),
        (["--target", "en,de", "--speak", "a.wav"], "give --speak a directory"),
        (["--target", "en", "--speak", "a", "--output", "a"], "the same file"),
    ],
)
def test_invalid_speak_options_are_rejected_before_a_model_loads(options, advice, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert_cli_error(call_st("translate", ENGLISH, "--model", "missing/model", *options), advice)


def test_live_speech_output_cannot_overwrite_its_input(english, tmp_path):
    content = (talk := write_audio(tmp_path / "talk.wav", english)).read_bytes()
    result = call_st("live", "--target", "en", "--model", "missing/model", "--file", talk, "--speak", talk)
    assert_cli_error(result, f"would overwrite the input {talk}: give --speak another path")
    assert talk.read_bytes() == content


def test_voice_in_a_directory_serves_the_language_of_its_config(voice, tmp_path):
    model = _fetch_voice("en_US-ljspeech-medium", fetch=True)
    (tmp_path / "own.onnx").symlink_to(model)
    with pytest.raises(st.StError, match=r"needs own\.onnx\.json"):
        st.Voices([tmp_path])
    config = json.loads(model.with_suffix(".onnx.json").read_bytes()) | {"language": {"code": "ja_JP"}}
    (tmp_path / "own.onnx.json").write_text(json.dumps(config))
    assert st.Voices([tmp_path]).get("ja").say("Hello").duration_s > 0.2


def test_missing_piper_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "piper_tts", None)
    with pytest.raises(st.StError, match=r"speech extra: run `pip install 'piper-tts[<>=,\d.]+'`"):
        st.Voices().get("en")


def test_stream_returns_speech_that_matches_its_captions(base, german, tmp_path):
    async def generate_audio():
        for chunk in split_chunks(german):
            yield encode_pcm(chunk)

    async def stream_and_record(speak):
        async with serve_on_loopback(base) as url:
            events = client.stream(generate_audio(), ["de", "en"], "de", url=url, speak=speak)
            return [
                event
                async for event in play_events(events, create_audio_output(str(tmp_path / "output.wav")))
            ]

    captions = join_committed_text(asyncio.run(stream_and_record("en")), "en")
    assert compute_wer(captions, base.translate(tmp_path / "output.wav", "en", "en").text) <= 10
    with pytest.raises(st.StError, match="one of the targets"):
        asyncio.run(stream_and_record("fr"))


def test_audio_device_receives_every_phrase_in_order(monkeypatch):
    def open_output_stream(samplerate, channels, dtype):
        return nullcontext(types.SimpleNamespace(write=lambda pcm: played.append((samplerate, pcm))))

    async def generate_events():
        for pcm in (b"12", b"34"):
            yield st.Spoken("en", "", 22_050, pcm)

    async def play_all():
        return [event async for event in play_events(generate_events(), create_audio_output(""))]

    played = []
    monkeypatch.setitem(sys.modules, "sounddevice", types.SimpleNamespace(RawOutputStream=open_output_stream))
    assert asyncio.run(play_all()) == []
    assert played == [(22_050, b"12"), (22_050, b"34")]
