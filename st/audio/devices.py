"""Microphones and loudspeakers, through PortAudio."""

from typing import Any

from st.errors import AudioError, Setting


def list_microphones() -> dict[int, str]:
    """Return the name of each input device by its index."""
    devices = load_sounddevice().query_devices()
    return {device["index"]: device["name"] for device in devices if device["max_input_channels"]}


def load_sounddevice() -> Any:
    """Import `sounddevice`. Raise `AudioError` if the PortAudio library is not installed."""
    try:
        import sounddevice
    except OSError as error:
        raise AudioError(
            t"Microphones and loudspeakers need the PortAudio library: install it "
            t"(`apt install libportaudio2` on Debian and Ubuntu), "
            t"or use {Setting('file')} and {Setting('speak', 'OUT.wav')}."
        ) from error
    return sounddevice
