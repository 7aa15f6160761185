"""Plays a server's speech on the loudspeaker, or writes it to a file."""

import asyncio
import os
import wave
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from pathlib import Path

from st.audio.devices import load_sounddevice
from st.errors import AudioError
from st.events import Event, Spoken
from st.utils.atomic_write import SPEAK_SETTING, convert_write_errors
from st.utils.output_files import check_speech_output, open_incremental_output

_PROBE_SAMPLE_RATE = 22_050

# Takes a sample rate, and opens a function that writes mono 16-bit PCM.
AudioOutput = Callable[[int], AbstractContextManager[Callable[[bytes], object]]]


def create_audio_output(path: str) -> AudioOutput:
    """Return an output to the WAV file `path`, or to the loudspeaker if it is empty. Raises `AudioError`."""
    if path and not path.lower().endswith(".wav"):
        raise AudioError(
            t"Speech is written as WAV: give {SPEAK_SETTING} a .wav file or nothing, not {path!r}."
        )
    if not path:
        with _open_loudspeaker(_PROBE_SAMPLE_RATE):  # so that a missing device is reported at start-up
            return _open_loudspeaker
    if not os.access(Path(path).parent, os.W_OK):
        raise AudioError(t"Cannot write {path}: give {SPEAK_SETTING} a file in an existing directory.")
    check_speech_output(Path(path))
    return partial(_open_wav_file, path)


async def play_events(
    events: AsyncIterator[Event | Spoken], output: AudioOutput | None
) -> AsyncIterator[Event]:
    """Write the speech among `events` to `output`, and yield the others. Ends after the last phrase."""
    executor, write_audio = ThreadPoolExecutor(1), None
    last_write: Future[object] | None = None
    with ExitStack() as resources:
        try:
            async for event in events:
                if not isinstance(event, Spoken):
                    yield event
                elif output:
                    write_audio = write_audio or resources.enter_context(output(event.sample_rate))
                    if last_write and last_write.done():
                        last_write.result()  # raises its error
                    last_write = executor.submit(write_audio, event.audio)
            if last_write:
                await asyncio.wrap_future(last_write)
        finally:
            executor.shutdown(cancel_futures=True)


@contextmanager
def _open_wav_file(path: str, sample_rate: int) -> Iterator[Callable[[bytes], object]]:
    with (
        convert_write_errors(path, SPEAK_SETTING),
        open_incremental_output(Path(path)) as file,
        wave.open(file, "wb") as wav_writer,
    ):
        wav_writer.setparams((1, 2, sample_rate, 0, "NONE", ""))
        yield wav_writer.writeframes


@contextmanager
def _open_loudspeaker(sample_rate: int) -> Iterator[Callable[[bytes], object]]:
    sounddevice = load_sounddevice()
    try:
        with sounddevice.RawOutputStream(samplerate=sample_rate, channels=1, dtype="int16") as stream:
            yield stream.write
    except sounddevice.PortAudioError as error:
        raise AudioError(
            t"Cannot play sound ({error}): check the loudspeaker, or give {SPEAK_SETTING} a .wav file."
        ) from error
