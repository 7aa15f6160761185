"""Closes connections that do not send a complete HTTP request in time."""

import asyncio
from typing import Any

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol

REQUEST_TIMEOUT_S = 30
MIN_BODY_BYTES_PER_S = 1000  # this many bytes of a body extend its deadline by one second


class HttpProtocol(H11Protocol):
    """Enforces a deadline whenever the application has no request to handle.

    uvicorn's own keep-alive timer starts only after a response, and any byte cancels it. This deadline runs
    from the accept or the previous response, so it also covers the TLS handshake and a body that the
    application left unread. `forms.read_form` times the bodies that it reads.
    """

    _request_timer: asyncio.TimerHandle | None = None

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._request_deadline_s = self.loop.time() + REQUEST_TIMEOUT_S

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_request_timer()

    def connection_lost(self, exc: Exception | None) -> None:
        self._cancel_request_timer()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if self.conn.their_state is h11.SEND_BODY:  # a browser reads an early error only after its upload
            extended_s = self._request_deadline_s + len(data) / MIN_BODY_BYTES_PER_S
            self._request_deadline_s = min(extended_s, self.loop.time() + REQUEST_TIMEOUT_S)
        super().data_received(data)

    def handle_websocket_upgrade(self, event: h11.Request) -> None:
        self._cancel_request_timer()
        super().handle_websocket_upgrade(event)

    def on_response_complete(self) -> None:
        self._request_deadline_s = self.loop.time() + REQUEST_TIMEOUT_S
        self._start_request_timer()
        super().on_response_complete()

    def _start_request_timer(self) -> None:
        self._cancel_request_timer()
        self._request_timer = self.loop.call_at(self._request_deadline_s, self._check_request_deadline)

    def _cancel_request_timer(self) -> None:
        if self._request_timer:
            self._request_timer.cancel()

    def _check_request_deadline(self) -> None:
        if self.transport.is_closing() or (self.cycle and not self.cycle.response_complete):
            return
        if self.loop.time() < self._request_deadline_s:
            self._start_request_timer()
        else:
            self.transport.abort()  # close() would wait for the client to answer a TLS shutdown
