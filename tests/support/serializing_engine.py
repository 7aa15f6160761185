"""An `EngineClient` that isolates the engine as a process boundary would."""

import asyncio
import pickle
import threading
from contextlib import contextmanager
from dataclasses import fields, is_dataclass

from st.errors import StError
from streaming.runtime.engine_client import EngineClient


class SerializingEngineClient(EngineClient):
    """Runs `core` on `engine_loop`, and serializes every message, reply and error.

    `transferred` lists each dataclass instance and error that has crossed, including nested ones.
    """

    def __init__(self, core, engine_loop):
        self.transferred, self.command_futures = [], []
        self._core, self._engine_loop = core, engine_loop

    async def call(self, request):
        future = asyncio.run_coroutine_threadsafe(
            self._handle_request(self._serialize(request)), self._engine_loop
        )
        reply = pickle.loads(await asyncio.wrap_future(future))
        if isinstance(reply, StError):
            raise reply
        return reply

    def send(self, command):
        handler = self._handle_command(self._serialize(command))
        self.command_futures.append(asyncio.run_coroutine_threadsafe(handler, self._engine_loop))

    async def _handle_request(self, payload):
        try:
            return self._serialize(await self._core.handle_request(pickle.loads(payload)))
        except StError as error:
            return self._serialize(error)

    async def _handle_command(self, payload):
        self._core.handle_command(pickle.loads(payload))

    def _serialize(self, value):
        self._check_plain_data(value)
        return pickle.dumps(value)

    def _check_plain_data(self, value):
        """Fail on what pickle would accept but a message may not contain, such as a function or an array."""
        if isinstance(value, StError):
            self.transferred.append(value)
            members = value.parts
        elif is_dataclass(value):
            assert value.__dataclass_params__.frozen, f"{type(value)} is mutable."
            self.transferred.append(value)
            members = [getattr(value, field.name) for field in fields(value)]
        elif type(value) in (tuple, frozenset, dict):
            members = value.items() if isinstance(value, dict) else value
        else:
            assert isinstance(value, str | bytes | int | float | None), f"{type(value)} is not plain data."
            members = ()
        for member in members:
            self._check_plain_data(member)


@contextmanager
def run_serializing_client(core):
    """Yield a `SerializingEngineClient` whose engine has an event loop on another thread."""
    engine_loop = asyncio.new_event_loop()
    thread = threading.Thread(target=engine_loop.run_forever)
    thread.start()
    try:
        yield (client := SerializingEngineClient(core, engine_loop))
        for future in client.command_futures:
            future.result(timeout=60)
    finally:
        engine_loop.call_soon_threadsafe(engine_loop.stop)
        thread.join()
        engine_loop.close()
