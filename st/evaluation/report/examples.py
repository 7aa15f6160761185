"""The report's example sentences, with their audio and the emission time of each word."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import av
import numpy as np
from rapidfuzz.distance import Indel

from st.audio.samples import SAMPLE_RATE, Samples
from st.audio.spans import Span, read_spans
from st.errors import AudioError
from st.evaluation.comparison import ComparedResult, Comparison
from st.evaluation.data.test_set import TestSet
from st.evaluation.metrics.output import SystemOutput
from st.evaluation.metrics.units import normalize_text, split_units
from st.evaluation.report.charts import assign_colors
from st.evaluation.scoring.result import Result

_MAX_EXAMPLE_COUNT = 20
_MAX_AUDIO_S = 60


class TextSpan(NamedTuple):
    text: str
    highlight: str  # a CSS class, for words that differ: `correct` if a reference has them, else `incorrect`


class ExampleOutput(NamedTuple):
    """One run's output for an example."""

    name: str
    color_index: int
    chrf: float
    spans: list[TextSpan]
    speech_transcript: str | None  # only if it differs from the text
    audio_url: str  # a data URL, or empty


class TimelineTrack(NamedTuple):
    name: str
    color_index: int
    emissions: list[tuple[float, str]]  # seconds from the sentence's start, and the words committed then


@dataclass(frozen=True)
class Example:
    id: str
    transcript: str
    references: list[str]
    outputs: list[ExampleOutput]
    audio_url: str  # a data URL, or empty
    duration_s: float
    tracks: list[TimelineTrack]


def build_examples(
    comparison: Comparison, text_entries: Sequence[ComparedResult], timeline_entries: Sequence[ComparedResult]
) -> list[Example]:
    """Return the sentences on which `text_entries` differ most, or the worst ones of a single system.

    Each example shows the text of the `text_entries`, and a timeline track for the `timeline_entries`.
    """
    test_set, colors, examples = comparison.test_set, assign_colors(comparison), []
    indices = _select_sentences(text_entries, len(test_set.rows))
    audio_urls = _encode_source_audio(test_set, indices)
    for index in indices:
        row = test_set.rows[index]
        references = [reference_set[index] for reference_set in test_set.reference_sets]
        texts = [entry.result.texts[index] for entry in text_entries]
        outputs = [
            ExampleOutput(
                entry.name,
                colors[entry.result.run.system],
                _compute_sentence_chrf(entry.result, index),
                _highlight_differences(text, texts, references, test_set.target),
                _get_differing_speech_transcript(entry.result, index),
                _encode_speech_output(entry.result, index),
            )
            for entry, text in zip(text_entries, texts, strict=True)
        ]
        tracks = [
            TimelineTrack(
                entry.name,
                colors[entry.result.run.system],
                _list_emissions(entry.result.sentences[index], test_set.target),
            )
            for entry in timeline_entries
        ]
        duration_s = max(result.sentences[index].duration_ms or 0 for result in comparison.results) / 1000
        examples.append(
            Example(
                row.id, row.transcript, references, outputs, audio_urls.get(index, ""), duration_s, tracks
            )
        )
    return examples


def _select_sentences(entries: Sequence[ComparedResult], sentence_count: int) -> list[int]:
    """Return the indices of the sentences with the widest range of chrF, or the lowest for one system."""
    results = [entry.result for entry in entries if not entry.result.run.is_oracle]

    def compute_priority(index: int) -> float:
        scores = [_compute_sentence_chrf(result, index) for result in results]
        return max(scores) - min(scores) if len(scores) > 1 else -scores[0]

    return sorted(range(sentence_count), key=compute_priority, reverse=True)[:_MAX_EXAMPLE_COUNT]


def _compute_sentence_chrf(result: Result, index: int) -> float:
    """Return the chrF of one sentence: that of its speech if `result` has speech, else that of its text."""
    return (result.statistics.get("asr_chrf") or result.statistics["chrf"]).compute_score([index])


def _highlight_differences(
    text: str, all_texts: Sequence[str], references: Sequence[str], lang: str
) -> list[TextSpan]:
    """Split `text` into spans, highlighting the words that not all of `all_texts` share.

    If `text` is the only one, highlight the words that align with none of the `references`.
    """

    def normalize_units(sentence: str) -> list[str]:
        return [normalize_text(unit) for unit in split_units(sentence, lang)]

    def find_shared_indices(other: str) -> set[int]:
        blocks = Indel.editops(units, normalize_units(other)).as_matching_blocks()
        return {index for block in blocks for index in range(block.a, block.a + block.size)}

    units = normalize_units(text)
    if len(all_texts) > 1:
        shared_indices = set.intersection(*map(find_shared_indices, all_texts))
    else:
        shared_indices = set.union(*map(find_shared_indices, references))
    reference_units = {unit for reference in references for unit in normalize_units(reference)}
    highlights = (
        "" if index in shared_indices else "correct" if unit in reference_units else "incorrect"
        for index, unit in enumerate(units)
    )
    groups = groupby(zip(split_units(text, lang), highlights, strict=True), itemgetter(1))
    return [TextSpan("".join(unit for unit, _ in group), highlight) for highlight, group in groups]


def _get_differing_speech_transcript(result: Result, index: int) -> str | None:
    """Return the ASR transcript of a sentence's speech, if it has one that differs from its text."""
    if not result.speech_transcripts:
        return None
    transcript = result.speech_transcripts[index]
    return transcript if normalize_text(transcript) != normalize_text(result.texts[index]) else None


def _list_emissions(sentence: SystemOutput, lang: str) -> list[tuple[float, str]]:
    """Return (seconds, text) for each group of words committed together, and for the speech's two ends."""
    times_ms = sentence.elapsed_ms or sentence.delays_ms or []
    groups = groupby(zip(times_ms, split_units(sentence.text, lang), strict=False), itemgetter(0))
    words = [(time_ms, "".join(unit for _, unit in group).strip()) for time_ms, group in groups]
    speech_marks = zip(sentence.sound_ms or (), ("♪ starts", "♪ ends"), strict=False)
    return [(time_ms / 1000, text) for time_ms, text in sorted([*words, *speech_marks])]


def _encode_speech_output(result: Result, index: int) -> str:
    """Return a data URL of the speech output for one sentence, or "" if there is none."""
    samples = next(read_spans([Span(str(result.speech_files[index]))])) if result.speech_files else None
    return _encode_data_url(samples) if isinstance(samples, np.ndarray) else ""


def _encode_source_audio(test_set: TestSet, sentence_indices: Sequence[int]) -> dict[int, str]:
    """Return a data URL of each sentence's audio, by index.

    Unreadable recordings are omitted, because another toolkit's text can be scored without them.
    """
    urls = {}
    for talk in test_set.talks:
        if indices := [index for index in talk.sentence_indices if index in sentence_indices]:
            spans = [test_set.spans[index] for index in indices]
            for index, samples in zip(indices, read_spans(spans), strict=True):
                if not isinstance(samples, AudioError):
                    urls[index] = _encode_data_url(samples)
    return urls


def _encode_data_url(samples: Samples) -> str:
    """Encode the first `_MAX_AUDIO_S` seconds of `samples` as MP3, which every browser plays."""
    with av.open(content := io.BytesIO(), "w", "mp3") as file:
        stream = file.add_stream("mp3", SAMPLE_RATE, layout="mono", bit_rate=32_000)
        assert isinstance(stream, av.AudioStream)
        frame = av.AudioFrame.from_ndarray(samples[None, : _MAX_AUDIO_S * SAMPLE_RATE], "fltp", "mono")
        frame.sample_rate = SAMPLE_RATE
        file.mux([*stream.encode(frame), *stream.encode(None)])
    return "data:audio/mpeg;base64," + base64.b64encode(content.getvalue()).decode()
