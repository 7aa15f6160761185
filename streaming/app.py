"""Assembles the server: its routes, its middleware and its transport."""

from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import Mount, Route, WebSocketRoute
from starlette.staticfiles import StaticFiles
from starlette.websockets import WebSocket

from st.errors import StError
from streaming import protocol
from streaming.errors import InternalError
from streaming.rooms.registry import RoomRegistry
from streaming.rooms.replica import ReplicaMiddleware
from streaming.rooms.routes import RoomApi
from streaming.rooms.sockets import serve_speaker, serve_viewer
from streaming.rooms.store import RoomStore
from streaming.server.api.routes import AudioApi
from streaming.server.auth import LOCAL_ORIGIN, get_bearer_token
from streaming.server.browser_security import BrowserSecurityMiddleware
from streaming.server.context import ServerContext
from streaming.server.error_responses import build_error_response
from streaming.server.stream_endpoint import serve_stream
from streaming.server.transport import GracefulServer
from streaming.server.websocket import ClientSocket

PAGE_DIRECTORY = Path(__file__).with_name("page")


def create_app(context: ServerContext, store: RoomStore | None) -> Starlette:
    """Return the ASGI application. Without a `store`, rooms are in memory only."""

    async def get_health(_: Request) -> Response:
        return JSONResponse({"status": "ready"})

    async def get_metrics(request: Request) -> Response:
        context.access.check_token(get_bearer_token(request))
        return Response(await context.metrics.render_text(context.engine), media_type=CONTENT_TYPE_LATEST)

    async def get_page(_: Request, filename: str) -> Response:
        return FileResponse(PAGE_DIRECTORY / filename)

    async def serve_websocket(
        websocket: WebSocket, handler: Callable[[ClientSocket], Awaitable[None]]
    ) -> None:
        await ClientSocket(websocket, context).run_handler(handler)

    rooms = RoomRegistry(context, store)
    websocket_handlers = {
        protocol.PATH: partial(serve_stream, context),
        "/v1/room/speak": partial(serve_speaker, rooms),
        "/v1/room/read": partial(serve_viewer, rooms),
    }
    return Starlette(
        routes=[
            Route("/healthz", get_health),
            Route("/metrics", get_metrics),
            *(
                WebSocketRoute(path, partial(serve_websocket, handler=handler))
                for path, handler in websocket_handlers.items()
            ),
            *AudioApi(context).create_routes(),
            *RoomApi(context, rooms).create_routes(),
            Route("/", partial(get_page, filename="home.html")),
            Route("/room", partial(get_page, filename="room.html")),
            Mount("/page", StaticFiles(directory=PAGE_DIRECTORY)),
        ],
        lifespan=lambda _: rooms.lifespan(),
        middleware=[
            Middleware(BrowserSecurityMiddleware, context.access),
            Middleware(
                CORSMiddleware,
                list(context.access.origins),
                allow_origin_regex=LOCAL_ORIGIN.pattern,
                allow_methods=["*"],
                allow_headers=["*"],
            ),
            Middleware(ReplicaMiddleware, context, rooms),
        ],
        exception_handlers={
            **dict.fromkeys(
                (StError, HTTPException, ClientDisconnect), lambda _, error: build_error_response(error)
            ),
            Exception: lambda *_: build_error_response(InternalError()),
        },
    )


def create_server(
    context: ServerContext,
    store: RoomStore | None = None,
    certificate_path: Path | None = None,
    key_path: Path | None = None,
) -> GracefulServer:
    """Return a server for `create_app`, with TLS if there is a `certificate_path`. Pass `run` its sockets."""
    return GracefulServer(
        create_app(context, store),
        context,
        log_level="warning",
        access_log=False,  # a URL may contain the token
        ws_max_size=protocol.MAX_FRAME_BYTES,
        ws_per_message_deflate=False,  # audio does not compress
        ws_ping_timeout=None,  # under backpressure, a pong waits behind the client's audio
        ssl_certfile=certificate_path,
        ssl_keyfile=key_path,
    )
