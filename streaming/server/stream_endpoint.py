"""/v1/stream: connects one websocket to one session in the engine."""

import asyncio
from contextlib import ExitStack

from st.errors import ConfigError, Setting, VoiceError
from st.languages import (
    format_languages,
    parse_source_language,
    parse_target_language,
    parse_target_languages,
)
from st.text.glossary.entries import NO_GLOSSARY
from st.text.glossary.reader import parse_glossary
from streaming import protocol
from streaming.errors import StoppingError
from streaming.runtime.engine_client import EngineClient, NarrationHandle, RouterHandle, SessionHandle
from streaming.runtime.messages import (
    CheckAdmission,
    GetCapabilities,
    RouterOptions,
    SessionOptions,
    SessionUpdate,
)
from streaming.server.auth import get_bearer_token, is_operator
from streaming.server.context import ServerContext
from streaming.server.websocket import ClientSocket


async def serve_stream(context: ServerContext, socket: ClientSocket) -> None:
    """Serve one client from its start message to its last event. Raises `StoppingError` if cut short."""
    start = await socket.receive_start(protocol.StartMessage)
    context.access.check_token(start.token or get_bearer_token(socket.request))
    await context.engine.call(CheckAdmission())  # before any model is downloaded for this client
    source, targets = parse_source_language(start.source), parse_target_languages(start.targets)
    context.check_languages([source, *targets])

    with ExitStack() as resources:
        router = resources.enter_context(
            await _open_router(context.engine, start, is_operator(socket.request))
        )
        session = resources.enter_context(
            await router.open_session(SessionOptions(targets, source, start.sample_rate))
        )
        narration = None
        if start.speak:
            if parse_target_language(start.speak) not in targets:
                raise VoiceError(
                    t"{Setting('speak')} must be one of the targets: {format_languages(targets)}."
                )
            narration = resources.enter_context(await router.open_narration(start.speak))
        await socket.send(protocol.READY)
        async with asyncio.TaskGroup() as tasks:
            input_tasks = [
                tasks.create_task(_forward_audio(socket, session)),
                tasks.create_task(_truncate_on_shutdown(context, session)),
            ]
            if narration:
                tasks.create_task(_forward_speech(socket, narration))
            last_update = await _forward_events(socket, session, narration)
            for task in input_tasks:
                task.cancel()
    if last_update.finish_reason == "truncated":
        raise StoppingError(round(last_update.processed_audio_s, 3))


async def _open_router(engine: EngineClient, start: protocol.StartMessage, is_trusted: bool) -> RouterHandle:
    """Open a router for `start`. Only a trusted client may override a fixed system or cause a download."""
    system_kind = (await engine.call(GetCapabilities())).system_kind
    if not is_trusted and system_kind != "auto" and start.system not in (None, system_kind):
        raise ConfigError(t"This server offers only its {system_kind} system: leave {Setting('system')} out.")
    glossary = NO_GLOSSARY
    if start.glossary:
        glossary = await asyncio.to_thread(parse_glossary, start.glossary.encode(errors="replace"))
    options = RouterOptions(
        allow_download=is_trusted,
        glossary=glossary.rows,
        system=start.system,
        policy=start.policy,
        latency=start.latency,
        speak=start.speak,
    )
    return await RouterHandle(engine).open(options)


async def _forward_audio(socket: ClientSocket, session: SessionHandle) -> None:
    while (frame := await socket.receive_audio()) is not None:
        await session.push_audio(frame)
    session.end_audio()


async def _truncate_on_shutdown(context: ServerContext, session: SessionHandle) -> None:
    await context.stopping.wait()
    session.end_audio(truncate=True)


async def _forward_events(
    socket: ClientSocket, session: SessionHandle, narration: NarrationHandle | None
) -> SessionUpdate:
    """Send the events of `session` to `socket` and to `narration`, and return the last update."""
    async for update in session.receive_updates():
        for event in update.events:
            await socket.send(protocol.encode_event(event))
        if narration:
            narration.push_events(update.events, update.clock_s)
    if narration:
        narration.end_events()
    return update


async def _forward_speech(socket: ClientSocket, narration: NarrationHandle) -> None:
    async for speech in narration.receive_speech():
        await socket.send(protocol.encode_speech(speech))
