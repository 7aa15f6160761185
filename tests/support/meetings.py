"""Test clients for the protocol of docs/room-protocol.md: a host, speakers and viewers."""

import json
import ssl
from contextlib import suppress
from types import MappingProxyType

from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from st.audio.samples import encode_pcm
from tests.support.recordings import RATE, split_chunks
from tests.support.servers import build_auth_headers, build_websocket_url, get_metrics, http, wait_until
from tests.support.streams import END

_RECEIVE_TIMEOUT_S = 90
_MAX_HEARTBEATS = 8  # in one call of `Viewer.read_until`, as its timeout


def create_tls_context(certificate):
    """Return a client TLS context that trusts the file `certificate`."""
    context = ssl.create_default_context(cafile=certificate)
    # The threaded websocket client sometimes loses its request while TLS 1.3's session tickets arrive.
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    return context


class Client:
    """A WebSocket that has sent the start message with the fields `start`, and read `first_message`."""

    def __init__(self, site, path, start, **options):
        self.site = site
        self.socket = connect(build_websocket_url(site, path), proxy=None, **options).__enter__()
        with suppress(ConnectionClosed):  # the server may already have refused the connection
            self.socket.send(json.dumps({"type": "start", **start}))
        self.first_message = self.receive()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def receive(self):
        return json.loads(self.socket.recv(_RECEIVE_TIMEOUT_S))

    def receive_remaining(self):
        """Return all further messages, until the socket closes."""
        messages = []
        with suppress(ConnectionClosed):
            while True:
                messages.append(self.receive())
        return messages


class Speaker(Client):
    def send(self, samples):
        """Send `samples` in chunks, and wait for the acknowledgment of each."""
        for chunk in split_chunks(samples):
            self.socket.send(encode_pcm(chunk))
            assert self.receive()["type"] == "received"

    def send_in_lockstep(self, samples):
        """Send `samples` in 0.5 s chunks, and wait until the engine has processed each.

        The committed text then does not depend on the machine's speed.
        """

        def get_processed_audio_s():
            return get_metrics(self.site)[("st_audio_seconds_total",)]

        for chunk in split_chunks(samples, 0.5):
            expected_s = get_processed_audio_s() + len(chunk) / RATE - 1e-3
            self.socket.send(encode_pcm(chunk))
            assert self.receive()["type"] == "received"
            wait_until(lambda expected_s=expected_s: get_processed_audio_s() >= expected_s)

    def finish(self):
        """End the audio, and wait until its last words are captioned."""
        self.socket.send(END)
        assert self.receive() == {"type": "done"}


class Viewer(Client):
    """Collects the latest message of each line, the `speech` messages and the latest `room` message."""

    def __init__(self, *arguments, **options):
        self.lines, self.speech, self.room, self.revision = {}, [], {}, 0
        super().__init__(*arguments, **options)

    def read_until(self, condition):
        """Receive messages until `condition(self)` is true, and return this viewer. Fails on an error."""
        heartbeat_count = 0
        while not condition(self):
            message = self.receive()
            assert message["type"] != "error", message
            heartbeat_count += message["type"] == "heartbeat"
            assert heartbeat_count < _MAX_HEARTBEATS, self.lines
        return self

    def receive(self):
        """Record and return the next message, and check that committed text is only ever appended to."""
        message = super().receive()
        self.revision = message.get("revision", self.revision)
        if message["type"] == "line":
            assert message["text"].startswith(self.lines.get(message["id"], {}).get("text", ""))
            self.lines[message["id"]] = message
        elif message["type"] == "speech":
            self.speech.append(message)
        elif message["type"] == "room":
            self.room = message
        return message

    def read_until_ended(self):
        return self.read_until(lambda viewer: viewer.room.get("ended"))

    def get_text(self, field="text"):
        """Return `field` of all lines, concatenated in id order."""
        return "".join(line[field] for _, line in sorted(self.lines.items()))


class Meeting:
    """Creates a room on the server `site`, with the extra form `fields`, and connects clients to it."""

    http, socket_options = http, MappingProxyType({})

    def __init__(self, site, languages="en,de,fr", token=None, headers=None, **fields):
        headers = build_auth_headers(token) if token else headers
        response = self.http.post(
            f"{site}/v1/rooms", data={"languages": languages, **fields}, headers=headers
        )
        assert response.status_code == 201, response.text
        self.site, self.keys, self.links = site, response.json()["keys"], response.json()["links"]
        self.id = response.json()["id"]

    def request(self, method, path="", role="host", **options):
        """Send an HTTP request to /v1/room plus `path` with the key of `role`, and return the response."""
        return self.http.request(
            method, f"{self.site}/v1/room{path}", headers=build_auth_headers(self.keys[role]), **options
        )

    def connect_speaker(self, name="A", source="en", role="speaker", **start):
        start = {"key": self.keys[role], "name": name, "source": source, **start}
        return Speaker(self.site, f"/v1/room/speak?room={self.id}", start, **self.socket_options)

    def connect_viewer(self, lang, options=None, **start):
        start = {"key": self.keys["viewer"], "lang": lang, **start}
        return Viewer(self.site, f"/v1/room/read?room={self.id}", start, **options or self.socket_options)

    def send_speech(self, samples, name="A", source="en"):
        """Send `samples` as a new speaker, and wait until all of it is captioned."""
        with self.connect_speaker(name, source) as speaker:
            speaker.send(samples)
            speaker.finish()

    def end(self):
        assert self.request("POST", "/end").json()["ended"]

    def get_transcript(self, lang, format="txt", **query):
        return self.request(
            "GET", "/transcript", "viewer", params={"lang": lang, "format": format, **query}
        ).text
