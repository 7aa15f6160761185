"""Synthesizes a dub: a transcript's speech, with each sentence starting when it did in the recording."""

import math
import os
import wave
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import BinaryIO

from st.events import Segment, Spoken, Word
from st.text.sentences import is_sentence_end
from st.text.transcript import Transcript
from st.tts.voice import MAX_SPEED, Voice, select_speakable_segments

_SPLIT_PAUSE_S = 1.0  # a longer pause splits a sentence into two utterances
_MAX_UTTERANCE_S = 20
_MIN_GAP_S = 0.12  # of silence between two utterances
_PIPER_SPEED_GAIN = 1.4  # a Piper voice's audio shortens by less than the requested speed


def write_dub(transcript: Transcript, voice: Voice, file: BinaryIO, duration_s: float = 0) -> None:
    """Write `transcript`, spoken by `voice`, to `file` as 16-bit mono WAV that lasts at least `duration_s`.

    A sentence that would overlap the next one is spoken faster, up to `MAX_SPEED`.
    """
    if voice.reads_text:
        words = [word for segment in transcript.segments for word in segment.words]
        utterances = [
            Segment.from_words(voice.lang, 0, "", utterance)
            for utterance in _split_utterances(words, voice.lang)
        ]
    else:
        utterances = select_speakable_segments(transcript.segments, voice)
    starts_s = [utterance.start_s for utterance in utterances]
    ends_s = [*starts_s[1:], duration_s or math.inf]

    def synthesize_to_fit(utterance: Segment, start_s: float, end_s: float) -> Spoken:
        """Synthesize `utterance`, and again at a higher speed if it would not end before `end_s`."""
        natural = voice.say(utterance)
        excess_ratio = natural.duration_s / max(_MIN_GAP_S, end_s - start_s - _MIN_GAP_S) - 1
        speed = 1 + excess_ratio * (_PIPER_SPEED_GAIN if voice.reads_text else 1)
        return voice.say(utterance, min(speed, MAX_SPEED)) if excess_ratio > 0 else natural

    executor = ThreadPoolExecutor(os.cpu_count())
    try:
        with wave.open(file, "wb") as writer:
            writer.setparams((1, 2, voice.sample_rate, 0, "NONE", ""))
            results = executor.map(synthesize_to_fit, utterances, starts_s, ends_s)
            for start_s, spoken in zip(starts_s, results, strict=True):
                earliest_start_s = writer.tell() / voice.sample_rate + _MIN_GAP_S if writer.tell() else 0
                _write_silence(writer, until_s=max(start_s, earliest_start_s))
                writer.writeframesraw(spoken.audio)
            _write_silence(writer, until_s=duration_s)
    finally:
        executor.shutdown(cancel_futures=True)


def _split_utterances(words: Sequence[Word], lang: str) -> Iterator[Sequence[Word]]:
    """Split `words` at sentence ends and long pauses, and before a part exceeds `_MAX_UTTERANCE_S`."""
    start = 0
    for index, (word, next_word) in enumerate(pairwise(words), 1):
        is_long = next_word.end_s - words[start].start_s > _MAX_UTTERANCE_S
        if (
            is_long
            or next_word.start_s - word.end_s > _SPLIT_PAUSE_S
            or is_sentence_end(word.text, next_word.text, lang)
        ):
            yield words[start:index]
            start = index
    if words:
        yield words[start:]


def _write_silence(writer: wave.Wave_write, until_s: float) -> None:
    """Append silence until the audio of `writer` lasts `until_s`, at most one second in each write."""
    sample_rate = writer.getframerate()
    for remaining_count in range(round(until_s * sample_rate) - writer.tell(), 0, -sample_rate):
        writer.writeframesraw(bytes(2 * min(remaining_count, sample_rate)))
