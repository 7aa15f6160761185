"""The audio that a live client takes from a file or a microphone."""

import asyncio
import sys
import types

import numpy as np
import pytest

from st.errors import AudioError
from streaming.sources import microphone, play_file
from tests.support.media import write_tracks
from tests.support.recordings import RATE


def test_track_tagged_with_the_source_language_is_played(english, german, tmp_path):
    path = write_tracks(tmp_path / "a.mkv", [(german[: 3 * RATE], "ger"), (english[RATE : 3 * RATE], "eng")])

    async def read_first_frame():
        return await anext(play_file(path, "en"))

    samples = np.frombuffer(asyncio.run(read_first_frame()), "<i2") / 32768
    np.testing.assert_allclose(samples, english[RATE : RATE + len(samples)], atol=1e-3)


def test_microphone_is_resampled_and_its_loss_is_reported(monkeypatch):
    class FakeInputStream:
        def __init__(self, callback, finished_callback, samplerate, **_):
            assert callback(bytes(2 * samplerate), samplerate, None, None) is None  # as PortAudio demands
            assert finished_callback() is None

        def __enter__(self): ...
        def __exit__(self, *_): ...

    def query_devices(device, kind):
        return {3: {"default_samplerate": 44_100.0}}[device]

    fake_sounddevice = types.SimpleNamespace(
        RawInputStream=FakeInputStream, query_devices=query_devices, PortAudioError=OSError
    )
    monkeypatch.setitem(sys.modules, "sounddevice", fake_sounddevice)

    async def record_frames():
        frames = microphone("3")
        assert len(await anext(frames)) == pytest.approx(2 * RATE, abs=100)
        with pytest.raises(AudioError, match="microphone stopped"):
            await anext(frames)

    asyncio.run(record_frames())
