"""Extends uvicorn with a graceful shutdown and with limits on what one websocket client can consume."""

import asyncio
import socket
import time
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import uvicorn
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

from streaming.server.context import SHUTDOWN_TIMEOUT_S, ServerContext
from streaming.server.request_timeout import REQUEST_TIMEOUT_S, HttpProtocol

MAX_PINGS_PER_S = 100
MAX_LONG_STARTS = 16  # unfinished first messages of over `_LONG_START_BYTES`, across all connections
_LONG_START_BYTES = 65_536
_READ_BUFFER_BYTES = 16_384  # asyncio's 256 KiB may hold 40,000 frames, whose parsing blocks the event loop
_CLOSE_TIMEOUT_S = 1  # for clients to answer a close frame


class RateLimitedWebSocket(WebSocketsSansIOProtocol, asyncio.BufferedProtocol):
    """Reads in small blocks, and disconnects clients that flood it with pings or long first messages."""

    _ping_second = _ping_count = _received_bytes = 0
    _has_first_message = False

    @cached_property
    def _buffer(self) -> memoryview:
        return memoryview(bytearray(_READ_BUFFER_BYTES))

    @property
    def _has_long_start(self) -> bool:
        return not self._has_first_message and self._received_bytes > _LONG_START_BYTES

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        """Parse the received bytes, and enforce `MAX_LONG_STARTS`.

        A client is unauthenticated until its first message is complete, so that memory needs a limit.
        """
        had_long_start = self._has_long_start
        self._received_bytes += nbytes
        self.data_received(self._buffer[:nbytes].tobytes())
        if self._has_long_start and not had_long_start:
            websockets = (other for other in self.connections if isinstance(other, RateLimitedWebSocket))
            if sum(websocket._has_long_start for websocket in websockets) > MAX_LONG_STARTS:
                self.transport.abort()

    def send_receive_event_to_app(self) -> None:
        self._has_first_message = True
        super().send_receive_event_to_app()

    def handle_ping(self) -> None:
        """Answer up to `MAX_PINGS_PER_S`. Pongs have no backpressure, so unread ones would accumulate."""
        second = int(time.monotonic())
        self._ping_second, self._ping_count = (
            second,
            self._ping_count + 1 if second == self._ping_second else 1,
        )
        if self._ping_count > MAX_PINGS_PER_S:
            self.transport.abort()
        else:
            super().handle_ping()


class GracefulServer(uvicorn.Server):
    """Announces its shutdown through `context`, and lets the work in progress finish."""

    def __init__(self, app: Any, context: ServerContext, **settings: Any) -> None:
        super().__init__(
            uvicorn.Config(
                app, ws=RateLimitedWebSocket, timeout_graceful_shutdown=_CLOSE_TIMEOUT_S, **settings
            )
        )
        self._context = context

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        """Create the asyncio servers here, because uvicorn has no setting for the TLS handshake's timeout."""
        await super().startup(sockets=[])
        config = self.config
        for listener in sockets or []:
            server = await asyncio.get_running_loop().create_server(
                partial(HttpProtocol, config, self.server_state, self.lifespan.state),
                sock=listener,
                backlog=config.backlog,
                ssl=config.ssl,
                ssl_handshake_timeout=REQUEST_TIMEOUT_S if config.ssl else None,
            )
            self.servers.append(server)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Stop listening and wait for the handlers. uvicorn alone would close the websockets at once.

        That would lose their open segments.
        """
        for listener in self.servers:
            listener.close()
        self._context.stopping.set()
        await self._wait_while(lambda: self.server_state.tasks, SHUTDOWN_TIMEOUT_S)
        self._context.shutdown_expired.set()
        await self._wait_while(self._has_clients, _CLOSE_TIMEOUT_S)
        await super().shutdown(sockets)

    def _has_clients(self) -> bool:
        state = self.server_state
        return bool(state.tasks) or any(
            isinstance(connection, RateLimitedWebSocket) for connection in state.connections
        )

    async def _wait_while(self, is_busy: Callable[[], object], timeout_s: float) -> None:
        """Poll `is_busy` until it is false, `timeout_s` has passed, or a second signal forces the exit."""
        deadline_s = time.monotonic() + timeout_s
        while is_busy() and not self.force_exit and time.monotonic() < deadline_s:
            await asyncio.sleep(0.02)
