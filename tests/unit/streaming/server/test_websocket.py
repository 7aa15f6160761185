"""The frame rate limit and the send timeout of a client's websocket."""

import asyncio
from types import SimpleNamespace

import pytest
from starlette.websockets import WebSocketDisconnect

from streaming.server.websocket import ClientSocket


@pytest.mark.parametrize(("frames_per_s", "expected_delay_s"), [(5000, 0), (10_000, 0.1)])
def test_frames_are_delayed_above_5000_per_second(frames_per_s, expected_delay_s, monkeypatch):
    clock = SimpleNamespace(now_s=0.0, monotonic=lambda: clock.now_s)

    async def advance_clock(seconds):
        clock.now_s += max(0, seconds)

    async def receive_frames():
        client = ClientSocket(SimpleNamespace(receive=lambda: asyncio.sleep(0, frame)), None)
        for _ in range(1100):
            clock.now_s += 1 / frames_per_s
            await client.receive_audio()

    frame = {"type": "websocket.receive", "bytes": b""}
    monkeypatch.setattr("streaming.server.websocket.time", clock)
    monkeypatch.setattr("streaming.server.websocket.sleep", advance_clock)
    asyncio.run(receive_frames())
    assert clock.now_s - 1100 / frames_per_s == pytest.approx(expected_delay_s, abs=1e-6)


def test_client_that_reads_nothing_is_disconnected_after_the_send_timeout(monkeypatch):
    def send_blocked(blocked_s):
        websocket = SimpleNamespace(send_text=lambda _: asyncio.sleep(blocked_s))
        asyncio.run(ClientSocket(websocket, None).send(""))

    monkeypatch.setattr("streaming.server.websocket.SEND_TIMEOUT_S", 0.3)
    send_blocked(0.2)
    with pytest.raises(WebSocketDisconnect):
        send_blocked(0.4)
