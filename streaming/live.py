"""Captions a microphone or a file in the terminal, for `st live` and `st demo`."""

import asyncio
import logging
import signal
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from st.batch.config_files import list_system_inputs
from st.errors import ConfigError, Setting
from st.languages import parse_source_language, parse_target_languages
from st.pipeline.config import SYSTEM_KINDS, read_config
from st.pipeline.system import System
from st.tts.voices import Voices
from st.utils.atomic_write import SPEAK_SETTING
from st.utils.output_files import ProtectedInputs
from streaming import client
from streaming.captions import show_captions
from streaming.config import LiveConfig
from streaming.playback import create_audio_output, play_events
from streaming.protocol import StartMessage
from streaming.serve import serve_on_loopback
from streaming.server.auth import read_stored_token, resolve_token
from streaming.sources import microphone, play_file

log = logging.getLogger(__name__)


def run_live(config: LiveConfig) -> None:
    """Caption the audio of `config` on the server at its `url`, or else on this machine's server.

    A private server starts if there is neither, or if `config` has settings that only a server can apply.
    """
    captioner, server_settings = _Captioner(config), _list_server_settings(config)
    if config.url and server_settings:
        raise ConfigError(
            t"The server chooses its own {server_settings[0]}: give that option to `st serve`, "
            t"or remove {Setting('url')}."
        )
    if not (config.force_private_server or server_settings):
        try:
            return asyncio.run(_caption_on_running_server(captioner, config))
        except client.ServerUnreachable:
            if config.url:
                raise
    system = System(read_config(config.system or "auto", **config.system_settings)).load_speech_models()
    return asyncio.run(_caption_on_private_server(captioner, system, Voices(config.voices)))


class _Captioner:
    """Opens the audio input and output at once, so that their errors appear before any model loads."""

    def __init__(self, config: LiveConfig) -> None:
        self._targets, self._source = (
            parse_target_languages(config.targets),
            parse_source_language(config.source),
        )
        self._audio = play_file(config.file, self._source) if config.file else microphone(config.microphone)
        if config.speak:
            inputs = [
                config.file,
                *list_system_inputs([config.system], config.system_settings, config.voices),
            ]
            ProtectedInputs(filter(None, inputs)).check_output(Path(config.speak), SPEAK_SETTING)
        self._output = None if config.speak is None else create_audio_output(config.speak)

    async def stream_captions(self, url: str, **options: Any) -> None:
        """Stream the audio to `url` and show its captions. `options` are those of `client.stream`."""
        audio, speak = _read_until_interrupted(self._audio), self._targets[0] if self._output else None
        events = client.stream(audio, self._targets, self._source, url=url, speak=speak, **options)
        await show_captions(play_events(events, self._output), self._targets)


def _list_server_settings(config: LiveConfig) -> list[str]:
    """Return the names of the given settings that a client cannot send to a running server."""
    names = [name for name in config.system_settings if name not in StartMessage.model_fields]
    if (config.system or "auto").lower() not in SYSTEM_KINDS:
        names.append("system")
    if config.voices:
        names.append("voice")
    return names


async def _caption_on_running_server(captioner: _Captioner, config: LiveConfig) -> None:
    stored_token = None if config.url else read_stored_token()  # it must not go to another machine
    await captioner.stream_captions(
        config.url or client.DEFAULT_URL,
        token=resolve_token(config.token) or stored_token,
        system=config.system,
        **config.system_settings,
    )


async def _caption_on_private_server(captioner: _Captioner, system: System, voices: Voices) -> None:
    async with serve_on_loopback(system, voices) as url:
        log.info("Started a server at %s", url)
        await captioner.stream_captions(url)


async def _read_until_interrupted(audio: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """Yield `audio` until the first Ctrl-C, so that the last words still arrive. A second one aborts."""
    is_interrupted = False

    def handle_interrupt(*_: object) -> None:
        nonlocal is_interrupted
        is_interrupted = True
        signal.signal(signal.SIGINT, previous_handler)

    previous_handler = signal.signal(signal.SIGINT, handle_interrupt)
    log.info("Listening. Press Ctrl-C to stop.")
    async for frame in audio:
        yield frame
        if is_interrupted:
            return
