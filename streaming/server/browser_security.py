"""Protects the server from foreign web pages, and its own pages from injected content."""

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from st.errors import StError
from streaming.server.auth import AccessPolicy
from streaming.server.error_responses import build_error_response

_SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'self'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class BrowserSecurityMiddleware:
    """Checks the host and origin of each HTTP request, and adds security headers to its response.

    A websocket is checked by `ClientSocket` once it is open, so that it can receive the error message.
    """

    def __init__(self, app: ASGIApp, access: AccessPolicy) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_SECURITY_HEADERS)
            await send(message)

        app = self._app
        if scope["type"] == "http" and scope["path"] != "/healthz":
            try:
                self._access.check_browser(Request(scope))
            except StError as error:
                app = build_error_response(error)
        await app(scope, receive, send_with_headers if scope["type"] == "http" else send)
