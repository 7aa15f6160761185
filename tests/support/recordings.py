"""Test recordings, and helpers that read, write, stream and score audio."""

import re
from functools import cache

import av
import jiwer
import numpy as np
import pytest

from benchmarks.passage import read_sentences
from benchmarks.talks import Talk
from st.audio.recording import Recording
from st.events import Segment, Text
from streaming import SAMPLE_PATH
from tests.support.paths import ROOT, TEST_DATA

RATE = 16_000
GERMAN = SAMPLE_PATH
ENGLISH = TEST_DATA / "english.opus"
ENGLISH_TEXT = ENGLISH.with_suffix(".txt").read_text().strip()

REAL_DATA_DIRECTORY = ROOT.parent / "shared" / "data"
needs_real_speech = pytest.mark.skipif(
    not REAL_DATA_DIRECTORY.is_dir(), reason="needs the real recordings in ../shared/data"
)


def read_audio(path):
    return np.concatenate(list(Recording(path).blocks(60)))


def read_talk(name):
    return read_audio(REAL_DATA_DIRECTORY / "talks" / name / f"{name}.opus")


def read_reference(name, lang):
    return (REAL_DATA_DIRECTORY / "talks" / name / f"text.{lang}").read_text()


def make_silence(seconds):
    return np.zeros(round(seconds * RATE), np.float32)


def split_chunks(samples, chunk_s=0.1):
    size = round(chunk_s * RATE)
    return [samples[start : start + size] for start in range(0, len(samples), size)]


def write_audio(path, samples, codec="pcm_s16le", rate=RATE, start_s=0, video=False, options=None):
    """Encode `samples`, [samples] or [channels, samples] at 16 kHz, to `path` at the sample rate `rate`.

    The audio starts at the timestamp `start_s`. `video` adds a video stream, and `codec=None` omits the
    audio.
    """
    samples = np.atleast_2d(samples).astype(np.float32)
    layout = {1: "mono", 2: "stereo", 6: "5.1"}[len(samples)]
    with av.open(str(path), "w", options=options) as file:
        video_stream = file.add_stream("mpeg4", rate=1, width=32, height=32) if video else None
        codec_options = (
            {"aac_coder": "twoloop"} if codec == "aac" else None
        )  # the default coder can hang after silence
        audio_stream = (
            file.add_stream(codec, rate=rate, layout=layout, options=codec_options) if codec else None
        )
        if video_stream:
            for _ in range(3):
                file.mux(video_stream.encode(av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8))))
            file.mux(video_stream.encode(None))
        if audio_stream:
            for start in range(0, samples.shape[1], 1600):
                frame = av.AudioFrame.from_ndarray(samples[:, start : start + 1600].copy(), "fltp", layout)
                frame.sample_rate, frame.pts = RATE, start + start_s * RATE
                file.mux(audio_stream.encode(frame))
            file.mux(audio_stream.encode(None))
    return path


def normalize_words(text):
    """Return `text` in lower case, without punctuation."""
    return " ".join(re.sub(r"[^\w\s]", " ", re.sub("['’]", "", text.lower())).split())


def compute_wer(reference, text):
    """Return the word error rate of `text` in percent, ignoring case and punctuation."""
    return 100 * jiwer.wer(normalize_words(reference), normalize_words(text))


def join_committed_text(events, lang):
    return "".join(event.committed for event in events if isinstance(event, Text) and event.lang == lang)


def filter_segments(events, lang):
    return [event for event in events if isinstance(event, Segment) and event.lang == lang]


def collect_timed_events(system, samples, /, *arguments, chunk_s=0.1, **options):
    """Stream `samples` through `system`, and return (seconds of audio fed so far, event) pairs."""
    chunk_sizes = []

    def generate_chunks():
        for chunk in split_chunks(samples, chunk_s):
            chunk_sizes.append(len(chunk))
            yield chunk

    return [
        (len(chunk_sizes) * chunk_s, event)
        for event in system.stream(generate_chunks(), *arguments, **options)
    ]


def compute_mean_commit_time_s(timed_events, lang):
    """Return the mean time at which a character in `lang` was committed."""
    texts = [
        (time_s, event) for time_s, event in timed_events if isinstance(event, Text) and event.lang == lang
    ]
    return np.average([time_s for time_s, _ in texts], weights=[len(event.committed) for _, event in texts])


@cache
def load_sentences(name, lang=None):
    """Return the sentences of the talk `name`, with references in `lang` or else in the spoken language."""
    return read_sentences(Talk(REAL_DATA_DIRECTORY / "talks" / name), lang or name[:2])
