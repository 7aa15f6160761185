"""Server start-up: loads the models, connects the engine to the application, and starts listening."""

import asyncio
import gc
import logging
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from urllib.parse import quote

from st.errors import VoiceError
from st.languages import parse_offered_language
from st.pipeline.config import read_config
from st.pipeline.system import System
from st.tts.voices import Voices
from streaming import protocol
from streaming.app import create_server
from streaming.config import ServerConfig
from streaming.rooms.store import RoomStore
from streaming.runtime.admission import AdmissionController
from streaming.runtime.capacity import measure_capacity
from streaming.runtime.engine_core import EngineCore
from streaming.runtime.in_process import InProcessEngineClient
from streaming.server import tls
from streaming.server.auth import (
    AccessPolicy,
    get_or_create_token,
    get_state_path,
    is_loopback,
    parse_hostname,
    resolve_token,
)
from streaming.server.context import ServerContext
from streaming.server.listener import bind_socket, get_local_url, get_network_url, start_listening

log = logging.getLogger(__name__)


def run_server(config: ServerConfig) -> None:
    """Serve until SIGTERM or SIGINT. The port, the TLS files and the store are checked before models load."""
    languages = list(dict.fromkeys(map(parse_offered_language, config.languages)))
    voices = Voices(config.voices)
    listener = bind_socket(config.host, config.port)
    scheme = "https" if config.tls or config.tls_cert else "http"
    is_public = bool(config.url) or not is_loopback(listener.getsockname()[0])
    url = (config.url or get_network_url(listener, scheme)).rstrip("/")
    configured_token = resolve_token(config.token)
    token = configured_token or (get_or_create_token() if is_public else None)
    origins = [*config.allowed_origins, *([url] if config.url else [])]
    access = AccessPolicy(token, origins, names=[config.host, url])
    certificate_path, key_path = _prepare_certificate(config, url)
    store = RoomStore(config.data_directory) if config.data_directory else None

    system = System(read_config(config.system or "auto", **config.system_settings)).load_speech_models()
    system.recognizer.preload()
    _download_models(system, voices, languages)
    engine = InProcessEngineClient(
        EngineCore(system, _create_admission_controller(system, config.max_streams), voices)
    )
    context = ServerContext(engine, access, languages, url if is_public else None)
    server = create_server(context, store, certificate_path, key_path)
    _raise_open_file_limit()
    gc.freeze()  # a garbage collection that visited all the libraries' objects would delay every caption
    start_listening(listener)
    log.info("Ready at %s%s", get_local_url(listener, scheme.replace("http", "ws")), protocol.PATH)
    _print_page_url(get_local_url(listener, scheme), token, is_token_stored=not configured_token)
    server.run([listener])


@asynccontextmanager
async def serve_on_loopback(system: System, voices: Voices | None = None) -> AsyncIterator[str]:
    """Run a server with no stream limit on a free loopback port, and yield the URL of its /v1/stream."""
    server = create_server(ServerContext(InProcessEngineClient(EngineCore(system, voices=voices))))
    start_listening(listener := bind_socket("127.0.0.1", 0))
    # Off the main thread, uvicorn installs no signal handlers.
    server_task = asyncio.create_task(asyncio.to_thread(server.run, [listener]))
    try:
        yield get_local_url(listener, "ws") + protocol.PATH
    finally:
        server.should_exit = True
        await server_task


def _prepare_certificate(config: ServerConfig, url: str) -> tuple[Path | None, Path | None]:
    """Return the paths of the certificate and the key, after validating them or creating self-signed ones."""
    if config.tls_cert:
        tls.check_certificate(config.tls_cert, config.tls_key)
    elif config.tls:
        hosts = ["localhost", "127.0.0.1", socket.gethostname(), parse_hostname(url)]
        return tls.get_or_create_certificate(hosts)
    return config.tls_cert, config.tls_key


def _download_models(system: System, voices: Voices, languages: list[str]) -> None:
    """Download the translators and voices of `languages`, and log those that are unavailable."""
    for pair, pair_error in system.find_unreachable_pairs(languages, fetch=True).items():
        log.warning("%s will not be translated. %s", pair, pair_error)
    for lang in filter(voices.has_voice, languages):
        try:
            voices.get(lang)
        except VoiceError as error:  # captions need no voice
            log.warning("%s", error)


def _create_admission_controller(system: System, max_streams: int | None) -> AdmissionController:
    """Return a controller that limits the streams to `max_streams`, or else to the measured capacity."""
    if max_streams:
        return AdmissionController(max_streams=max_streams)
    capacity = measure_capacity(system)
    log.info("This machine can carry about %d transcripts, or fewer translations.", capacity)
    return AdmissionController(capacity)


def _raise_open_file_limit() -> None:
    """Raise the soft limit on file descriptors: the usual 256 or 1,024 is less than one room's viewers."""
    with suppress(ImportError, ValueError, OSError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        requested = min(hard, 65_536) if hard > 0 else 10_240
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, requested), hard))


def _print_page_url(url: str, token: str | None, is_token_stored: bool) -> None:
    """Print the link to the page. It includes `token` only on a terminal, as other output may be a log."""
    if token and sys.stdout.isatty():
        print(f"Open {url}/#token={quote(token, safe='')} to start a meeting.", flush=True)
    else:
        token_hint = f" Its token is in {get_state_path('token')}." if token and is_token_stored else ""
        print(f"Open {url}/ to start a meeting.{token_hint}", flush=True)
