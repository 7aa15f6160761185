"""The parts of each server's WebSocket protocol that the client needs."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from benchmarks.live.stream import Stream

Message = dict[str, Any]


@dataclass(frozen=True)
class ServerProtocol:
    health_path: str
    stream_path: str
    build_start_messages: Callable[[Stream], list[str]]
    record_message: Callable[[Stream, Message, float], None]  # also takes the arrival time in seconds
    end_message: str | bytes
    final_message_type: str


def _build_st_start_messages(stream: Stream) -> list[str]:
    return [json.dumps({"type": "start", "source": stream.source, "targets": [stream.target]})]


def _record_st_message(stream: Stream, message: Message, time_s: float) -> None:
    if message["type"] == "text":
        stream.commit(message["committed"], time_s)


def _record_whisperlivekit_message(stream: Stream, message: Message, time_s: float) -> None:
    if "lines" in message:
        stream.replace_text(" ".join(line["text"] for line in message["lines"] if line["text"]), time_s)


ST_PROTOCOL = ServerProtocol(
    "/healthz", "/v1/stream", _build_st_start_messages, _record_st_message, '{"type":"end"}', "done"
)
WLK_PROTOCOL = ServerProtocol(
    "/health", "/asr", lambda _: [], _record_whisperlivekit_message, b"", "ready_to_stop"
)
