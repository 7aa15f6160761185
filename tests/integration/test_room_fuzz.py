"""Fuzzes the room endpoints. Every input must get a result or a client error, never an internal error."""

import json
from contextlib import contextmanager, suppress
from itertools import product
from urllib.parse import urlencode

import pytest
from hypothesis import given, settings, strategies
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

import st
from streaming.rooms.store import RoomStore
from streaming.server.auth import AccessPolicy
from tests.support.meetings import END, Meeting
from tests.support.servers import build_websocket_url, http, run_test_server

FUZZ_SETTINGS = settings(max_examples=60, derandomize=True, database=None, deadline=None)

EDGE_CASE_STRINGS = [
    "",
    " ",
    "\0",
    "\ud800",
    "\u202e",
    "a" * 16 + "\udfff",
    "%",
    "../x",
    "original",
    "auto",
    "und",
    "x" * 300,
]
texts = strategies.sampled_from(EDGE_CASE_STRINGS) | strategies.text(strategies.characters(), max_size=20)
languages = strategies.sampled_from(["en", "de", "German", "en-GB", "sr-Latn", "tlh", "zh"]) | texts
numbers = (
    strategies.sampled_from([0, -1, 1, 7999, 44_100, 2**53, 2**64, 1e308])
    | strategies.integers()
    | strategies.floats()
)
values = strategies.recursive(
    strategies.none() | strategies.booleans() | numbers | languages,
    lambda inner: strategies.lists(inner, max_size=2) | strategies.dictionaries(texts, inner, max_size=2),
    max_leaves=3,
)
frames = strategies.binary(max_size=64) | strategies.just(END) | values.map(json.dumps)
glossaries = strategies.lists(
    strategies.sampled_from(["en", "de", ",", ";", "\t", "\n", '"']) | texts, max_size=8
).map("".join)
roles = strategies.sampled_from(["host", "host", "speaker", "viewer"])

VALID_START_FIELDS = {"speak": {"name": "A", "source": "en"}, "read": {"lang": "en"}}
START_FIELD_NAMES = {
    "speak": ["key", "name", "source", "sample_rate", "id", "offset", "behind_s", "type"],
    "read": ["key", "lang", "after", "speak", "type"],
}
ROUTES = [
    ("POST", "s"),
    ("GET", ""),
    ("DELETE", ""),
    ("POST", "/end"),
    ("PUT", "/glossary"),
    ("GET", "/qr"),
    ("GET", "/transcript"),
]
REMOTE_CLIENT_HEADERS = {"X-Forwarded-For": "192.0.2.7"}  # a remote client cannot trigger downloads


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    store, access = RoomStore(tmp_path_factory.mktemp("data")), AccessPolicy(origins=["https://ours.example"])
    with run_test_server(st.load(model="tiny", device="cpu"), store, access=access) as site:
        yield site


@contextmanager
def create_temporary_meeting(site):
    meeting = Meeting(site, "en,de", headers=REMOTE_CLIENT_HEADERS)
    try:
        yield meeting
    finally:
        assert meeting.request("DELETE").status_code in (204, 404)


def run_socket_exchange(meeting, endpoint, role, overrides, extra_frames=()):
    """Send a start message with `overrides`, then `extra_frames` and `end`. Return any final error code."""
    start, replies = (
        {"type": "start", "key": meeting.keys[role], **VALID_START_FIELDS[endpoint], **overrides},
        [],
    )
    with connect(build_websocket_url(meeting.site, f"/v1/room/{endpoint}"), proxy=None) as socket:
        with suppress(ConnectionClosed):
            for frame in [json.dumps(start), *extra_frames, END]:
                socket.send(frame)
        with suppress(ConnectionClosed):
            while True:
                replies.append(json.loads(socket.recv(90)))
    assert replies[-1]["type"] in ("done", "error")
    return replies[-1].get("code")


def encode_with_surrogates(text):
    return text.encode(errors="surrogatepass")


@pytest.mark.parametrize("endpoint", VALID_START_FIELDS)
@FUZZ_SETTINGS
@given(data=strategies.data(), role=roles, extra_frames=strategies.lists(frames, max_size=3))
def test_fuzzed_socket_messages_cause_no_internal_error(site, endpoint, data, role, extra_frames):
    fields = strategies.sampled_from(START_FIELD_NAMES[endpoint])
    overrides = data.draw(strategies.dictionaries(fields, texts | numbers | values, max_size=2))
    with create_temporary_meeting(site) as meeting:
        assert run_socket_exchange(meeting, endpoint, role, overrides, extra_frames) not in (
            "internal",
            "storage",
        )


@pytest.mark.parametrize("endpoint", VALID_START_FIELDS)
def test_edge_case_strings_in_start_fields_cause_no_internal_error(site, endpoint):
    with create_temporary_meeting(site) as meeting:
        for field, text in product(START_FIELD_NAMES[endpoint], EDGE_CASE_STRINGS):
            assert run_socket_exchange(meeting, endpoint, "host", {field: text}) not in (
                "internal",
                "storage",
            )


@settings(FUZZ_SETTINGS, max_examples=200)
@given(
    route=strategies.sampled_from(ROUTES),
    role=roles
    | strategies.text(strategies.characters(min_codepoint=33, max_codepoint=255, exclude_characters="\x7f")),
    query=strategies.fixed_dictionaries(
        {}, optional={"lang": languages, "format": strategies.just("srt") | texts, "role": roles | texts}
    ),
    form=strategies.fixed_dictionaries(
        {"languages": strategies.lists(languages, min_size=1, max_size=3).map(",".join)},
        optional={"title": texts, "glossary": glossaries},
    ),
    encoding=strategies.sampled_from(["form", "fields", "files", "broken"]),
    proxy_round=strategies.sampled_from(["", "", "first", "short"]),
)
def test_fuzzed_http_requests_cause_no_server_error(site, route, role, query, form, encoding, proxy_round):
    (method, path), headers = route, {**REMOTE_CLIENT_HEADERS, "St-Round": proxy_round}
    if encoding in ("fields", "files"):
        name = "a.csv" if encoding == "files" else None
        body = {"files": {field: (name, encode_with_surrogates(text)) for field, text in form.items()}}
    else:
        body = {"content": urlencode(form, errors="surrogatepass")}
        content_type = (
            "application/x-www-form-urlencoded" if encoding == "form" else "multipart/form-data; boundary=x"
        )
        headers["Content-Type"] = content_type
    url = f"{site}/v1/room{path}?{urlencode(query, errors='surrogatepass')}"
    with create_temporary_meeting(site) as meeting:
        headers["Authorization"] = f"Bearer {meeting.keys.get(role, role)}".strip().encode("latin-1")
        response = http.request(method, url, headers=headers, **body)
    if not response.is_success:
        code = response.json()["error"]["code"]
        assert response.status_code < 500 or (proxy_round and code == "elsewhere")
    if response.status_code == 201:
        meeting.keys = response.json()["keys"]
        assert meeting.request("GET", "/transcript").is_success
        assert meeting.request("DELETE").status_code == 204
