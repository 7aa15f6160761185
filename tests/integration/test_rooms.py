"""Rooms on an in-process server, with real sockets and real models."""

import io
import re
import sqlite3
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import numpy as np
import pysubs2
import pytest
from websockets.exceptions import ConnectionClosed

import st
from st.audio.samples import encode_pcm
from st.errors import ModelError
from st.mt.model_cache import TextModelLoader
from st.mt.seq2seq import PairModel
from streaming.rooms.line import Line
from streaming.rooms.room import Room
from streaming.rooms.store import RoomStore
from tests.support.meetings import Meeting
from tests.support.paths import TEST_DATA
from tests.support.recordings import ENGLISH_TEXT, RATE, compute_wer, normalize_words
from tests.support.servers import (
    build_auth_headers,
    http,
    parse_error,
    run_test_server,
    wait_until,
)

MID_WORD = round(4.35 * RATE)  # a sample index of the `english` recording
VERSION_1_DUMP = TEST_DATA / "rooms-v1.sql"


@pytest.fixture(scope="module")
def site(cascade):
    with run_test_server(cascade) as site:
        yield site


@pytest.fixture
def translated_targets(monkeypatch):
    """A list that receives the target language of each encoder pass of a text model."""
    targets, build_context = [], PairModel.build_search_context
    monkeypatch.setattr(
        PairModel,
        "build_search_context",
        lambda self, text: targets.append(self.target) or build_context(self, text),
    )
    return targets


def has_text_in_every_line(viewer):
    return viewer.lines and all(line["text"] for line in viewer.lines.values())


def test_each_viewer_gets_named_speakers_in_its_language(site, english):
    meeting = Meeting(site)
    with (
        meeting.connect_viewer("English") as en,
        meeting.connect_viewer("de") as de,
        ThreadPoolExecutor() as executor,
    ):
        list(executor.map(lambda name: meeting.send_speech(english, name), ["Left", "<b>Right</b>"]))
        meeting.end()
        en.read_until_ended()
        de.read_until_ended()
    for name in ("Left", "<b>Right</b>"):
        assert (
            compute_wer(ENGLISH_TEXT, "".join(x["text"] for x in en.lines.values() if x["speaker"] == name))
            < 5
        )
    assert de.get_text().count("Bibliothek") == 2
    assert de.get_text("original") == en.get_text()
    assert all(line["closed"] and not line["pending"] for line in de.lines.values())


def test_language_is_translated_once_and_only_while_it_has_viewers(site, english, translated_targets):
    meeting = Meeting(site)
    meeting.send_speech(english)
    assert translated_targets == []
    with meeting.connect_viewer("fr") as first, meeting.connect_viewer("fr") as second:
        for viewer in (first, second):
            viewer.read_until(has_text_in_every_line)
    assert "bibliothèque" in first.get_text()
    assert translated_targets == ["fr"] * len(re.findall("[.?!]", meeting.get_transcript("en")))
    wait_until(lambda: meeting.request("GET").json()["viewers"] == {})
    translated_targets.clear()
    meeting.send_speech(english)
    assert translated_targets == []


def test_viewer_joining_mid_sentence_gets_complete_translation(site, english):
    meeting = Meeting(site)
    with meeting.connect_speaker() as speaker:
        speaker.send(english[:MID_WORD])
        with meeting.connect_viewer("de") as viewer:
            speaker.send(english[MID_WORD:])
            meeting.end()
            assert speaker.receive()["code"] == "ended"
            viewer.read_until_ended()
            # A line that closed before the viewer joined is backfilled, which may finish after the end.
            viewer.read_until(lambda _: all(text in viewer.get_text() for text in ("Morgen", "Bibliothek")))
    assert viewer.get_text().count("Guten Morgen") == viewer.get_text().count("Bibliothek") == 1


def test_backfill_uses_direct_speech_translation(base, german):
    with run_test_server(base) as site:
        meeting = Meeting(site, "de,en")
        meeting.send_speech(german, "A", "de")
        with meeting.connect_viewer("en") as viewer:
            viewer.read_until(has_text_in_every_line)
    assert "good morning" in normalize_words(viewer.get_text())


def test_speaker_resumes_mid_word_without_loss_or_duplication(site, english, monkeypatch):
    monkeypatch.setattr("streaming.runtime.stream_driver.STALL_TIMEOUT_S", 0.05)
    meeting = Meeting(site)
    with meeting.connect_speaker() as first, meeting.connect_viewer("en") as viewer:
        first.send_in_lockstep(english[:MID_WORD])
        viewer.read_until(lambda v: "morning" in v.get_text())
        with meeting.connect_speaker(id=first.first_message["id"], offset=3200) as second:
            assert second.first_message["received"] == 2 * MID_WORD
            assert first.receive()["code"] == "replaced"
            second.send(english[MID_WORD:])
            second.finish()
    with meeting.connect_speaker(id=first.first_message["id"]) as third:  # as if the client had missed `done`
        assert third.first_message["received"] == 2 * len(english)
    assert normalize_words(re.sub(r"\[.*?\] A:", "", meeting.get_transcript("en"))) == normalize_words(
        ENGLISH_TEXT
    )


def test_disconnected_speaker_is_flushed_after_inactivity_timeout(site, english, monkeypatch):
    monkeypatch.setattr("streaming.rooms.speaker.INACTIVITY_TIMEOUT_S", 1)
    meeting = Meeting(site)
    with meeting.connect_viewer("en") as viewer:
        with meeting.connect_speaker() as speaker:
            speaker.send(english[: -RATE // 2])
        viewer.read_until(lambda v: v.lines and not v.room["speakers"])
    assert compute_wer(ENGLISH_TEXT, viewer.get_text()) < 5


def test_host_can_end_meeting_while_speaker_saturates_its_socket(site, english):
    def send_audio_forever():
        with suppress(ConnectionClosed):
            while True:
                speaker.socket.send(encode_pcm(english))

    meeting = Meeting(site)
    with ThreadPoolExecutor() as executor, meeting.connect_speaker() as speaker:
        executor.submit(send_audio_forever)
        assert speaker.receive()["type"] == "received"
        meeting.end()
    assert "Good morning" in meeting.get_transcript("en")


def test_resuming_viewer_gets_only_newer_revisions(site, english):
    meeting = Meeting(site)
    meeting.send_speech(english)
    with meeting.connect_viewer("en") as first:
        first.read_until(lambda v: v.room)
    meeting.send_speech(english, "B")
    meeting.end()
    with meeting.connect_viewer("en", after=first.revision) as second:
        second.read_until_ended()
    assert [{line["speaker"] for line in viewer.lines.values()} for viewer in (first, second)] == [
        {"A"},
        {"B"},
    ]
    assert compute_wer(f"{ENGLISH_TEXT} {ENGLISH_TEXT}", first.get_text() + second.get_text()) < 5


def test_stalled_viewer_blocks_no_other_and_is_disconnected(site, english, monkeypatch):
    monkeypatch.setattr("streaming.server.websocket.SEND_TIMEOUT_S", 2)
    # Pad the German messages so that they fill the socket's buffers.
    build_message = Line.build_message
    monkeypatch.setattr(
        Line,
        "build_message",
        lambda line, lang: build_message(line, lang) | {"padding": "x" * 4_000_000 * (lang == "de")},
    )
    meeting = Meeting(site)
    with (
        meeting.connect_viewer("de", {"max_queue": 1, "max_size": None, "close_timeout": 0.1}),
        meeting.connect_viewer("en") as viewer,
    ):
        for _ in range(2):
            meeting.send_speech(english)
        meeting.end()
        assert compute_wer(f"{ENGLISH_TEXT} {ENGLISH_TEXT}", viewer.read_until_ended().get_text()) < 5
        wait_until(lambda: meeting.request("GET").json()["viewers"] == {"en": 1})


def test_unsupported_pair_shows_source_text_and_is_reported_to_host(site, german):
    meeting = Meeting(site)
    with meeting.connect_viewer("fr") as viewer:
        meeting.send_speech(german, "A", "de")
        viewer.read_until(lambda v: v.lines and all("fault" in line for line in v.lines.values()))
    assert "Guten Morgen" in viewer.get_text("original")
    assert "A: [de] Guten Morgen" in meeting.get_transcript("fr")
    startup_problem, runtime_problem = meeting.request("GET").json()["problems"]
    assert startup_problem.endswith("readers: de→fr, fr→de.")
    assert "cannot translate de→fr" in runtime_problem
    assert "problems" not in meeting.request("GET", role="viewer").json()


def test_live_translation_resumes_after_model_download_succeeds(base, cascade, english, monkeypatch):
    def load_unless_offline(*arguments, **options):
        if is_offline:
            raise ModelError("The hub cannot be reached.")
        return real_load(*arguments, **options)

    is_offline, real_load = True, TextModelLoader.get_or_load
    monkeypatch.setattr(TextModelLoader, "get_or_load", load_unless_offline)
    monkeypatch.setattr("st.mt.defaults.T5_MODEL", cascade.config.mt)  # already exported
    monkeypatch.setattr("streaming.rooms.backfill._RETRY_INTERVAL_S", 0.1)
    with run_test_server(st.System(base.config)) as site:
        meeting = Meeting(site, languages="en,fr")
        with meeting.connect_viewer("fr") as viewer, meeting.connect_speaker() as speaker:
            speaker.send(np.pad(english[:MID_WORD], (0, 2 * RATE)))
            viewer.read_until(lambda viewer: any("fault" in line for line in viewer.lines.values()))
            is_offline = False
            viewer.read_until(lambda viewer: all(line["text"] for line in viewer.lines.values()))
            speaker.send_in_lockstep(english[: 2 * RATE])
            assert viewer.read_until(lambda viewer: viewer.get_text("pending")).get_text("pending")
            meeting.end()
            viewer.read_until_ended()


def test_transcript_has_speaker_names_and_times_in_every_language(site, english):
    meeting = Meeting(site, title='Plans: 2/3 "ü"\r\nX: y')
    meeting.send_speech(english, "<i>A</i> --> B")
    meeting.end()
    assert re.match(r"\[00:00:00\] <i>A</i> --> B: Guten Morgen", meeting.get_transcript("de"))
    first = pysubs2.SSAFile.from_string(meeting.get_transcript("fr", "srt"))[0]
    assert first.plaintext.startswith("‹i>A‹/i> → B: Bonjour")
    assert first.start < 1000 < first.end
    assert "<v &lt;i&gt;A&lt;/i&gt; --&gt; B>Good morning" in meeting.get_transcript("en", "vtt")
    name = meeting.request("GET", "/transcript").headers["content-disposition"]
    assert name == "attachment; filename*=UTF-8''Plans%2023%20%C3%BC%20X%20y.en.txt"
    assert meeting.connect_speaker().first_message["code"] == "ended"


def test_behind_s_backdates_audio_buffered_by_client(site, english, monkeypatch):
    monkeypatch.setattr(Room, "get_elapsed_s", lambda _: 100)
    meeting = Meeting(site)
    with meeting.connect_speaker(behind_s=30) as speaker:
        speaker.send(english)
        speaker.finish()
    assert meeting.get_transcript("en").startswith("[00:01:10] A: Good morning")


def test_glossary_can_be_replaced_during_meeting(site, english):
    meeting = Meeting(site, glossary="en;de\nlibrary;Bücherei")
    with meeting.connect_viewer("de") as viewer:
        meeting.send_speech(english)
        response = meeting.request(
            "PUT", "/glossary", files={"glossary": "en\tde\nlibrary\tLesehalle".encode("utf-16")}
        )
        assert response.json()["terms"] == 1
        meeting.send_speech(english)
        meeting.end()
        viewer.read_until_ended()
    assert re.findall("Bücherei|Lesehalle|Bibliothek", viewer.get_text()) == ["Bücherei", "Lesehalle"]


def test_speech_is_shared_by_listeners_and_not_sent_to_other_viewers(site, english, base):
    meeting = Meeting(site)
    with (
        meeting.connect_viewer("en", speak=True) as one,
        meeting.connect_viewer("en", speak=True) as two,
        meeting.connect_viewer("en") as reader,
    ):
        meeting.send_speech(english)
        for listener in (one, two):
            listener.read_until(
                lambda v: compute_wer(ENGLISH_TEXT, " ".join(x["text"] for x in v.speech)) < 4
            )
        meeting.end()
        assert reader.read_until_ended().speech == []
    assert one.speech == two.speech
    longest = max(one.speech, key=lambda phrase: len(phrase["text"]))
    recognized_text = base.translate(
        st.Recording("a.mp3", io.BytesIO(b64decode(longest["mp3"]))), "en", "en"
    ).text
    assert compute_wer(longest["text"], recognized_text) <= 20


def test_each_key_grants_only_its_role(site):
    meeting = Meeting(site)
    assert len({*meeting.keys.values(), *Meeting(site).keys.values()}) == 6
    assert all(len(key) >= 22 for key in meeting.keys.values())
    assert meeting.links["viewer"] == f"{site}/room#{meeting.keys['viewer']}"
    assert meeting.request("GET", role="viewer").json()["keys"] == {"viewer": meeting.keys["viewer"]}
    assert meeting.keys["host"] not in meeting.request("GET", role="speaker").text
    assert meeting.connect_speaker(role="viewer").first_message["code"] == "forbidden"
    for method, path in [("POST", "/end"), ("DELETE", ""), ("PUT", "/glossary"), ("GET", "/qr?role=host")]:
        assert meeting.request(method, path, "speaker").status_code == 403
    assert parse_error(http.get(f"{site}/v1/room", headers=build_auth_headers("wrong-key")))[:2] == (
        404,
        "no_room",
    )
    assert http.get(f"{site}/v1/room").status_code == 404
    assert http.get(f"{site}/v1/room", headers=build_auth_headers(meeting.id)).status_code == 404


def test_invalid_requests_get_actionable_messages(site):
    meeting = Meeting(site)
    assert (
        meeting.connect_viewer("es").first_message["message"]
        == "This meeting has no Spanish: choose from de, en, fr."
    )
    assert "1 to 60 characters" in meeting.connect_speaker("\u202e \n").first_message["message"]
    assert "'name' cannot be 3" in meeting.connect_speaker(3).first_message["message"]
    assert meeting.connect_viewer("en-" + "x" * 900_000).first_message["code"] == "unknown_language"
    assert "no format 'doc'" in meeting.get_transcript("en", "doc")
    for fields, expected_message in [
        ({}, "Name 1 to 12 languages"),
        ({"languages": "en,Elvish"}, "Unknown language"),
        ({"languages": "en", "title": "x" * 101}, "1 to 100 characters"),
        ({"languages": "en", "glossary": "cat,Katze"}, "add a row of headings"),
    ]:
        assert expected_message in parse_error(http.post(f"{site}/v1/rooms", data=fields))[2]


def test_line_with_only_pending_text_reserves_its_id_in_store(base, english, tmp_path, monkeypatch):
    monkeypatch.setattr(base, "config", base.config.with_settings(latency=10))
    store = RoomStore(tmp_path)
    with (
        run_test_server(base, store) as site,
        (meeting := Meeting(site)).connect_viewer("en") as viewer,
        meeting.connect_speaker() as speaker,
    ):
        speaker.send(english[: round(1.2 * RATE)])
        viewer.read_until(lambda v: v.lines)
        assert viewer.get_text() == ""
        assert [line.id for line in store.read_lines(*store.list_records())] == [0]


def test_version_1_database_is_readable(base, tmp_path):
    with closing(sqlite3.connect(tmp_path / "rooms.sqlite")) as database:
        database.executescript(VERSION_1_DUMP.read_text())
    with run_test_server(base, RoomStore(tmp_path)) as site:
        text = http.get(f"{site}/v1/room/transcript?lang=de", headers=build_auth_headers("viewer-key")).text
    assert text == "[00:00:01] A: Guten Morgen.\n[00:00:04] B: Die Bibliothek\n"


def test_room_is_held_by_one_server_at_a_time(base, english, tmp_path):
    with run_test_server(base, RoomStore(tmp_path)) as second:
        with run_test_server(base, RoomStore(tmp_path)) as first:
            meeting = Meeting(first)
            with meeting.connect_speaker() as speaker:
                speaker.send(english[:MID_WORD])
            meeting.site = second
            assert parse_error(meeting.request("DELETE"))[:2] == (503, "elsewhere")
            assert (
                meeting.connect_speaker().first_message["code"]
                == meeting.connect_viewer("en").first_message["code"]
                == "elsewhere"
            )
        # The first server stopped while the speaker was disconnected, so its acknowledgments may be lost.
        with (
            meeting.connect_viewer("en") as viewer,
            meeting.connect_speaker(id=speaker.first_message["id"], offset=0) as again,
        ):
            assert again.first_message["received"] == 2 * MID_WORD
            viewer.read_until(lambda v: v.room)
    assert all(line.is_closed for line in RoomStore(tmp_path).acquire(meeting.id).lines)
    assert "Good morning" in viewer.get_text()


def test_shutdown_flushes_speakers_before_disconnecting_viewers(cascade, english, tmp_path):
    with run_test_server(cascade, RoomStore(tmp_path)) as site:
        meeting = Meeting(site)
        viewer, speakers = meeting.connect_viewer("de"), [meeting.connect_speaker(name) for name in "AB"]
        for speaker in speakers:
            speaker.send(english[: -RATE // 2])
    for client in (viewer, *speakers):
        assert client.receive_remaining()[-1]["code"] == "stopping"
        assert client.socket.close_code == 1012
    assert (
        compute_wer(
            f"{ENGLISH_TEXT} {ENGLISH_TEXT}",
            " ".join(
                line["original"]
                for line in sorted(viewer.lines.values(), key=lambda x: (x["speaker"], x["id"]))
            ),
        )
        < 5
    )
    assert all(line["closed"] and line["text"] for line in viewer.lines.values())
    stored = RoomStore(tmp_path).acquire(meeting.id)
    assert "".join(line.get_caption("de").committed for line in stored.lines) == viewer.get_text()
    assert not stored.record.ended


def test_room_language_may_have_script_subtag(site):
    meeting = Meeting(site, "en,zh-Hant")
    chinese = meeting.request("GET").json()["languages"][1]
    assert (chinese["code"], chinese["recognised"]) == ("zh-Hant", True)
    with meeting.connect_viewer("zh-Hant") as viewer, meeting.connect_speaker(source="zh") as speaker:
        assert viewer.first_message["type"] == speaker.first_message["type"] == "ready"
