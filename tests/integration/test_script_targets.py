"""A target's script holds in every interface. A mock chat endpoint supplies the Chinese text."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import st
from st.languages import get_base_language, get_script
from st.tts.voices import Voices
from tests.support.meetings import Meeting
from tests.support.recordings import ENGLISH, join_committed_text, split_chunks
from tests.support.servers import http, run_test_server

MODEL_TEXT, TRADITIONAL_TEXT, SIMPLIFIED_TEXT = "欢迎,理发图书馆", "歡迎，理髮圖書館", "欢迎，理发图书馆"


class ChineseChatHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"message": {"content": MODEL_TEXT}}]}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def system():
    with ThreadingHTTPServer(("127.0.0.1", 0), ChineseChatHandler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield st.load(model="tiny", mt={"en-zh": f"http://127.0.0.1:{server.server_port}"}, mt_model="m")
        finally:
            server.shutdown()


def assert_repeats(text, sentence):
    """Assert that `text` consists of one or more copies of `sentence`."""
    assert sentence in text
    assert text.replace(sentence, "").strip() == ""


def test_text_is_converted(system):
    assert system.translate_text(["Welcome."], "zh-TW", "en") == [TRADITIONAL_TEXT]
    assert system.translate_text(["欢迎"], "Traditional Chinese", "zh") == ["歡迎"]


def test_stream_has_events_for_each_script(system, english):
    events = list(system.stream(split_chunks(english, 4), ["zh-TW", "zh"], "en"))
    assert_repeats(join_committed_text(events, "zh-TW"), TRADITIONAL_TEXT)
    assert_repeats(join_committed_text(events, "zh"), SIMPLIFIED_TEXT)


def test_upload_is_converted(system):
    with run_test_server(system, languages=["en", "zh"]) as site:
        fields = {"target": "zh-Hant", "language": "en"}
        response = http.post(
            f"{site}/v1/audio/translations", files={"file": ENGLISH.read_bytes()}, data=fields
        )
    assert_repeats(response.json()["text"], TRADITIONAL_TEXT)


def test_room_serves_live_and_late_viewers_their_script(system, english):
    with run_test_server(system) as site:
        meeting = Meeting(site)
        room = http.post(f"{site}/v1/rooms", data={"languages": "en,zh-TW,zh-CN"}).json()
        meeting.keys = room["keys"]
        assert [language["recognised"] for language in room["languages"]] == [True] * 3
        with meeting.connect_viewer("zh-Hant") as viewer:
            meeting.send_speech(english)
            meeting.end()
            viewer.read_until_ended().read_until(lambda _: viewer.get_text().endswith(TRADITIONAL_TEXT))
        assert_repeats(viewer.get_text(), TRADITIONAL_TEXT)
        assert SIMPLIFIED_TEXT in meeting.get_transcript("zh-CN")


def test_voice_serves_every_script_of_its_language(tmp_path):
    english_file = Voices().get("en").file
    settings = json.loads(Path(f"{english_file}.json").read_text()) | {"language": {"code": "sr_RS"}}
    (tmp_path / "serbian.onnx").symlink_to(english_file)
    (tmp_path / "serbian.onnx.json").write_text(json.dumps(settings))
    voices = Voices(tmp_path)
    assert voices.has_voice("sr-Latn")
    assert (voices.get("sr-Latn").say("Dobar dan.").lang, voices.get("sr").lang) == ("sr-Latn", "sr")


def test_private_use_code_is_a_whole_language():
    assert (get_base_language("x-abc"), get_script("x-abc")) == ("x-abc", None)
    assert (get_base_language("zh-TW"), get_script("zh-TW")) == ("zh", "Hant")
