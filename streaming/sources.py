"""Live audio for a client: a microphone, or a file played in real time."""

import asyncio
import logging
import os
import time
from collections.abc import AsyncIterator
from typing import Any

from st.audio.devices import load_sounddevice
from st.audio.recording import Recording
from st.audio.samples import SAMPLE_RATE, SampleConverter, encode_pcm
from st.errors import AudioError, Setting

FRAME_S = 0.1

log = logging.getLogger(__name__)


def play_file(path: str | os.PathLike[str], source: str | None = None) -> AsyncIterator[bytes]:
    """Return 16 kHz PCM frames of the media file `path`, paced in real time.

    Of several audio tracks, play one with speech, preferably one tagged with the language `source`.
    """
    recording = Recording(path)  # a bad file fails here, before anything connects
    recording.track = recording.find_default_track([source] if source else [])
    if description := recording.describe_track():
        log.info(description)

    async def generate_frames() -> AsyncIterator[bytes]:
        deadline_s = time.monotonic()
        for block in recording.blocks(FRAME_S):
            deadline_s += len(block) / SAMPLE_RATE
            await asyncio.sleep(deadline_s - time.monotonic())
            yield encode_pcm(block)

    return generate_frames()


def microphone(device: str | None = None) -> AsyncIterator[bytes]:
    """Return 16 kHz PCM frames from a microphone. `device` is its index or part of its name.

    Raises `AudioError` if the device cannot be opened or stops.
    """
    sounddevice = load_sounddevice()
    device_selector = int(device) if device and device.isdigit() else device

    def build_open_error(error: Exception) -> AudioError:
        return AudioError(
            t"Cannot open the microphone ({' '.join(str(error).split())}): "
            t"choose one from `st microphones` with {Setting('microphone')}, or use {Setting('file')}."
        )

    try:
        sample_rate = round(sounddevice.query_devices(device_selector, "input")["default_samplerate"])
    except (ValueError, sounddevice.PortAudioError) as error:
        raise build_open_error(error) from error

    async def generate_frames() -> AsyncIterator[bytes]:
        loop, converter = asyncio.get_running_loop(), SampleConverter(sample_rate)
        blocks: asyncio.Queue[bytes | None] = asyncio.Queue()

        def enqueue_block(data: Any = None, *_: object) -> None:
            """Pass `data` from PortAudio's thread to the event loop. There is none once the stream stops."""
            loop.call_soon_threadsafe(blocks.put_nowait, None if data is None else bytes(data))

        try:
            with sounddevice.RawInputStream(
                samplerate=sample_rate,
                blocksize=round(sample_rate * FRAME_S),
                device=device_selector,
                channels=1,
                dtype="int16",
                callback=enqueue_block,
                finished_callback=enqueue_block,
            ):
                while (block := await blocks.get()) is not None:
                    yield encode_pcm(converter.convert(block))
        except sounddevice.PortAudioError as error:
            raise build_open_error(error) from error
        raise AudioError("The microphone stopped: plug it in again, and restart.")

    return generate_frames()
