"""Lets a server run as one of several replicas behind deploy/nginx.conf.

nginx offers a request to each replica in turn, the least busy first, until one does not answer 503. If all
do, it makes a second round, in which they answer as a single server would.
"""

from starlette.datastructures import Headers
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send

from st.errors import ConfigError, Setting, StError
from streaming import protocol
from streaming.errors import BusyError
from streaming.rooms.registry import RoomNotFoundError, RoomRegistry
from streaming.rooms.store import WrongReplicaError
from streaming.runtime.messages import CheckAdmission
from streaming.server.auth import get_bearer_token
from streaming.server.context import ServerContext
from streaming.server.error_responses import build_error_response

# Its value is `first`, and in the second round `last`, or `short` if a replica did not answer in the first.
_ROUND_HEADER = "st-round"


class ReplicaMiddleware:
    """Declines with 503 the proxied requests that another replica should serve."""

    def __init__(self, app: ASGIApp, context: ServerContext, rooms: RoomRegistry) -> None:
        self._app, self._context, self._rooms = app, context, rooms

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] != "lifespan" and (proxy_round := Headers(scope=scope).get(_ROUND_HEADER)):
            try:
                await self._check_request(HTTPConnection(scope), proxy_round)
            except BusyError as error:
                app = build_error_response(WrongReplicaError(t"{error}"))
            except StError as error:
                app = build_error_response(error)
        await app(scope, receive, send)

    async def _check_request(self, request: HTTPConnection, proxy_round: str) -> None:
        """Raise an `StError` unless this replica should serve `request`."""
        access, path = self._context.access, request.scope["path"]
        if not (access.token or access.origins):
            raise StError(
                t"This replica has no token, so anyone could use it: start it with {Setting('url')}.",
                "forbidden_host",
            )
        if f"{path}/".startswith("/v1/room/"):
            await self._claim_room(_get_room_name(request), proxy_round)
        elif proxy_round == "first" and path in (protocol.PATH, "/v1/rooms"):
            await self._context.engine.call(CheckAdmission())
            if path == "/v1/rooms":
                self._rooms.check_capacity()

    async def _claim_room(self, name: str | None, proxy_round: str) -> None:
        """Load the room `name` on this replica, or raise the reason why another should."""
        if proxy_round == "last":
            return
        if proxy_round == "first" and not self._rooms.find_loaded(name):
            await self._context.engine.call(CheckAdmission())
        if self._rooms.find_loaded(name):
            return
        try:
            self._rooms.acquire(name)
        except RoomNotFoundError:
            raise WrongReplicaError(
                "The meeting may be on a server that is down: try again shortly."
            ) from None


def _get_room_name(request: HTTPConnection) -> str | None:
    """Return the room's key or id. A websocket's key is in its start message, too late to decline it."""
    if request.scope["type"] == "http":
        return get_bearer_token(request)
    if "room" not in request.query_params:
        raise ConfigError("This server has replicas: add ?room= and the room's id to the socket's address.")
    return request.query_params["room"]
