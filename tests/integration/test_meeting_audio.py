"""Real speech under simulated meeting conditions: words may be misrecognized, but none is omitted."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from benchmarks.conditions import CONDITIONS, find_omitted_phrases
from st.audio.samples import Clip
from tests.support.recordings import (
    compute_wer,
    join_committed_text,
    load_sentences,
    needs_real_speech,
    split_chunks,
    write_audio,
)

pytestmark = needs_real_speech


@pytest.fixture(scope="module")
def sentences():
    """Return about 20 s of sentences in which two voices alternate."""
    first_voice, second_voice = (
        [sentence for sentence in load_sentences(talk) if 3.5 < sentence.speech_s < 6.5]
        for talk in ("en-2", "en-1")
    )
    return [first_voice[0], second_voice[0], first_voice[1], second_voice[1]]


@pytest.fixture(scope="module")
def transcripts(whisper, sentences):
    """Transcribe each (condition, mode) concurrently, so that they share batches, and return the futures."""

    def transcribe(condition, mode):
        samples = CONDITIONS[condition](sentences).samples
        if mode == "file":
            return whisper.translate(Clip(samples), "en").text
        return join_committed_text(list(whisper.stream(split_chunks(samples, 0.5), "en")), "en")

    with ThreadPoolExecutor(18) as executor:
        return {
            (condition, mode): executor.submit(transcribe, condition, mode)
            for condition in CONDITIONS
            for mode in ("file", "live")
        }


@pytest.mark.parametrize("mode", ["file", "live"])
@pytest.mark.parametrize("condition", CONDITIONS)
def test_no_speech_is_dropped(condition, mode, sentences, transcripts):
    reference = " ".join(sentence.reference for sentence in sentences)
    text = transcripts[condition, mode].result()
    max_lost_words = 5 if "overlap" in condition else 0  # in a second of overlapping voices
    assert [
        words for words in find_omitted_phrases(reference, text) if len(words.split()) > max_lost_words
    ] == []
    assert compute_wer(reference, text) < 30


@pytest.mark.parametrize("right_gain", [0, -1], ids=["silent", "inverted"])
def test_stereo_at_8_khz_with_a_defective_channel_is_transcribed(right_gain, whisper, sentences, tmp_path):
    talk = CONDITIONS["clean"](sentences[:2])
    path = write_audio(tmp_path / "a.wav", np.stack([talk.samples, right_gain * talk.samples]), rate=8000)
    assert compute_wer(talk.reference, whisper.translate(path, "en").text) < 15


def test_translation_covers_a_quiet_voice_between_loud_ones(whisper):
    talk = CONDITIONS["every second voice 30 dB down"](load_sentences("de-2")[:3])
    segments = whisper.translate(Clip(talk.samples), "en", "de").segments
    midpoints_s = [(word.start_s + word.end_s) / 2 for segment in segments for word in segment.words]
    assert all(sum(start_s < time_s < end_s for time_s in midpoints_s) > 4 for start_s, end_s in talk.spans_s)
