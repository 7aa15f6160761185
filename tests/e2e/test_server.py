"""`st serve` and its clients, over real sockets."""

import asyncio
import json
import os
import pty
import signal
import subprocess
import time
from contextlib import suppress
from urllib.parse import urlsplit
from urllib.request import urlopen

import numpy as np
import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from st.audio.samples import encode_pcm
from st.errors import StError
from streaming import client
from tests.support.commands import ST, assert_cli_error, run_st
from tests.support.recordings import (
    ENGLISH,
    ENGLISH_TEXT,
    RATE,
    compute_wer,
    filter_segments,
    join_committed_text,
    normalize_words,
    split_chunks,
)
from tests.support.streams import START, get_committed_text, stream_frames


@pytest.fixture(scope="module")
def url(cascade):
    command = [ST, "serve", "--port", "0", "--model", "base", "--mt", "google-t5/t5-small", "--device", "cpu"]
    command += ["--allow-origin", "https://Ours.example/"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert "can carry about" in server.stderr.readline()
            yield server.stderr.readline().split()[-1]
        finally:
            server.terminate()
        assert server.stderr.read() == ""  # no client caused a warning or a traceback


def test_server_listens_on_loopback_and_reports_its_health(url):
    assert urlsplit(url).hostname == "127.0.0.1"
    assert urlopen(f"http://{urlsplit(url).netloc}/healthz").status == 200


def test_stream_accepts_odd_frame_sizes_and_another_sample_rate(url, english):
    pcm = encode_pcm(np.repeat(english, 3))
    frames = [b"", *(pcm[offset : offset + 9999] for offset in range(0, len(pcm), 9999))]
    *messages, last = stream_frames(url, frames, targets=["en-GB", "German"], sample_rate=48_000, unknown=1)
    assert last == {"type": "done"}
    assert compute_wer(ENGLISH_TEXT, get_committed_text(messages)) < 5
    assert "Bibliothek" in get_committed_text(messages, "de")
    assert set(messages[0]) == {"type", "lang", "segment", "committed", "pending"}
    segment_messages = [
        message for message in messages if message["type"] == "segment" and message["lang"] == "en"
    ]
    assert " ".join(message["text"] for message in segment_messages) == get_committed_text(messages).strip()
    assert [message["segment"] for message in segment_messages] == list(range(len(segment_messages)))
    assert (segment_messages[0]["start_s"], segment_messages[-1]["end_s"]) == pytest.approx(
        (0.3, len(english) / RATE - 0.4), abs=0.5
    )


def test_long_frames_in_real_time_do_not_split_the_segment(url, english):
    def generate_frames():
        for chunk in split_chunks(english[: round(6.2 * RATE)], 2.5):
            yield encode_pcm(chunk)
            time.sleep(len(chunk) / RATE)

    segment_messages = [
        message for message in stream_frames(url, generate_frames()) if message["type"] == "segment"
    ]
    assert [normalize_words(message["text"]) for message in segment_messages] == [
        normalize_words(ENGLISH_TEXT.partition("The b")[0])
    ]


def test_stream_without_audio_ends_with_done(url):
    assert stream_frames(url, []) == [{"type": "done"}]


def test_last_words_arrive_when_the_audio_stalls(url, english):
    with connect(url) as socket:
        socket.send(json.dumps(START))
        socket.send(encode_pcm(english[: round(2.9 * RATE)]))
        while (message := json.loads(socket.recv(60)))["type"] != "segment":
            pass
        assert normalize_words(message["text"]) == "good morning and welcome to the meeting"


@pytest.mark.parametrize(
    ("frames", "code", "expected_message"),
    [
        (["hello"], "bad_message", "must be a JSON object"),
        (["[" * 4000], "bad_message", "must be a JSON object"),
        (["x" * 1_000_001], "bad_message", "send audio in binary frames"),
        ([b"\0\0"], "bad_message", "Send a start message first"),
        ([{"type": "start"}], "bad_message", "'targets' is missing"),
        ([START | {"targets": "en"}], "bad_message", "'targets' cannot be 'en'"),
        ([START | {"targets": ["en"] * 33}], "bad_message", "at most 32"),
        ([START | {"sample_rate": 1}], "bad_message", "'sample_rate' cannot be 1"),
        ([START | {"policy": "fast"}], "bad_message", "choose from confirmed"),
        ([START | {"system": "system.yaml"}], "bad_message", "'direct', 'cascade'"),
        ([START, START], "bad_message", "send only binary audio"),
        ([START | {"source": "Elvish"}], "unknown_language", "give its name or a code"),
        ([START | {"targets": ["ja"]}], "unsupported_pair", "cannot translate en→ja"),
    ],
)
def test_bad_message_gets_an_error_and_a_close(url, frames, code, expected_message):
    with connect(url) as socket:
        for frame in frames:
            socket.send(json.dumps(frame) if isinstance(frame, dict) else frame)
        while (message := json.loads(socket.recv(60)))["type"] == "ready":
            pass
        assert (message["type"], message["code"]) == ("error", code)
        assert expected_message in message["message"]
        with pytest.raises(ConnectionClosed):
            socket.recv(60)


@pytest.mark.parametrize(
    ("origin", "expected"),
    [
        ("http://localhost:5173", "ready"),
        ("https://ours.example", "ready"),
        ("https://theirs.example", "forbidden_origin"),
        ("http://localhost.theirs.example", "forbidden_origin"),
        ("null", "forbidden_origin"),
    ],
)
def test_only_local_and_allowed_origins_may_connect(url, origin, expected):
    with connect(url, origin=origin) as socket:
        with suppress(ConnectionClosed):
            socket.send(json.dumps(START))
        message = json.loads(socket.recv(60))
        assert message.get("code", message["type"]) == expected


def collect_events(events):
    async def gather_events():
        return [event async for event in events]

    return asyncio.run(gather_events())


async def iterate_async(items):
    for item in items:
        yield item


def test_python_client_yields_events_and_raises_server_errors(url, english):
    events = collect_events(
        client.stream(iterate_async([encode_pcm(english)]), "fr", url=urlsplit(url).netloc, latency="high")
    )
    assert "bibliothèque" in join_committed_text(events, "fr")
    assert filter_segments(events, "fr")[0].words[0].start_s < 1
    with pytest.raises(StError) as refusal:
        collect_events(client.stream(iterate_async([]), "ja", "en", url=url))
    assert refusal.value.code == "unsupported_pair"


def test_live_marks_pending_text_in_a_terminal_and_finishes_on_ctrl_c(url):
    screen, terminal = pty.openpty()
    command = [ST, "live", "--target", "en", "--source", "en", "--file", ENGLISH, "--url", url]
    with subprocess.Popen(command, stdout=terminal, env=os.environ | {"TERM": "xterm"}) as live:
        output = b""
        while b"welcome" not in output:
            output += os.read(screen, 4096)
        live.send_signal(signal.SIGINT)
        assert live.wait(60) == 0
    output += os.read(screen, 65536)
    assert b"\x1b[2;3m" in output  # dim italics
    assert b"books" not in output


def test_live_gives_a_pipe_only_committed_text(url):
    result = run_st(
        "live", "--target", "en", "--file", ENGLISH, "--url", url, http_proxy="http://127.0.0.1:1"
    )
    assert compute_wer(ENGLISH_TEXT, result.stdout) < 5


def test_demo_prints_german_and_english_captions(base):
    lines = run_st("demo", "--model", "base").stdout.lower().splitlines()
    assert lines[0].startswith("de  guten morgen")
    assert lines[1].startswith("en  good morning")


def test_commands_that_cannot_start_report_the_cause(url):
    live = ("live", "--target", "en", "--file", ENGLISH)
    assert_cli_error(run_st("serve", "--port", urlsplit(url).port), "give another --port")
    assert_cli_error(run_st("serve", "--max-streams", 0), "give 1 or more")
    assert_cli_error(run_st(*live, "--url", "ws://127.0.0.1:1"), "start `st serve`")
    assert_cli_error(run_st(*live, "--url", url, "--model", "tiny"), "give that option to `st serve`")


def test_missing_portaudio_error_names_its_package(tmp_path):
    (tmp_path / "sounddevice.py").write_text("raise OSError('PortAudio library not found')")
    for options in (["--target", "en"], ["--list-devices"]):
        assert_cli_error(run_st("live", *options, PYTHONPATH=str(tmp_path)), "apt install libportaudio2")
