"""Chat endpoints that differ from the plain OpenAI one in their URL, parameters or response."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from st.errors import ReplyError
from st.mt.chat.translator import ChatTranslator


class ChatHandler(BaseHTTPRequestHandler):
    """Answers with the status and body that the server's `respond` returns for the request."""

    def do_GET(self):
        self.server.paths.append(self.path)
        self.send_json(200, {"data": [{"id": "only"}]})

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.paths.append(self.path)
        self.server.requests.append(request | {"api-key": self.headers["api-key"]})
        self.send_json(*self.server.respond(request))

    def send_json(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


def build_response(content, finish_reason="stop", **fields):
    return 200, {"choices": [{"message": {"content": content, **fields}, "finish_reason": finish_reason}]}


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), ChatHandler) as server:
        server.url, server.paths, server.requests = f"http://127.0.0.1:{server.server_port}", [], []
        server.respond = lambda _: build_response("Hallo.")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def translate_twice(url):
    model = ChatTranslator(url, None, timeout_s=30)
    return [model.translate("Hello.", "en", "de") for _ in range(2)]


@pytest.mark.parametrize("path", ["", "/v1", "/v1/", "/v1/chat/completions"])
def test_query_is_sent_with_every_request(path, server):
    assert translate_twice(f"{server.url}{path}?api-version=1&a=b") == ["Hallo."] * 2
    assert server.paths[:2] == ["/v1/models?api-version=1&a=b", "/v1/chat/completions?api-version=1&a=b"]


def test_azure_deployment_supplies_the_model_name_and_gets_the_key_header(server, monkeypatch):
    monkeypatch.setenv("ST_MT_API_KEY", "key")
    path = "/openai/deployments/mini/chat/completions?api-version=2024-10-21"
    assert translate_twice(server.url + path) == ["Hallo."] * 2
    assert server.paths == [path] * 2
    assert (server.requests[0]["model"], server.requests[0]["api-key"]) == ("mini", "key")


@pytest.mark.parametrize(
    "content",
    [
        [{"type": "text", "text": "Hal"}, {"type": "text", "text": "lo."}],
        [
            {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]},
            {"type": "text", "text": "Hallo."},
        ],
        "The template opened this reasoning.</think>\nHallo.",
        "[THINK]Hm.[/THINK]Hallo.",
    ],
)
def test_only_the_answer_is_read_from_content(content, server):
    server.respond = lambda _: build_response(content)
    assert translate_twice(server.url) == ["Hallo."] * 2


def test_reasoning_is_turned_off(server):
    translate_twice(server.url)
    assert server.requests[0]["reasoning_effort"] == "none"
    assert server.requests[0]["chat_template_kwargs"] == {"enable_thinking": False}


@pytest.mark.parametrize("truncated_content", [None, "", "<think>" + "Hm. " * 1000, "Hal"])
def test_model_that_always_reasons_gets_more_tokens(truncated_content, server):
    server.respond = lambda request: (
        build_response("Hallo.")
        if request["max_tokens"] > 5000
        else build_response(truncated_content, "length", reasoning_content="Hm.")
    )
    assert translate_twice(server.url) == ["Hallo."] * 2
    assert len(server.requests) == 3


def test_error_names_reasoning_that_exhausts_the_token_limit(server):
    server.respond = lambda _: build_response(None, "length")
    with pytest.raises(ReplyError, match=r"token limit .* turn off its reasoning"):
        translate_twice(server.url)
    assert len(server.requests) == 2


@pytest.mark.parametrize("status", [400, 422])
def test_only_rejected_parameters_are_dropped(status, server):
    def reject_reasoning_parameters(request):
        for name in ("chat_template_kwargs", "reasoning_effort"):
            if name in request:
                return status, {"error": {"message": f"Unknown parameter: '{name}'."}}
        return build_response("Hallo.")

    server.respond = reject_reasoning_parameters
    assert translate_twice(server.url) == ["Hallo."] * 2
    assert [request["temperature"] for request in server.requests] == [0] * 4


def test_truncated_reply_is_requested_again_in_parts(server):
    def respond(request):
        reply = request["messages"][-1]["content"].upper()
        return build_response(reply[:2000], "length" if len(reply) > 2000 else "stop")

    server.respond = respond
    text = " ".join(["The room is free on Monday."] * 200)
    assert ChatTranslator(server.url, None, timeout_s=30).translate(text, "en", "de") == text.upper()
