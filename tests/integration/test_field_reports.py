"""Regression tests, on real speech, for failures that users of other live subtitlers report.

docs/robustness.md lists them in the same order.
"""

import json
import shutil
import time
import tracemalloc
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise

import jiwer
import numpy as np
import pytest
import regex
from py3langid import classify

import st
from benchmarks.conditions import mix_at_snr
from benchmarks.passage import Passage
from st.audio.samples import Clip, encode_pcm
from st.audio.segmenter import UTTERANCE_PAUSES, Segmenter
from st.audio.vad import VAD_WINDOW_SIZE, VoiceDetector
from st.models.checkpoint import find_checkpoint
from streaming.runtime.admission import AdmissionController
from tests.support.meetings import Meeting
from tests.support.recordings import (
    RATE,
    REAL_DATA_DIRECTORY,
    collect_timed_events,
    compute_mean_commit_time_s,
    compute_wer,
    filter_segments,
    join_committed_text,
    load_sentences,
    make_silence,
    needs_real_speech,
    normalize_words,
    read_audio,
    split_chunks,
)
from tests.support.servers import run_test_server
from tests.support.streams import (
    END,
    START,
    get_committed_text,
    get_last_reply,
    open_stream,
    read_until,
    stream_frames,
)

pytestmark = needs_real_speech


@pytest.fixture(scope="module")
def server_url(whisper):
    with run_test_server(whisper, admission=AdmissionController(max_streams=3)) as server_url:
        yield server_url


@pytest.fixture(scope="module")
def sentence():
    """Return the shortest English sentence that lasts over 4.5 s."""
    candidates = [candidate for candidate in load_sentences("en-2") if candidate.speech_s > 4.5]
    return min(candidates, key=lambda candidate: candidate.speech_s)


@pytest.fixture(scope="module")
def spoken_word(whisper):
    """Return the text and the samples of one English word."""
    samples = load_sentences("en-2")[0].samples
    segments = whisper.translate(Clip(samples), "en", "en").segments
    word = [word for segment in segments for word in segment.words][-2]
    return normalize_words(word.text), samples[round(word.start_s * RATE) : round(word.end_s * RATE)]


@pytest.fixture(scope="module")
def checkpoint_copy(tmp_path_factory):
    """Return a local copy of Whisper tiny. Tests share it, so that its weights are exported only once."""
    return shutil.copytree(find_checkpoint("tiny").directory, tmp_path_factory.mktemp("checkpoint") / "tuned")


def stream_events(system, samples, target="en", source=None):
    return list(system.stream(split_chunks(samples, 0.5), target, source))


def translate_live_and_file(system, samples, target="en", source=None):
    """Return the segments for `samples` as a live stream and as a file, which run concurrently."""
    with ThreadPoolExecutor() as executor:
        file_result = executor.submit(system.translate, Clip(samples), target, source)
        events = stream_events(system, samples, target, source)
        return filter_segments(events, target), file_result.result().segments


def join_text(segments):
    return " ".join(segment.text for segment in segments)


def detect_language(text):
    return classify(text)[0]


def test_non_speech_gives_no_text(whisper):
    hiss = np.random.default_rng(0).normal(0, 0.05, 20 * RATE).astype(np.float32)
    session = whisper.submit(whisper.open_session("en")).result()
    for chunk in split_chunks(np.concatenate([make_silence(20), hiss]), 1):
        with pytest.raises(StopIteration) as finished:  # the job ends without a request to the model
            next(session.feed(chunk))
        assert finished.value.value == []

    music, noises = (
        read_audio(REAL_DATA_DIRECTORY / "nonspeech" / f"{name}.opus") for name in ("music", "noises")
    )
    times = np.arange(len(noises))
    pitch_shifted = [np.interp(np.arange(0, len(noises), step), times, noises) for step in (0.5, 0.8, 1.6)]
    sounds = np.concatenate([music, noises, *pitch_shifted], dtype=np.float32)
    assert Segmenter(VoiceDetector(), UTTERANCE_PAUSES).push(sounds)  # the VAD takes some of it for speech
    with ThreadPoolExecutor() as executor:
        file_result = executor.submit(whisper.translate, Clip(sounds), "en")
        assert stream_events(whisper, sounds) == []
    assert file_result.result().text == ""


def test_loud_music_starts_no_loop_and_the_next_sentence_is_right(whisper, sentence):
    speech = Passage.join(load_sentences("en-1"), 12)
    noisy_speech = mix_at_snr(
        speech.samples, read_audio(REAL_DATA_DIRECTORY / "nonspeech/music.opus"), snr_db=-8
    )
    audio = np.concatenate([noisy_speech / np.abs(noisy_speech).max(), make_silence(1), sentence.samples])
    for segments in translate_live_and_file(whisper, audio, "en", "en"):
        words, count = normalize_words(join_text(segments)).split(), len(sentence.reference.split())
        assert len(words) < 1.3 * len(speech.reference.split()) + count
        assert compute_wer(sentence.reference, " ".join(words[-count:])) < 20


def test_word_repeated_thirty_times_is_kept_and_starts_no_loop(whisper, sentence, spoken_word):
    word_text, sound = spoken_word
    audio = np.concatenate(
        [*[np.concatenate([sound, make_silence(0.15)])] * 30, make_silence(0.3), sentence.samples]
    )
    for segments in translate_live_and_file(whisper, audio, "en", "en"):
        words, count = normalize_words(join_text(segments)).split(), len(sentence.reference.split())
        assert words.count(word_text) == pytest.approx(30, abs=3)
        assert compute_wer(sentence.reference, " ".join(words[-count:])) < 20


def read_excerpt(talk_name, start_s, end_s):
    """Return the talk up to `end_s`, silent before `start_s`, so that updates align with the whole talk's."""
    samples = read_audio(REAL_DATA_DIRECTORY / "talks" / talk_name / f"{talk_name}.opus")[
        : round(end_s * RATE)
    ]
    samples[: round(start_s * RATE)] = 0
    return samples


def translate_at_chunk_sizes(system, samples, chunk_sizes_s):
    """Return the words of a live German to English translation for each size. The streams share batches."""

    def translate(chunk_s):
        events = list(system.stream(split_chunks(samples, chunk_s), "en", "de"))
        return normalize_words(join_committed_text(events, "en")).split()

    with ThreadPoolExecutor() as executor:
        return list(executor.map(translate, chunk_sizes_s))


def test_live_translation_repeats_no_phrase_that_was_said_once(whisper):
    for words in translate_at_chunk_sizes(whisper, read_excerpt("de-1", 20, 30), [0.02, 0.2]):
        assert not regex.search(r"\b((?:\w+ ){3,})\1", " ".join(words) + " ")  # a phrase, and its copy
        assert max(Counter(zip(words, words[1:], words[2:], strict=False)).values()) < 3
        assert {"house", "open"} <= {word.removesuffix("s") for word in words}  # the first and last clauses


def test_live_translation_keeps_a_clause_with_low_confidence(whisper):
    for words in translate_at_chunk_sizes(whisper, read_excerpt("de-wiki", 19.2, 26), [0.1, 0.5]):
        assert {"everything", "water", "dinosaur"} <= set(words)


def test_talk_without_pauses_is_segmented_with_no_word_lost_or_duplicated(whisper):
    talk = Passage.join(load_sentences("en-2")[3:], 60)
    voiced = np.array(VoiceDetector()(talk.samples)) > 0.5
    gapless = talk.samples[: len(voiced) * VAD_WINDOW_SIZE].reshape(-1, VAD_WINDOW_SIZE)[voiced].ravel()
    for segments in translate_live_and_file(whisper, gapless, "en", "en"):
        assert len(segments) > 1
        assert all(segment.end_s - segment.start_s < 30 for segment in segments)
        assert compute_wer(talk.reference, join_text(segments)) < 10
        errors = jiwer.process_words(
            normalize_words(talk.reference), normalize_words(join_text(segments))
        ).alignments[0]
        miscount_indices = [error.hyp_start_idx for error in errors if error.type in ("insert", "delete")]
        cuts = np.cumsum([len(normalize_words(segment.text).split()) for segment in segments[:-1]])
        assert [index for index in miscount_indices if np.abs(cuts - index).min() <= 1] == []


def test_lag_and_memory_do_not_grow_through_a_meeting(whisper, sentence):
    """`python -m benchmarks soak` checks the same for two hours in real time."""
    samples = np.pad(sentence.samples, (0, 8 * RATE - len(sentence.samples)))
    session, rounds = whisper.submit(whisper.open_session("en", "en")).result(), []
    tracemalloc.start()
    for _ in range(6):
        chunk_events = [whisper.submit(session.feed(chunk)).result() for chunk in split_chunks(samples, 0.5)]
        timed_events = [(index / 2, event) for index, events in enumerate(chunk_events) for event in events]
        rounds.append((compute_mean_commit_time_s(timed_events, "en"), tracemalloc.get_traced_memory()[0]))
    tracemalloc.stop()
    (early_s, early_bytes), (late_s, late_bytes) = rounds[1], rounds[-1]
    assert late_s == pytest.approx(early_s, abs=0.3)
    assert late_bytes - early_bytes < 100_000  # one round's audio has 512,000 bytes


@pytest.mark.parametrize(
    ("talk", "target"), [("en-2", "en"), ("de-2", "en")], ids=["transcript", "translation"]
)
def test_five_silent_minutes_change_neither_lag_nor_language(talk, target, whisper):
    speech = Passage.join(load_sentences(talk), 5).samples
    audio = np.concatenate([np.pad(speech, (0, 320 * RATE - len(speech))), speech, make_silence(3)])
    timed_events = collect_timed_events(whisper, audio, target, chunk_s=0.5)
    first = [(time_s, event) for time_s, event in timed_events if time_s < len(speech) / RATE + 3]
    second = [(time_s - 320, event) for time_s, event in timed_events if time_s > 320]
    assert len(first) + len(second) == len(timed_events)  # no event is delayed into the silence
    assert compute_mean_commit_time_s(second, target) == pytest.approx(
        compute_mean_commit_time_s(first, target), abs=0.5
    )
    before, after = (join_committed_text([event for _, event in part], target) for part in (first, second))
    assert compute_wer(before, after) < 30
    assert detect_language(after) == target


@pytest.mark.parametrize("talk", ["en-2", "de-2"], ids=["transcript", "translation"])
def test_stream_resumes_after_a_period_without_frames(talk, server_url):
    speech = load_sentences(talk)[0]
    audio = speech.samples[: round(speech.speech_s * RATE)]
    with open_stream(server_url, source=talk[:2]) as socket:
        parts = []
        for _ in range(2):
            for chunk in split_chunks(audio):
                socket.send(encode_pcm(chunk))
            parts.append(get_committed_text(read_until(socket, lambda message: message["type"] == "segment")))
    assert compute_wer(*parts) < 50
    assert list(map(detect_language, parts)) == ["en", "en"]


def test_flooding_clients_do_not_block_a_live_stream(server_url, sentence):
    """`python -m benchmarks neighbours` measures the lag in this situation."""
    long_audio = encode_pcm(np.tile(sentence.samples, 1000 * RATE // len(sentence.samples)))
    socket_options = {"close_timeout": 0, "max_queue": 1}
    with (
        open_stream(server_url, socket_options) as sender,
        open_stream(server_url, socket_options) as non_reader,
        open_stream(server_url) as speaker,
    ):
        sender.send(long_audio), non_reader.send(long_audio)
        refusal = get_last_reply(server_url, START)
        for chunk in split_chunks(sentence.samples):
            speaker.send(encode_pcm(chunk))
            time.sleep(0.1)
        messages = read_until(speaker, lambda message: message.get("committed"))  # while the stream is open
        speaker.send(END)
        messages += read_until(speaker)
        sender.socket.shutdown(2), non_reader.socket.shutdown(2)
    assert (refusal["code"], "has 3 streams and no capacity" in refusal["message"]) == ("busy", True)
    assert compute_wer(sentence.reference, get_committed_text(messages)) < 20


def test_multi_token_characters_are_never_sent_in_part(whisper):
    """Whisper writes Chinese for German speech if the source is given as Chinese."""
    timed_events = collect_timed_events(
        whisper, Passage.join(load_sentences("de-2"), 8).samples, "zh", "zh", chunk_s=0.5
    )
    texts = [event for _, event in timed_events if isinstance(event, st.Text)]
    committed_text, model = join_committed_text(texts, "zh"), whisper.create_router().recognizer.model
    assert "\ufffd" not in "".join(event.committed + event.pending for event in texts)
    assert any(
        "\ufffd" in model.vocabulary.decode([token]) for token in model.tokenize_target(committed_text)
    )
    assert sum(bool(regex.match(r"\p{Han}", event.committed)) for event in texts) > 3


def test_committed_text_never_changes_and_pending_text_can(whisper):
    events = stream_events(whisper, Passage.join(load_sentences("de-2"), 12).samples, ["de", "en"], "de")
    for lang in ("de", "en"):
        texts = [event for event in events if isinstance(event, st.Text) and event.lang == lang]
        for segment in filter_segments(events, lang):
            segment_events = [event for event in texts if event.segment == segment.segment]
            assert join_committed_text(segment_events, lang).strip() == segment.text
            assert segment_events[-1].pending == ""
        assert any(
            not (later.committed + later.pending).startswith(earlier.pending)
            for earlier, later in pairwise(texts)
        )


def test_source_language_is_detected_per_utterance_but_not_from_one_word(whisper, spoken_word):
    german, french = load_sentences("de-1")[:2], load_sentences("fr-wiki")[0]
    short = replace(german[0], samples=spoken_word[1], speech_s=0.5)
    turns = [german[0], french, german[1], short, german[0]]
    talk = Passage.join(replace(turn, samples=np.pad(turn.samples, (0, RATE))) for turn in turns)
    start_s, end_s = talk.spans_s[1]
    for segments in translate_live_and_file(whisper, talk.samples):
        assert [segment.source for segment in segments] == [
            "fr" if start_s < segment.end_s < end_s + 1 else "de" for segment in segments
        ]
        assert {
            detect_language(join_text(segment for segment in segments if segment.source == source))
            for source in ("de", "fr")
        } == {"en"}


def test_language_spellings_are_equivalent(server_url):
    audio = [encode_pcm(load_sentences("de-2")[0].samples[: 3 * RATE])]
    replies = [
        stream_frames(server_url, audio, source=spelling, targets=[spelling])
        for spelling in ("de", "DE", "de-DE", "deu", "German")
    ]
    assert {(messages[-2]["source"], messages[-2]["lang"]) for messages in replies} == {("de", "de")}
    assert all(
        compute_wer(get_committed_text(replies[0], "de"), get_committed_text(messages, "de")) < 30
        for messages in replies
    )
    assert get_last_reply(server_url, START | {"source": "zh-CN", "targets": ["zh"]}, END) == {"type": "done"}
    assert "da, de, el, en" in get_last_reply(server_url, START | {"source": "Elvish"})["message"]


@pytest.mark.parametrize("has_heads", [True, False])
def test_local_checkpoint_streams_with_or_without_alignment_heads(has_heads, sentence, checkpoint_copy):
    generation = find_checkpoint("tiny").read_json("generation_config.json")
    if not has_heads:
        del generation["alignment_heads"]
    (checkpoint_copy / "generation_config.json").write_text(json.dumps(generation))
    timed_events = collect_timed_events(
        st.load(model=checkpoint_copy, device="cpu"), sentence.samples, "en", "en"
    )
    assert (
        compute_wer(sentence.reference, join_committed_text([event for _, event in timed_events], "en")) < 25
    )
    assert compute_mean_commit_time_s(timed_events, "en") < sentence.speech_s - 0.5


def test_each_caption_has_its_speakers_name(server_url):
    talks = {"Left": load_sentences("en-2")[0], "Right": load_sentences("en-wiki")[0]}
    meeting = Meeting(server_url, languages="en")
    with meeting.connect_viewer("en") as viewer, ThreadPoolExecutor() as executor:
        list(executor.map(lambda name: meeting.send_speech(talks[name].samples, name), talks))
        meeting.end()
        lines = viewer.read_until_ended().lines.values()
    for name, talk in talks.items():
        assert (
            compute_wer(talk.reference, "".join(line["text"] for line in lines if line["speaker"] == name))
            < 20
        )
