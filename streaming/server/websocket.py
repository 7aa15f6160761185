"""A client's websocket, with its timeouts, its frame rate limit and its error reporting."""

import asyncio
import logging
import time
from asyncio import sleep
from collections.abc import Awaitable, Callable
from contextlib import suppress

from pydantic import BaseModel
from starlette.websockets import WebSocket, WebSocketDisconnect

from st.errors import StError
from streaming import protocol
from streaming.errors import BusyError, InternalError, MessageError, StoppingError
from streaming.server.context import ServerContext

START_TIMEOUT_S = 30
SEND_TIMEOUT_S = 60  # a client that reads nothing for this long is disconnected
IDLE_TIMEOUT_S = 3600
MAX_FRAMES_PER_S = 5000  # every frame costs interpreter time, however small it is
_FRAMES_PER_BURST = 100
_CLOSE_CODES = {BusyError.code: 1013, StoppingError.code: 1012, InternalError.code: 1011}
_POLICY_VIOLATION = 1008  # the close code of every other error

log = logging.getLogger(__name__)


class ClientSocket:
    """All methods that send or receive raise `WebSocketDisconnect` once the client is gone."""

    def __init__(self, websocket: WebSocket, context: ServerContext) -> None:
        self.request, self._context = websocket, context
        self._frame_count, self._next_burst_time_s = 0, 0.0

    async def run_handler(self, handler: Callable[[ClientSocket], Awaitable[None]]) -> None:
        """Accept the connection, run `handler`, and close with the done message or with its error."""
        await self.request.accept()
        try:
            self._context.access.check_browser(self.request)
            async with self._context.abort_on_shutdown(graceful=True):
                await handler(self)
            await self.send(protocol.DONE)
            await self.request.close()
        except* WebSocketDisconnect:
            pass
        except* StError as errors:
            await self._close_with_error(errors.exceptions[0])  # type: ignore[arg-type]
        except* Exception:
            log.exception("A stream failed.")
            await self._close_with_error(InternalError())

    async def receive_start[M: BaseModel](self, message_type: type[M]) -> M:
        """Return the start message as a `message_type`, or raise `MessageError`."""
        try:
            async with asyncio.timeout(START_TIMEOUT_S), self._context.abort_on_shutdown():
                return protocol.parse_start(await self.receive(), message_type)
        except TimeoutError:
            raise MessageError(f"Send a start message within {START_TIMEOUT_S} s of connecting.") from None

    async def receive_audio(self) -> bytes | None:
        """Return the next audio frame, or None for the end message."""
        await self._limit_frame_rate()
        try:
            async with asyncio.timeout(IDLE_TIMEOUT_S):
                frame = await self.receive()
        except TimeoutError:
            raise StError(
                f"No audio came for {IDLE_TIMEOUT_S // 60} minutes: connect again.", "idle"
            ) from None
        if isinstance(frame, bytes):
            return frame
        protocol.check_end_message(frame)
        return None

    async def receive(self) -> str | bytes:
        message = await self.request.receive()
        if message["type"] == "websocket.disconnect":
            raise WebSocketDisconnect
        return message["bytes"] if message.get("text") is None else message["text"]

    async def send(self, text: str) -> None:
        try:
            async with asyncio.timeout(SEND_TIMEOUT_S):
                await self.request.send_text(text)
        except TimeoutError, RuntimeError:  # starlette raises the latter if the socket has closed
            raise WebSocketDisconnect from None

    async def _limit_frame_rate(self) -> None:
        """After each burst of frames, yield to other tasks for long enough to keep to `MAX_FRAMES_PER_S`."""
        self._frame_count += 1
        if self._frame_count % _FRAMES_PER_BURST == 0:
            await sleep(self._next_burst_time_s - time.monotonic())
            self._next_burst_time_s = time.monotonic() + _FRAMES_PER_BURST / MAX_FRAMES_PER_S

    async def _close_with_error(self, error: StError) -> None:
        self._context.metrics.record_refusal(error.code)
        with suppress(WebSocketDisconnect):
            await self.send(protocol.encode_error(error))
            await self.request.close(_CLOSE_CODES.get(error.code, _POLICY_VIOLATION))
