"""Counts consecutive occurrences of a spoken phrase, by template matching on the spectrogram."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from st.audio.features import HOP_LENGTH, compute_log_mel
from st.audio.samples import SAMPLE_RATE, Samples

_MEL_BINS = 24  # too coarse to resolve pitch, which varies between occurrences
_STFT_FRAMES_PER_FRAME = 2
_FRAME_S = _STFT_FRAMES_PER_FRAME * HOP_LENGTH / SAMPLE_RATE
# In log10 power: a frame is active within 25 dB of the peak, and 5 dB above the noise floor.
_ACTIVE_RANGE, _NOISE_MARGIN = 2.5, 0.5
_SPECTRUM_RANGE = 5.0
_MIN_PERIOD_FRAMES = 6
_MIN_SIMILARITY = 0.65  # different words of one speaker seldom reach this
_MIN_PROMINENCE, _PROMINENCE_FRAMES = 0.2, 25  # a sustained sound matches everywhere, with no peak
_MIN_RELATIVE_SIMILARITY = 0.7  # of the similarity of the template's best neighbor
_MAX_PERIOD_RATIO = 1.7  # a longer interval between two matches contains other speech
_MAX_PERIOD_TEMPLATES = 4


class Occurrence(NamedTuple):
    start_s: float
    end_s: float


class RepeatMatcher:
    """Finds repeats in `samples`. It matches active frames only, so the length of pauses has no effect."""

    def __init__(self, samples: Samples) -> None:
        log_mel = compute_log_mel(samples - samples.mean(), _MEL_BINS)
        frame_count = len(log_mel) // _STFT_FRAMES_PER_FRAME
        spectra = (
            log_mel[: frame_count * _STFT_FRAMES_PER_FRAME]
            .reshape(frame_count, _STFT_FRAMES_PER_FRAME, -1)
            .mean(1)
        )
        power = np.log10((10**spectra).sum(1))
        is_active = power >= max(power.max() - _ACTIVE_RANGE, min(power.min() + _NOISE_MARGIN, power.max()))
        self._times_s = np.flatnonzero(is_active) * _FRAME_S
        features = spectra[is_active].clip(min=spectra.max() - _SPECTRUM_RANGE)
        features -= features.mean(0)
        features -= features.mean(1, keepdims=True) / 2  # loudness varies more than the spectrum's shape
        self._features = features / (np.linalg.norm(features, axis=1, keepdims=True) + 1e-6)

    def find_occurrences(
        self, template_start_s: float, template_s: float, min_s: float, max_s: float
    ) -> list[Occurrence]:
        """Return the unbroken series of matches that includes the template, or [] if it has no other match.

        The template is `template_s` of active audio from `template_start_s`. Every occurrence has the middle
        of its match between `min_s` and `max_s`.
        """
        origin = int(np.searchsorted(self._times_s, template_start_s))
        length = round(template_s / _FRAME_S)
        series = self._find_series(origin, length, min_s, max_s)
        if series and (period := _compute_period(series, origin)) > length:
            series = self._find_series(origin, period, min_s, max_s)  # the whole phrase has to match
        if not series:
            return []
        period = _compute_period(series, series[-1])
        # A voice drifts away from the template, so the search continues from the last match.
        while later := [
            start
            for start in self._find_series(series[-1], max(length, period), min_s, max_s)
            if start > series[-1]
        ]:
            series += later
        return [
            Occurrence(float(self._times_s[start]), float(self._times_s[end - 1]) + _FRAME_S)
            for start, end in pairwise([*series, min(series[-1] + period, len(self._times_s))])
        ]

    def _find_series(self, origin: int, length: int, min_s: float, max_s: float) -> list[int]:
        """Return the start frames of the matches of `length` frames from frame `origin`."""
        if origin + length > len(self._features):
            return []
        similarities, starts = self._match_template(self._features[origin : origin + length])
        matches = [
            (start, similarity)
            for start, similarity in _select_peaks(similarities, starts)
            if min_s <= self._times_s[min(start + length // 2, len(self._times_s) - 1)] <= max_s
        ]
        return _select_series(matches, origin, _MAX_PERIOD_TEMPLATES * length)

    def _match_template(self, template: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Run subsequence dynamic time warping, with a tempo between half and twice that of `template`.

        Returns the mean cosine similarity and the start frame of the best match that ends at each frame.
        """
        cosines = np.pad(template @ self._features.T, ((0, 0), (2, 0)), constant_values=-np.inf)
        columns = np.arange(cosines.shape[1])
        totals, starts = [np.zeros(len(columns)), cosines[0]], [columns - 1, columns - 2]
        for previous_row, row in pairwise(cosines):
            # The steps, in (template frames, audio frames), are (1, 1), (1, 2) and (2, 1).
            step_totals = np.stack(
                [np.roll(totals[1], 1), np.roll(totals[1], 2), np.roll(totals[0], 1) + previous_row]
            )
            step_starts = np.stack([np.roll(starts[1], 1), np.roll(starts[1], 2), np.roll(starts[0], 1)])
            best = step_totals.argmax(0), columns
            totals, starts = [totals[1], step_totals[best] + row], [starts[1], step_starts[best]]
        return totals[1][2:] / len(template), starts[1][2:]


def _select_peaks(similarities: np.ndarray, starts: np.ndarray) -> list[tuple[int, float]]:
    """Return (start frame, similarity) of each match that is a local maximum, in order of time."""
    radius = _PROMINENCE_FRAMES
    windows = sliding_window_view(np.pad(similarities.clip(min=0), radius), 2 * radius + 1)
    nearby = windows[:, radius - _MIN_PERIOD_FRAMES + 1 : radius + _MIN_PERIOD_FRAMES]
    is_maximum = nearby.argmax(1) == _MIN_PERIOD_FRAMES - 1
    prominences = similarities - np.maximum(windows[:, :radius].min(1), windows[:, radius + 1 :].min(1))
    ends = np.flatnonzero(is_maximum & (similarities >= _MIN_SIMILARITY) & (prominences >= _MIN_PROMINENCE))
    by_start = {int(starts[end]): float(similarities[end]) for end in ends}
    return sorted(by_start.items())


def _select_series(matches: list[tuple[int, float]], origin: int, max_period: int) -> list[int]:
    """Return the start frames of the evenly spaced `matches` around the one at frame `origin`."""
    neighbors = [similarity for start, similarity in matches if 0 < abs(start - origin) <= 2 * max_period]
    threshold = _MIN_RELATIVE_SIMILARITY * max(neighbors, default=0)
    starts = [start for start, similarity in matches if similarity >= threshold]
    if origin not in starts or len(starts) < 2:
        return []
    max_interval = min(_MAX_PERIOD_RATIO * _compute_period(starts, origin), max_period)
    breaks = np.flatnonzero(np.diff(starts) > max_interval) + 1
    series = next(part.tolist() for part in np.split(np.array(starts), breaks) if origin in part)
    return series if len(series) > 1 else []


def _compute_period(starts: list[int], origin: int) -> int:
    """Return the median interval, in frames, between the `starts` around `origin`."""
    index = starts.index(origin)
    return round(float(np.median(np.diff(starts[max(0, index - 3) : index + 4]))))
