"""A real server works the same when every message to and from the engine is serialized."""

from base64 import b64decode
from collections import Counter
from dataclasses import is_dataclass
from types import SimpleNamespace

import numpy as np
import pytest

from st.audio.samples import encode_pcm
from st.events import Spoken
from st.pipeline.router import Router
from streaming.runtime import messages
from streaming.runtime.engine_core import EngineCore
from tests.support.media import write_tracks
from tests.support.meetings import Meeting
from tests.support.recordings import RATE, make_silence, normalize_words, split_chunks
from tests.support.serializing_engine import run_serializing_client
from tests.support.servers import get_metrics, http, parse_error, run_test_server, serve_engine, wait_until
from tests.support.streams import END, START, get_committed_text, get_last_reply, open_stream, read_until


def create_echo_voice(router, lang, voices):
    """Return a voice whose audio is its text. A real one is random, so its output cannot be compared."""

    def say(phrase, speed):
        return Spoken(lang, phrase, RATE, phrase.encode("utf-16-le"))

    return SimpleNamespace(lang=lang, reads_text=True, say=say)


def send_in_lockstep(site, socket, samples):
    """Send each second of `samples` after the previous one is processed, so that timing changes no text."""
    for chunk in split_chunks(samples, 1):
        expected_s = get_metrics(site)["st_audio_seconds_total",] + len(chunk) / RATE - 1e-3
        socket.send(encode_pcm(chunk))
        wait_until(lambda expected_s=expected_s: get_metrics(site)["st_audio_seconds_total",] >= expected_s)


def run_stream(site, samples):
    with open_stream(site, targets=["en", "de"], speak="de", glossary="en,de\nmeeting,Tagung") as socket:
        send_in_lockstep(site, socket, samples)
        socket.send(END)
        received = read_until(socket)
    return {
        "events": [message for message in received if message["type"] != "speech"],
        "speech": [b64decode(message["audio"]) for message in received if message["type"] == "speech"],
        "error": get_last_reply(site, START | {"targets": ["ja"]}),
    }


def run_room(site, english, german):
    """Return the lines of a viewer who joins between two sentences, and of one who joins at the end."""
    meeting = Meeting(site, "en,de")
    meeting.request("PUT", "/glossary", data={"glossary": "en,de\nmeeting,Tagung"}).raise_for_status()
    with meeting.connect_speaker("A", "en") as speaker:
        send_in_lockstep(site, speaker.socket, np.concatenate([english, make_silence(2)]))
        with meeting.connect_viewer("de") as viewer:
            viewer.read_until(lambda viewer: viewer.get_text())
            send_in_lockstep(site, speaker.socket, np.concatenate([make_silence(4), english]))
            speaker.socket.send(END)
            speaker.receive_remaining()
            viewer.read_until(lambda viewer: not viewer.room["speakers"])
    with meeting.connect_speaker("B", "de") as speaker:
        send_in_lockstep(site, speaker.socket, german)
        speaker.socket.send(END)
        speaker.receive_remaining()
    return {
        "german": [line["text"] for line in viewer.lines.values()],
        # Sorted by speaker and without the times, which depend on when each speaker joined.
        "english": sorted(line.partition("] ")[2] for line in meeting.get_transcript("en").splitlines()),
    }


def run_uploads(site, path):
    url, fields = f"{site}/v1/audio/transcriptions", {"language": "en", "response_format": "verbose_json"}
    return {
        "transcript": http.post(url, data=fields, files={"file": path.read_bytes()}).json(),
        "error": parse_error(http.post(url, files={"file": b"not audio"})),
    }


@pytest.fixture(scope="module")
def runs(cascade, english, german, tmp_path_factory):
    """The output of the same clients with each transport, and all that the serializing one transferred."""
    english, german = english[: 3 * RATE], german[: 3 * RATE]
    path = write_tracks(tmp_path_factory.mktemp("audio") / "a.mkv", [(german, "ger"), (english, "eng")])

    def run_clients(site):
        return {
            "stream": run_stream(site, english),
            "room": run_room(site, english, german),
            "upload": run_uploads(site, path),
        }

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("streaming.runtime.stream_driver.STALL_TIMEOUT_S", 600)
        patch.setattr("streaming.server.api.uploads._CHUNK_BYTES", 1000)
        patch.setattr(Router, "get_voice", create_echo_voice)
        with run_test_server(cascade) as site:
            in_process = run_clients(site)
        with run_serializing_client(EngineCore(cascade)) as client, serve_engine(client) as site:
            serialized = run_clients(site)
    return SimpleNamespace(in_process=in_process, serialized=serialized, transferred=client.transferred)


@pytest.mark.parametrize("client", ["stream", "room", "upload"])
def test_serialization_does_not_change_the_output(client, runs):
    assert runs.serialized[client] == runs.in_process[client]


def test_stream_has_captions_speech_and_errors(runs):
    stream = runs.serialized["stream"]
    assert normalize_words(get_committed_text(stream["events"])).startswith("good morning")
    assert "Tagung" in b"".join(stream["speech"]).decode("utf-16-le")
    assert (stream["events"][-1], stream["error"]["code"]) == ({"type": "done"}, "unsupported_pair")


def test_room_backfills_earlier_lines_and_translates_later_ones_live(runs):
    room, counts = runs.serialized["room"], Counter(map(type, runs.transferred))
    assert ["Tagung" in line for line in room["german"]] == [True, True]
    assert room["english"][-1].startswith("B: Good morning")
    assert (counts[messages.TranslateWords], counts[messages.TranslateAudio]) == (1, 1)


def test_upload_has_a_transcript_its_track_and_errors(runs):
    upload = runs.serialized["upload"]
    assert normalize_words(upload["transcript"]["text"]).startswith("good morning")
    assert upload["transcript"]["audio_track"] == {"index": 1, "language": "en", "count": 2}
    assert upload["error"][:2] == (400, "bad_audio")


def test_every_message_type_is_serialized(runs):
    defined = {value for value in vars(messages).values() if is_dataclass(value)}
    expected = {value for value in defined if value.__module__ == messages.__name__}
    assert expected - set(map(type, runs.transferred)) == {messages.Request, messages.Command}


def test_server_closes_every_resource_that_it_opens(runs):
    id_fields = {
        messages.OpenRouter: "router_id",
        messages.OpenSession: "session_id",
        messages.OpenNarration: "narration_id",
        messages.OpenUpload: "upload_id",
    }
    opened = [getattr(item, id_fields[type(item)]) for item in runs.transferred if type(item) in id_fields]
    closed = [item.resource_id for item in runs.transferred if isinstance(item, messages.Close)]
    assert sorted(closed) == sorted(opened)
