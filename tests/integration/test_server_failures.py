"""A failure in or around a server affects only the request that caused it."""

import json
import resource
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from st.audio.samples import encode_pcm
from st.engine.backends.onnx.attention import KVCache
from st.engine.model_runner import ModelRunner
from st.errors import StError
from streaming.protocol import parse_event
from streaming.runtime.admission import AdmissionController
from tests.support.commands import assert_cli_error, call_st
from tests.support.recordings import (
    ENGLISH,
    ENGLISH_TEXT,
    RATE,
    compute_wer,
    make_silence,
    normalize_words,
    split_chunks,
    write_audio,
)
from tests.support.servers import http, parse_error, run_serve_command, run_test_server, wait_until
from tests.support.streams import (
    END,
    build_stream_url,
    get_committed_text,
    open_stream,
    read_until,
    stream_frames,
)


@pytest.fixture(scope="module")
def admission():
    return AdmissionController()


@pytest.fixture(scope="module")
def site(base, admission):
    with run_test_server(base, admission=admission) as site:
        yield site


def assert_transcribed(site, english):
    assert (
        compute_wer(
            ENGLISH_TEXT, get_committed_text(stream_frames(site, map(encode_pcm, split_chunks(english, 2))))
        )
        < 5
    )


def post_upload(site, content, **fields):
    return http.post(f"{site}/v1/audio/transcriptions", files={"file": content}, data=fields)


def test_sigterm_finishes_open_segments_and_reports_the_processed_duration(english):
    with (
        run_serve_command("--model", "tiny") as server,
        open_stream(server.site) as live,
        open_stream(server.site) as ahead_of_real_time,
        connect(build_stream_url(server.site), proxy=None) as unstarted,
    ):
        for frame in (encode_pcm(english) * 90, END):
            ahead_of_real_time.send(frame)
        live.send(encode_pcm(english[: round(6.2 * RATE)]))
        before = read_until(live, lambda message: "city" in message["committed"] + message["pending"])
        server.send_signal(signal.SIGTERM)
        *after, last = read_until(live)
        assert normalize_words(get_committed_text(before + after)) == normalize_words(
            ENGLISH_TEXT.partition("The b")[0]
        )
        assert (after[-1]["type"], last["code"], last["heard_s"]) == ("segment", "stopping", 6.2)

        with pytest.raises(StError) as raised:
            parse_event(last)
        assert raised.value.heard_s == 6.2

        *messages, last = read_until(ahead_of_real_time)
        assert messages[-1]["end_s"] <= last["heard_s"] < messages[-1]["end_s"] + 2 < 900
        assert read_until(unstarted)[-1]["code"] == "stopping"
        assert {socket.close_code for socket in (live, ahead_of_real_time, unstarted)} == {1012}
        assert server.wait(60) == -signal.SIGTERM
        assert "Traceback" not in server.stderr.read()


def test_work_that_exceeds_the_shutdown_timeout_gets_an_error(base, english, monkeypatch):
    arrived, release, encode = threading.Semaphore(0), threading.Event(), ModelRunner.encode

    def encode_when_released(runner, requests):
        arrived.release()
        release.wait(60)
        return encode(runner, requests)

    monkeypatch.setattr(ModelRunner, "encode", encode_when_released)
    monkeypatch.setattr("streaming.server.transport.SHUTDOWN_TIMEOUT_S", 0.2)
    with ThreadPoolExecutor() as threads:
        with run_test_server(base) as site:
            messages = threads.submit(stream_frames, site, [encode_pcm(english[:RATE])])
            arrived.acquire(timeout=60)
            response = threads.submit(post_upload, site, ENGLISH.read_bytes())
            arrived.acquire(timeout=60)
        release.set()
        assert parse_error(response.result())[:2] == (503, "stopping")
        assert [(message["code"], "heard_s" in message) for message in messages.result()] == [
            ("stopping", False)
        ]


@pytest.fixture(params=[MemoryError, RuntimeError])
def failing_audio(request, english, monkeypatch):
    """Speech with samples at full scale, on which the encoder is patched to fail in any batch."""
    encode = ModelRunner.encode

    def encode_or_fail(runner, requests):
        if any(encode_request.source.waveform.max() > 0.999 for encode_request in requests):
            raise request.param("on purpose")
        return encode(runner, requests)

    monkeypatch.setattr(ModelRunner, "encode", encode_or_fail)
    return (english * 50).clip(-1, 1)


def test_batch_error_ends_only_the_stream_or_upload_that_caused_it(
    failing_audio, site, english, tmp_path, caplog
):
    with ThreadPoolExecutor() as threads:
        others = [threads.submit(assert_transcribed, site, english / 2) for _ in range(2)]
        with open_stream(site) as socket:
            socket.send(encode_pcm(failing_audio))
            assert (read_until(socket)[-1]["code"], socket.close_code) == ("internal", 1011)
        response = post_upload(site, write_audio(tmp_path / "a.wav", failing_audio).read_bytes())
        assert parse_error(response)[:2] == (500, "internal")
        assert [other.result() for other in others] == [None, None]
    assert "on purpose" in caplog.text


def test_kv_cache_allocation_failure_fails_one_request_and_the_next_succeeds(
    base, site, english, monkeypatch
):
    def raise_memory_error(cache, slots):
        raise MemoryError

    with monkeypatch.context() as patch:
        patch.setattr(KVCache, "reserve_slots", raise_memory_error)
        with open_stream(site) as socket:
            socket.send(encode_pcm(english) * 20)
            assert read_until(socket)[-1]["code"] == "internal"
    assert_transcribed(site, english)


def test_disconnected_clients_free_their_slots_and_a_stalled_one_gets_its_last_words(
    site, admission, english
):
    def send_and_disconnect(frames):
        with open_stream(site, {"close_timeout": 0}) as socket:
            for frame in frames:
                socket.send(frame)
            socket.socket.shutdown(2)

    with ThreadPoolExecutor() as threads, open_stream(site) as stalled:
        stalled.send(encode_pcm(english[: round(2.9 * RATE)]))
        healthy_stream = threads.submit(assert_transcribed, site, english)
        list(
            threads.map(
                send_and_disconnect,
                [[], [b"\0"], [encode_pcm(english[: 4 * RATE])], [encode_pcm(english) * 90]],
            )
        )
        healthy_stream.result()
        messages = read_until(stalled, lambda message: message["type"] == "segment")
        wait_until(lambda: admission.session_count == 1)
    assert normalize_words(get_committed_text(messages)) == "good morning and welcome to the meeting"


def test_frame_sizes_do_not_affect_the_transcript(site, english):
    pcm = encode_pcm(english)
    edges = np.cumsum(np.random.default_rng(0).choice([0, 1, 2, 3, 7, 255, 1001], 4000))
    frames = [bytes(frame) for frame in np.split(np.frombuffer(pcm, np.uint8), edges)]
    assert compute_wer(ENGLISH_TEXT, get_committed_text(stream_frames(site, [*frames, b"\1"]))) < 5


def test_flood_of_empty_frames_does_not_block_another_stream(site, english):
    is_finished = threading.Event()

    def send_empty_frames():
        with open_stream(site, {"close_timeout": 0}) as socket, suppress(OSError, ConnectionClosed):
            socket.socket.sendall(b"\x82\x80\0\0\0\0" * 200_000)  # 40 s of them
            socket.send(END)
            sent.set()
            is_finished.wait(90)
            with pytest.raises(TimeoutError):
                socket.recv(0)
            socket.socket.shutdown(2)
            return "unfinished"

    with ThreadPoolExecutor() as threads:
        sent, flooding = threading.Event(), threads.submit(send_empty_frames)
        sent.wait(60)
        assert_transcribed(site, english)
        is_finished.set()
        assert flooding.result() == "unfinished"


def test_full_disk_fails_a_large_upload_but_not_a_small_one(english, tmp_path):
    with run_serve_command("--model", "tiny") as server:
        resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (1000, 1000))
        large = write_audio(tmp_path / "a.wav", np.tile(english, 8)).read_bytes()
        assert parse_error(post_upload(server.site, large))[:2] == (507, "storage")
        assert compute_wer(ENGLISH_TEXT, post_upload(server.site, ENGLISH.read_bytes()).json()["text"]) < 10


def test_batch_error_fails_only_the_file_that_caused_it(failing_audio, english, tmp_path):
    files = write_audio(tmp_path / "a.wav", failing_audio), write_audio(tmp_path / "b.wav", english / 2)
    result = call_st("translate", *files, "--target", "en", "--model", "tiny", "--output", f"{tmp_path}/out/")
    assert_cli_error(result, "a.wav failed at 0 s")
    assert [compute_wer(ENGLISH_TEXT, file.read_text()) < 10 for file in (tmp_path / "out").iterdir()] == [
        True
    ]


def test_streamed_upload_that_fails_halfway_ends_with_an_error_event(failing_audio, site, english, tmp_path):
    audio = np.concatenate([english / 2, make_silence(130), failing_audio])
    response = post_upload(site, write_audio(tmp_path / "a.wav", audio).read_bytes(), stream="true")
    *deltas, last = (json.loads(line[6:]) for line in response.text.splitlines() if line.startswith("data: "))
    assert compute_wer(ENGLISH_TEXT, "".join(event["delta"] for event in deltas)) < 5
    assert last["error"]["code"] == "internal"
