"""Splits bulk work on the event loop into short slices, so that other clients do not wait for it."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from time import perf_counter

_SLICE_S = 0.003
_PAUSE_S = 0.001  # a real sleep, unlike sleep(0), lets the engine's threads take the GIL
_UNSLICED_ITEM_COUNT = 4  # so that a few live captions never queue behind bulk work


class TimeSlicer:
    """Shared by a server's tasks. One resumes at a time, so latency does not grow with their number."""

    def __init__(self) -> None:
        self._resume_lock = asyncio.Lock()

    async def iterate[T](self, items: Iterable[T]) -> AsyncIterator[T]:
        """Yield `items`, and pause whenever the consumer has used up a slice.

        Other tasks run during a pause, so `items` must tolerate their changes.
        """
        deadline_s = perf_counter() + _SLICE_S
        for index, item in enumerate(items):
            if index >= _UNSLICED_ITEM_COUNT and perf_counter() > deadline_s:
                await self.pause()
                deadline_s = perf_counter() + _SLICE_S
            yield item

    async def pause(self) -> None:
        """Let other tasks and threads run, and resume after the tasks that paused earlier."""
        async with self._resume_lock:
            await asyncio.sleep(_PAUSE_S)
