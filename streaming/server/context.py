"""The state that all of a server's requests share."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from st.errors import LanguageError
from st.languages import ORIGINAL, format_languages, get_base_language, get_language_name
from streaming.errors import StoppingError
from streaming.runtime.engine_client import EngineClient
from streaming.server.auth import AccessPolicy
from streaming.server.metrics import ServerMetrics
from streaming.server.time_slicing import TimeSlicer

SHUTDOWN_TIMEOUT_S = 20  # for the work in progress when a shutdown starts


@dataclass(frozen=True)
class ServerContext:
    engine: EngineClient
    access: AccessPolicy = field(default_factory=AccessPolicy)
    languages: Sequence[str] = ()  # that clients may request; empty allows all
    url: str | None = None  # at which other machines reach the server, if they can
    stopping: asyncio.Event = field(default_factory=asyncio.Event)  # set by SIGTERM or SIGINT
    shutdown_expired: asyncio.Event = field(default_factory=asyncio.Event)  # set when work must be aborted
    slicer: TimeSlicer = field(default_factory=TimeSlicer)
    metrics: ServerMetrics = field(default_factory=ServerMetrics)

    @asynccontextmanager
    async def abort_on_shutdown(self, graceful: bool = False) -> AsyncIterator[None]:
        """Abort the block with `StoppingError` when a shutdown starts, or if `graceful`, at its timeout."""

        async def expire_on_shutdown() -> None:
            await (self.shutdown_expired if graceful else self.stopping).wait()
            timeout.reschedule(0)

        timeout, watcher = asyncio.timeout(None), asyncio.create_task(expire_on_shutdown())
        try:
            async with timeout:
                yield
        except TimeoutError:
            if timeout.expired():
                raise StoppingError from None
            raise
        finally:
            watcher.cancel()

    def check_languages(self, codes: Iterable[str | None]) -> None:
        """Raise `LanguageError` if `languages` is not empty and lacks the base language of one of `codes`."""
        offered = {*map(get_base_language, self.languages), ORIGINAL}
        for code in filter(None, codes):
            if self.languages and get_base_language(code) not in offered:
                raise LanguageError(
                    f"This server does not offer {get_language_name(code)}: "
                    f"choose from {format_languages(self.languages)}."
                )
