"""Fuzzes the stream and upload endpoints: valid input succeeds, and invalid input gets the right error."""

import io
import json
import re

import pytest
from hypothesis import example, given, settings, strategies

from st.audio.recording import Recording
from st.errors import AudioError
from streaming import protocol
from streaming.server.api.uploads import MAX_HOURS
from tests.support.recordings import RATE, make_silence, write_audio
from tests.support.servers import http, parse_error, run_test_server
from tests.support.streams import END, START, get_last_reply

deterministic = settings(derandomize=True, deadline=None, database=None, max_examples=150)

TEXT = strategies.text(strategies.characters() | strategies.sampled_from("ab \udfff"), max_size=12)
LANGUAGES = strategies.sampled_from(
    ["en", "DE", "original", "auto", "", "und", "zh-CN", "x-y", "en-", "tlh", "\0"]
)
NUMBERS = (
    strategies.floats() | strategies.integers() | strategies.sampled_from([8000, 44_100, 10**400, 1e-320])
)
VALUES = strategies.recursive(
    strategies.none() | strategies.booleans() | NUMBERS | TEXT | LANGUAGES,
    lambda inner: strategies.lists(inner, max_size=3) | strategies.dictionaries(TEXT, inner, max_size=2),
    max_leaves=4,
)
PLAUSIBLE_VALUES = {
    "type": strategies.sampled_from(["start", "end"]),
    "targets": strategies.lists(LANGUAGES | TEXT, max_size=3),
    "source": LANGUAGES | TEXT,
    "sample_rate": strategies.integers(7990, 200_000),
    "system": strategies.sampled_from(["auto", "direct", "cascade", "pivot", "mbr", "rescoring"]),
    "policy": strategies.sampled_from(["alignatt", "wait-k", "local-agreement"]),
    "latency": strategies.sampled_from(["low", "HIGH", "1", "nan"]) | NUMBERS,
    "token": TEXT,
    "glossary": strategies.lists(
        strategies.sampled_from(["en", "de", ",", "\t", "\n", '"', "\0", "a"]) | TEXT
    ).map("".join),
    "speak": LANGUAGES,
}
FIELD = strategies.sampled_from(list(PLAUSIBLE_VALUES)).flatmap(
    lambda name: strategies.tuples(strategies.just(name), PLAUSIBLE_VALUES[name] | VALUES)
)
STARTS = strategies.lists(FIELD, max_size=2).map(lambda fields: json.dumps(START | dict(fields)))
START_ERROR_CODES = {
    "bad_message",
    "bad_config",
    "bad_glossary",
    "unknown_language",
    "unsupported_pair",
    "model_unavailable",
    "no_voice",
}
FRAMES = strategies.binary(max_size=3000) | VALUES.map(json.dumps) | strategies.text(max_size=20)


@pytest.fixture(scope="module")
def site(cascade):
    """A server that treats its clients as remote, so that nothing they request is downloaded."""
    with pytest.MonkeyPatch.context() as patch, run_test_server(cascade) as site:
        for module in ("server.stream_endpoint", "server.api.routes"):
            patch.setattr(f"streaming.{module}.is_operator", lambda _: False)
        yield site


def test_fuzzer_covers_every_field_of_the_start_message():
    assert set(PLAUSIBLE_VALUES) == set(protocol.StartMessage.model_fields)


@deterministic
@example(json.dumps(START | {"source": "x-y", "targets": ["x-z"]}), [])
@example(json.dumps(START | {"targets": ["x-z"]}), [])
@example(json.dumps(START | {"source": "abc\udfff"}), [])
@given(STARTS, strategies.lists(strategies.binary(max_size=3000), max_size=3))
def test_any_start_message_ends_with_done_or_a_client_error(site, start, audio):
    reply = get_last_reply(site, start, *audio, END)
    if reply != {"type": "done"}:
        assert reply["code"] in START_ERROR_CODES, reply
        assert not re.search(r"\s--[a-z]{2}", reply["message"]), "A client cannot use command-line flags."


@settings(deterministic, max_examples=60)
@example([json.dumps(START), b"\0", b""])
@given(strategies.lists(FRAMES | strategies.just(json.dumps(START)), max_size=4))
def test_only_a_start_message_followed_by_audio_is_accepted(site, frames):
    is_valid = frames[:1] == [json.dumps(START)] and all(isinstance(frame, bytes) for frame in frames[1:])
    reply = get_last_reply(site, *frames, END)
    assert reply.get("code", reply["type"]) == ("done" if is_valid else "bad_message")


@pytest.fixture(scope="module")
def silent_files(tmp_path_factory):
    """The content of a short silent file in each of several formats."""
    directory, codecs = tmp_path_factory.mktemp("audio"), {"wav": "pcm_s16le", "flac": "flac", "mp3": "mp3"}
    paths = (write_audio(directory / f"a.{suffix}", make_silence(0.2), codecs[suffix]) for suffix in codecs)
    return [path.read_bytes() for path in paths]


VALID_FORM_VALUES = {
    "language": ["", "en", "English"],
    "target": ["", "en", "DE", "original"],
    "response_format": ["", "json", "SRT", "text", "verbose_json"],
    "timestamp_granularities[]": ["", "word", "segment"],
    "audio_track": ["", "0"],
    "glossary": ["", "en,de\nlibrary,Bücherei"],
}
VALID_FORMS = strategies.fixed_dictionaries(
    {"prompt": strategies.text(max_size=8)},
    optional={name: strategies.sampled_from(values) for name, values in VALID_FORM_VALUES.items()},
)
# The code of the error for a text that starts with a punctuation mark, which no valid value does.
INVALID_FIELD_CODES = {
    "language": "unknown_language",
    "languages[]": "unknown_language",
    "target": "unknown_language",
    "response_format": "bad_config",
    "timestamp_granularities[]": "bad_config",
}


def post_upload(site, fields, content, filename="a"):
    return http.post(f"{site}/v1/audio/translations", data=fields, files={"file": (filename, content)})


@settings(deterministic, max_examples=20)
@given(VALID_FORMS, strategies.text(strategies.characters(codec="utf-8"), min_size=1, max_size=8))
def test_valid_form_gets_an_empty_transcript_of_silence(site, silent_files, fields, filename):
    response = post_upload(site, fields, silent_files[0], filename)
    assert response.status_code == 200, response.text
    is_json = fields.get("response_format") not in ("SRT", "text")
    assert (response.json()["text"] if is_json else response.text).strip() == ""


@settings(deterministic, max_examples=40)
@given(
    VALID_FORMS,
    strategies.sampled_from(list(INVALID_FIELD_CODES)),
    strategies.from_regex(r"![!-~]{0,7}!", fullmatch=True),
)
def test_invalid_field_gets_its_error_code_and_is_quoted(site, silent_files, fields, name, value):
    status, code, message = parse_error(post_upload(site, fields | {name: value}, silent_files[0]))
    assert (status, code) == (400, INVALID_FIELD_CODES[name])
    assert repr(value) in message


@settings(deterministic, max_examples=60)
@given(
    strategies.integers(0, 2),
    strategies.lists(strategies.tuples(strategies.integers(0, 99), strategies.integers(0, 255)), max_size=3),
)
def test_corrupted_file_is_accepted_only_if_the_library_can_decode_it(site, silent_files, index, changes):
    content = bytearray(silent_files[index])
    for offset, byte in changes:
        content[offset] = byte
    response = post_upload(site, {"language": "en", "response_format": "verbose_json"}, bytes(content))
    try:
        recording = Recording("a", io.BytesIO(content))
        if recording.duration_s > MAX_HOURS * 3600:  # as its header declares
            assert parse_error(response)[:2] == (413, "too_large")
            return
        sample_count = sum(map(len, recording.blocks(10)))
    except AudioError:
        assert parse_error(response)[:2] == (400, "bad_audio")
    else:
        assert response.json()["duration"] == pytest.approx(sample_count / RATE, abs=1e-3)
