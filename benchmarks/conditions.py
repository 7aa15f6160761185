"""Simulates the acoustic conditions of meetings on read sentences, and finds the words a transcript omits."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import cycle, pairwise

import numpy as np
from scipy.signal import fftconvolve, resample_poly

from benchmarks.passage import Passage, Sentence
from st.audio.samples import SAMPLE_RATE, Samples
from st.evaluation.metrics.units import normalize_text

Condition = Callable[[Sequence[Sentence]], Passage]

_MIN_OMITTED_WORDS = 5  # a number that is written in digits can account for fewer


def mix_at_snr(speech: Samples, noise: np.ndarray, snr_db: float) -> Samples:
    """Return `speech` plus `noise`, which is looped or cut to the same length and scaled to `snr_db`."""
    noise = np.resize(noise, len(speech))
    return speech + noise * (speech.std() / noise.std() * 10 ** (-snr_db / 20))


def generate_pink_noise(sample_count: int) -> np.ndarray:
    """Return deterministic pink noise, whose spectrum is flat below 100 Hz."""
    spectrum = np.fft.rfft(np.random.default_rng(0).normal(size=sample_count))
    return np.fft.irfft(
        spectrum / np.sqrt(np.maximum(np.fft.rfftfreq(sample_count, 1 / SAMPLE_RATE), 100)), sample_count
    )


def add_reverberation(speech: Samples, decay_s: float = 0.6) -> Samples:
    """Return `speech` with reverberation of equal energy, which decays by 60 dB in `decay_s`."""
    times_s = np.arange(round(decay_s * SAMPLE_RATE)) / SAMPLE_RATE
    impulse_response = (
        np.random.default_rng(0).normal(size=len(times_s))
        * 10 ** (-3 * times_s / decay_s)
        * (times_s > 0.005)
    )
    return (
        speech + fftconvolve(speech, impulse_response / np.linalg.norm(impulse_response))[: len(speech)]
    ) / 2


def normalize_peak(speech: Samples, peak_db: float) -> Samples:
    """Scale `speech` so that its peak is `peak_db` relative to full scale."""
    return speech * (10 ** (peak_db / 20) / np.abs(speech).max())


def _transform_sentences(transform: Callable[[Samples], np.ndarray]) -> Condition:
    """Return a condition that applies `transform` to each sentence alone, as their levels differ widely."""
    return lambda sentences: _quantize(
        Passage.join(replace(s, samples=transform(s.samples)) for s in sentences)
    )


def _mix_turns(sentences: Sequence[Sentence], gap_s: float, peaks_db: Sequence[float]) -> Passage:
    """Mix `sentences` with `gap_s` between them, which overlaps them if negative. Peaks cycle `peaks_db`."""
    starts_s = np.cumsum([0.5, *(sentence.speech_s + gap_s for sentence in sentences)])
    spans_s = [(start_s, start_s + s.speech_s) for start_s, s in zip(starts_s, sentences, strict=False)]
    samples = np.zeros(round((spans_s[-1][1] + 1) * SAMPLE_RATE))
    for (start_s, _), sentence, peak_db in zip(spans_s, sentences, cycle(peaks_db)):
        speech = sentence.samples[: round(sentence.speech_s * SAMPLE_RATE)]
        offset = round(start_s * SAMPLE_RATE)
        samples[offset : offset + len(speech)] += normalize_peak(speech, peak_db)
    return _quantize(Passage(samples, spans_s, [sentence.reference for sentence in sentences]))


def _quantize(passage: Passage) -> Passage:
    """Clip the samples of `passage` and round them to 16 bits."""
    return replace(
        passage, samples=(np.round(passage.samples.clip(-1, 1) * 32767) / 32768).astype(np.float32)
    )


CONDITIONS: dict[str, Condition] = {
    "clean": _transform_sentences(lambda speech: speech),
    "room echo": _transform_sentences(add_reverberation),
    "noise at 10 dB": _transform_sentences(
        lambda speech: mix_at_snr(speech, generate_pink_noise(len(speech)), 10)
    ),
    "voices that overlap by 1 s": lambda sentences: _mix_turns(sentences, -1, [-6]),
    "every second voice 30 dB down": lambda sentences: _mix_turns(sentences, 0.1, [-3, -33]),
    "peaks at -50 dB": _transform_sentences(lambda speech: normalize_peak(speech, -50)),
    "clipped by 20 dB": _transform_sentences(lambda speech: normalize_peak(speech, 20)),
    "8 kHz": _transform_sentences(
        lambda speech: resample_poly(resample_poly(speech, 1, 2), 2, 1)[: len(speech)]
    ),
    "quiet, on a DC offset": lambda sentences: _add_dc_offset(
        _transform_sentences(lambda speech: normalize_peak(speech, -34))(sentences)
    ),
}


def _add_dc_offset(passage: Passage) -> Passage:
    return replace(passage, samples=passage.samples + np.float32(0.1))


def find_omitted_phrases(reference: str, text: str) -> list[str]:
    """Return the phrases of `reference` for which `text` has far too few words, as opposed to wrong ones."""
    reference_words, text_words = normalize_text(reference).split(), normalize_text(text).split()
    matches = SequenceMatcher(None, reference_words, text_words, autojunk=False).get_matching_blocks()
    anchors = [(0, 0, 0), *(match for match in matches[:-1] if match.size > 1), matches[-1]]
    gaps = (
        (reference_words[a + size : next_a], next_b - b - size)
        for (a, b, size), (next_a, next_b, _) in pairwise(anchors)
    )
    return [
        " ".join(words)
        for words, text_count in gaps
        if len(words) - text_count >= max(_MIN_OMITTED_WORDS, len(words) / 2)
    ]
