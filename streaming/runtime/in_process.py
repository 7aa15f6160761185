"""The `EngineClient` for an engine in the server's own process."""

from typing import override

from streaming.runtime.engine_client import EngineClient
from streaming.runtime.engine_core import EngineCore
from streaming.runtime.messages import Command, Request


class InProcessEngineClient(EngineClient):
    """Runs the handlers of `core` on the caller's event loop, with no queue, copy or serialization."""

    def __init__(self, core: EngineCore) -> None:
        self._core = core

    @override
    async def call[Reply](self, request: Request[Reply]) -> Reply:
        return await self._core.handle_request(request)

    @override
    def send(self, command: Command) -> None:
        self._core.handle_command(command)
