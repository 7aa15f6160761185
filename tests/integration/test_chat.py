"""A language model as the translator: a real one, and an endpoint that fails on demand."""

import json
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx2
import pytest

import st
from st.errors import TranslationError
from st.mt.chat.translator import ChatTranslator
from st.text.glossary.entries import NO_GLOSSARY
from st.text.glossary.reader import parse_glossary
from tests.support.commands import run_st
from tests.support.meetings import END, Meeting
from tests.support.recordings import (
    ENGLISH,
    ENGLISH_TEXT,
    RATE,
    compute_wer,
    filter_segments,
    join_committed_text,
    split_chunks,
)
from tests.support.servers import http, run_test_server, wait_until

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


class MockChatServer(ThreadingHTTPServer):
    url: str
    requests: list[dict]
    script: list[int | str | None]  # the next replies: a status or a text each
    status: int | None  # of every reply after the script
    may_reply: threading.Event


class MockChatHandler(BaseHTTPRequestHandler):
    """Replies with the statuses and texts in `script`, and then with the last message in upper case."""

    server: MockChatServer

    def do_GET(self):
        self.send_json(200, {"data": [{"id": "only"}]})

    def do_POST(self):
        server, request = self.server, json.loads(self.rfile.read(int(self.headers["content-length"])))
        server.requests.append(request | {"path": self.path, "key": self.headers["authorization"]})
        reply = (
            server.script.pop(0)
            if server.script
            else server.status or request["messages"][-1]["content"].upper()
        )
        server.may_reply.wait()
        if isinstance(reply, int):
            self.send_json(reply, {"error": request["messages"][-1]["content"]})
        else:
            self.send_json(200, {"choices": [{"message": {"content": reply}}]})

    def send_json(self, status, body):
        with suppress(OSError):
            self.send_response(status)
            self.send_header("Retry-After", "1" if status == 429 else "")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def chat_server():
    with MockChatServer(("127.0.0.1", 0), MockChatHandler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


@pytest.fixture
def endpoint(chat_server, monkeypatch):
    monkeypatch.setattr("st.mt.chat.endpoint._COOLDOWN_S", 0)
    chat_server.requests, chat_server.script, chat_server.status, chat_server.may_reply = (
        [],
        [],
        None,
        threading.Event(),
    )
    chat_server.may_reply.set()
    yield chat_server
    chat_server.may_reply.set()


@pytest.fixture(scope="module")
def system(chat_server):
    return st.load(model="base", mt=chat_server.url, device="cpu")


def translate_text(url, text="Hello.", glossary=NO_GLOSSARY, timeout_s=5):
    return ChatTranslator(url, "name", timeout_s).translate_in_context(text, "en", "de", glossary)


def test_sentences_are_sent_with_their_history_and_terms(system, endpoint, english):
    glossary = parse_glossary(b"en,de\nlibrary,LIBRARY\nunsaid,nie")
    events = list(system.stream(split_chunks(english), ["de", "en"], "en", glossary=glossary))
    assert join_committed_text(events, "de") == join_committed_text(events, "en").upper()
    assert "".join(
        word.text for segment in filter_segments(events, "de") for word in segment.words
    ) == join_committed_text(events, "de")
    assert filter_segments(events, "de")[-1].end_s == filter_segments(events, "en")[-1].end_s
    instructions = [request["messages"][0]["content"] for request in endpoint.requests]
    assert sum('"library" as "LIBRARY"' in instruction for instruction in instructions) == 1
    assert not any("unsaid" in instruction for instruction in instructions)
    source_text, answer = (turn["content"] for turn in endpoint.requests[-1]["messages"][1:3])
    assert (source_text[:12], answer, endpoint.requests[-1]["model"]) == (
        "Good morning",
        source_text.upper(),
        "only",
    )


@contextmanager
def open_room(system):
    """Yield a meeting, its German viewer and its English speaker."""
    with (
        run_test_server(system) as site,
        (meeting := Meeting(site)).connect_viewer("de") as viewer,
        meeting.connect_speaker() as speaker,
    ):
        yield meeting, viewer, speaker


def test_transcript_does_not_wait_for_the_endpoint(system, endpoint, english):
    endpoint.may_reply.clear()
    with open_room(system) as (meeting, viewer, speaker):
        speaker.send(english)
        viewer.read_until(lambda viewer: compute_wer(ENGLISH_TEXT, viewer.get_text("original")) < 5)
        assert viewer.get_text() == ""
        endpoint.may_reply.set()
        meeting.end()
        assert viewer.read_until_ended().get_text() == viewer.get_text("original").upper()


def test_room_backfills_lines_after_an_outage(system, endpoint, english, monkeypatch):
    monkeypatch.setattr("streaming.rooms.backfill._RETRY_INTERVAL_S", 0.1)
    endpoint.status = 401
    with run_test_server(system) as site, (meeting := Meeting(site)).connect_viewer("de") as viewer:
        meeting.send_speech(english)
        viewer.read_until(lambda viewer: viewer.lines and not viewer.room["speakers"])
        assert {line["fault"] for line in viewer.lines.values()} == {"translator_failed"}
        endpoint.status = None
        viewer.read_until(lambda viewer: viewer.get_text() == viewer.get_text("original").upper())


def test_export_has_the_source_text_of_pending_translations(system, endpoint, english):
    endpoint.may_reply.clear()
    with open_room(system) as (meeting, viewer, speaker):
        speaker.send(english)
        viewer.read_until(lambda viewer: any(line["closed"] for line in viewer.lines.values()))
        assert "A: [en] Good morning" in meeting.get_transcript("de")
        speaker.socket.send(END)
        threading.Timer(1, endpoint.may_reply.set).start()
        with meeting.connect_speaker(
            id=speaker.first_message["id"]
        ) as reconnected:  # before the first has its `done`
            reconnected.send(english)
            reconnected.finish()
        assert meeting.get_transcript("de").count("GOOD MORNING") == 2


def test_committed_text_stays_when_the_rest_of_its_line_is_backfilled(system, endpoint, english):
    endpoint.script = ["Good morning, and welcome to it.".upper(), 404]
    with open_room(system) as (_, viewer, speaker):
        speaker.send_in_lockstep(english[: round(5.5 * RATE)])
        wait_until(lambda: endpoint.requests)
        speaker.send(english[round(5.5 * RATE) :])
        speaker.finish()
        viewer.read_until(lambda viewer: all(word in viewer.get_text() for word in ("LIBRARY", "BOOKS")))
    assert viewer.get_text().startswith(" GOOD MORNING, AND WELCOME TO IT.")
    assert [viewer.get_text().count(word) for word in ("MORNING", "TODAY")] == [1, 1]


def test_untranslatable_line_does_not_block_others(system, endpoint, english):
    with run_test_server(system) as site:
        meeting = Meeting(site)
        for _ in range(3):
            meeting.send_speech(english)
        endpoint.script = [""] * 4
        assert meeting.get_transcript("de").count("[en]") == 4
        assert "GOOD MORNING" in meeting.get_transcript("de").splitlines()[0]


def test_interrupted_stream_sends_no_more_requests(system, endpoint, english):
    def interrupt_after_audio():
        yield from split_chunks(english)
        raise KeyboardInterrupt

    endpoint.may_reply.clear()
    threads = set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt):
        list(system.stream(interrupt_after_audio(), "de", "en"))
    endpoint.may_reply.set()
    wait_until(
        lambda: not any("(_run_tasks)" in thread.name for thread in set(threading.enumerate()) - threads)
    )
    assert len(endpoint.requests) == 1


def test_stream_reports_the_source_text_as_skipped_during_an_outage(system, endpoint, english):
    endpoint.script = [404]
    events = list(system.stream(split_chunks(english), "de", "en"))
    (skipped,) = (event for event in events if isinstance(event, st.Skipped))
    assert skipped.code == "translator_failed"
    assert compute_wer(ENGLISH_TEXT, skipped.text + join_committed_text(events, "de")) < 5


def test_command_prints_the_transcript_when_the_endpoint_is_down(endpoint):
    endpoint.status = 503
    result = run_st(
        "translate", ENGLISH, "--target", "de", "--model", "tiny", "--mt", endpoint.url, "--mt-timeout", 0.5
    )
    assert result.returncode == 1
    assert "is not answering (status 503)" in result.stderr
    assert "At 0 s: Good morning" in result.stderr


def test_transient_errors_are_retried_with_backoff(endpoint, monkeypatch):
    waits_s = []
    monkeypatch.setattr("st.mt.chat.endpoint.time.sleep", waits_s.append)
    endpoint.script = [429, 500, 502]
    assert translate_text(endpoint.url) == "HELLO."
    assert waits_s == [1, 0.5, 1]


def test_no_request_is_sent_during_the_cooldown_after_a_timeout(endpoint, monkeypatch):
    monkeypatch.setattr("st.mt.chat.endpoint._COOLDOWN_S", 60)
    endpoint.may_reply.clear()
    chat = ChatTranslator(endpoint.url, "name", timeout_s=0.1)
    for _ in range(3):
        with pytest.raises(TranslationError, match="ReadTimeout"):
            chat.translate("Hello.", "en", "de")
    assert len(endpoint.requests) == 1


def test_rejected_optional_parameters_are_dropped(endpoint):
    endpoint.script = [400]
    assert translate_text(endpoint.url) == "HELLO."
    assert ["temperature" in request for request in endpoint.requests] == [True, False]


def test_missing_term_is_requested_again(endpoint):
    endpoint.script = ["Die Bibliothek.", "<think>\nHm.</think>\nDie\nBücherei."]
    assert (
        translate_text(endpoint.url, "The library.", parse_glossary("en,de\nlibrary,Bücherei".encode()))
        == "Die Bücherei."
    )


@pytest.mark.parametrize("reply", [None, " ", "Certainly! " * 20, 401])
def test_invalid_reply_raises_an_error_without_the_source_text(reply, endpoint):
    endpoint.script = [reply]
    with pytest.raises(TranslationError) as raised:
        translate_text(endpoint.url, "Private.")
    assert "Private" not in str(raised.value)


def test_only_the_st_api_key_is_sent(endpoint, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "for another service")
    translate_text(endpoint.url.removesuffix("/v1"))
    monkeypatch.setenv("ST_MT_API_KEY", "ours")
    translate_text(f"{endpoint.url}/chat/completions")
    assert [(r["path"], r["key"]) for r in endpoint.requests] == [
        ("/v1/chat/completions", key) for key in (None, "Bearer ours")
    ]


def test_real_chat_server_translates_a_stream(english):
    def is_server_ready():
        assert server.poll() is None
        with suppress(httpx2.HTTPError):
            return http.get(f"{site}/health").is_success

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    site, command = f"http://127.0.0.1:{port}", Path(sys.executable).with_name("transformers")
    with subprocess.Popen(
        [command, "serve", SMALL_MODEL, "--host", "127.0.0.1", "--port", str(port)]
    ) as server:
        try:
            wait_until(is_server_ready, 300)
            system = st.load(
                model="base", mt=f"{site}/v1", mt_model=SMALL_MODEL, mt_timeout=120, device="cpu"
            )
            events = list(system.stream(split_chunks(english[: 2 * 16_000]), ["en", "fr"], "en"))
        finally:
            server.terminate()
    assert join_committed_text(events, "en").startswith(" Good morning")
    assert "bonjour" in join_committed_text(events, "fr").lower()
