"""Groups timed words into subtitle cues that meet broadcast limits on line width and reading speed."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from unicodedata import east_asian_width

from st.events import Word
from st.text.phrases import compute_break_cost

LINE_WIDTH = 42  # a wide East Asian character counts as two
READING_SPEED = 17  # characters per second
MIN_CUE_S, MAX_CUE_S = 1.0, 7.0
CUE_GAP_S = 0.08  # two frames between cues, so that viewers notice the change
_LONG_PAUSE_S = 1.5  # no cue spans one
_LEAD_OUT_S = 0.3  # how long a cue stays after its last word, even if it has had its reading time
_MAX_SHIFT_S = 0.5  # how far a cue may start from its first word to gain reading time


@dataclass(frozen=True)
class Cue:
    start_s: float
    end_s: float
    text: str  # one or two lines
    speaker: str = ""


def make_cues(words: Sequence[Word], lang: str) -> list[Cue]:
    """Group `words`, which are in `lang`, into cues of at most two lines."""
    words = [piece for word in words for piece in _split_long_word(word)]
    pauses = [
        index
        for index in range(1, len(words))
        if words[index].start_s - words[index - 1].end_s > _LONG_PAUSE_S
    ]
    runs = (words[start:end] for start, end in pairwise([0, *pauses, len(words)]))
    return _adjust_cue_times([cue for run in runs for cue in _CueOptimizer(run, lang).build_cues()])


def get_display_width(text: str) -> int:
    """Return the width of `text` in columns. A wide East Asian character takes two."""
    return (
        len(text) if text.isascii() else sum(1 + (east_asian_width(character) in "WF") for character in text)
    )


def _split_long_word(word: Word) -> Iterator[Word]:
    """Yield `word`, in several parts if it is wider than a line, as a URL may be."""
    if get_display_width(word.text.strip()) <= LINE_WIDTH:
        yield word
        return
    size = LINE_WIDTH if word.text.isascii() else LINE_WIDTH // 2
    character_s = (word.end_s - word.start_s) / len(word.text)
    for offset in range(0, len(word.text), size):
        text = word.text[offset : offset + size]
        yield Word(
            text,
            word.start_s + offset * character_s,
            word.start_s + (offset + len(text)) * character_s,
            word.confidence,
        )


class _CueOptimizer:
    """Breaks `words`, which contain no long pause, into cues and lines by dynamic programming."""

    def __init__(self, words: Sequence[Word], lang: str) -> None:
        self._words = words
        self._offsets = list(accumulate((get_display_width(word.text) for word in words), initial=0))
        self._break_costs = [
            0.0,
            *(compute_break_cost(before, after, lang) for before, after in pairwise(words)),
            0.0,
        ]

    def build_cues(self) -> list[Cue]:
        """Return the cues with the minimum total cost, timed by their first and last words."""
        # For each end index: the minimum total cost, and the start and the line break of the last cue
        best: list[tuple[float, int, int]] = [(0, 0, 0)]
        for end in range(1, len(self._words) + 1):
            candidates = []
            for start in range(end - 1, -1, -1):
                is_too_long = self._words[end - 1].end_s - self._words[start].start_s > MAX_CUE_S
                if start < end - 1 and (is_too_long or self._get_line_width(start, end) > 2 * LINE_WIDTH + 1):
                    break
                layout_cost, split = self._find_line_break(start, end)
                candidates.append(
                    (best[start][0] + layout_cost + self._compute_cue_cost(start, end), start, split)
                )
            best.append(min(candidates))

        cues, end = [], len(self._words)
        while end:
            _, start, split = best[end]
            lines = (
                "".join(word.text for word in self._words[line_start:line_end]).strip()
                for line_start, line_end in ((start, split), (split, end))
            )
            cues.append(Cue(self._words[start].start_s, self._words[end - 1].end_s, "\n".join(lines).strip()))
            end = start
        return cues[::-1]

    def _get_line_width(self, start: int, end: int) -> int:
        """Return the width of the words from `start` to `end` on one line."""
        return self._offsets[end] - self._offsets[start] - self._words[start].text.startswith(" ")

    def _find_line_break(self, start: int, end: int) -> tuple[float, int]:
        """Return the cost and the word index of the best line break in a cue from `start` to `end`.

        The index is `end` if one line suffices. Lines of similar width cost less, as they are easier to read.
        """
        if self._get_line_width(start, end) <= LINE_WIDTH:
            return 0, end
        candidates = [(math.inf, end)]
        for split in range(start + 1, end):
            top, bottom = self._get_line_width(start, split), self._get_line_width(split, end)
            if top > LINE_WIDTH:
                break
            if bottom <= LINE_WIDTH:
                candidates.append(
                    (self._break_costs[split] / 2 + 3 * ((top - bottom) / LINE_WIDTH) ** 2, split)
                )
        return min(candidates)

    def _compute_cue_cost(self, start: int, end: int) -> float:
        """Return the cost of a cue with the words from `start` to `end`.

        A constant is increased for a bad final break, for too little reading time, and for each sentence
        boundary inside the cue.
        """
        is_last = end == len(self._words)
        until_s = self._words[end - 1].end_s + _LONG_PAUSE_S if is_last else self._words[end].start_s
        display_s = until_s - self._words[start].start_s - CUE_GAP_S
        reading_s = self._get_line_width(start, end) / READING_SPEED
        shortfall_s = max(0, MIN_CUE_S - display_s) * 4 + max(0, reading_s - display_s)
        inner_sentence_ends = self._break_costs[start + 1 : end].count(0)
        return 1.5 + self._break_costs[end] + 2 * shortfall_s + 2 * inner_sentence_ends


def _adjust_cue_times(cues: list[Cue]) -> list[Cue]:
    """Return `cues` with enough reading time, taken first from adjacent pauses, then from other cues."""
    reading_times_s = [
        min(MAX_CUE_S, max(MIN_CUE_S, get_display_width(cue.text) / READING_SPEED)) for cue in cues
    ]
    starts_s = [cue.start_s for cue in cues] + [math.inf]
    # Start each cue early if necessary, but not while the words of the previous cue are spoken.
    for index in reversed(range(len(cues))):
        previous_end_s = cues[index - 1].end_s + CUE_GAP_S if index else 0
        earliest_s = max(cues[index].start_s - _MAX_SHIFT_S, min(previous_end_s, cues[index].start_s))
        starts_s[index] = max(
            earliest_s, min(starts_s[index], starts_s[index + 1] - CUE_GAP_S - reading_times_s[index])
        )
    adjusted_cues = []
    # Then delay the next cue where the reading time is still too short.
    for index, cue in enumerate(cues):
        reading_end_s = starts_s[index] + reading_times_s[index]
        if index + 1 < len(cues):
            delayed_start_s = min(reading_end_s + CUE_GAP_S, cues[index + 1].start_s + _MAX_SHIFT_S)
            starts_s[index + 1] = max(
                starts_s[index + 1], delayed_start_s, starts_s[index] + MIN_CUE_S / 2 + CUE_GAP_S
            )
        end_s = min(
            max(reading_end_s, cue.end_s + _LEAD_OUT_S),
            starts_s[index] + MAX_CUE_S,
            starts_s[index + 1] - CUE_GAP_S,
        )
        adjusted_cues.append(replace(cue, start_s=round(starts_s[index], 3), end_s=round(end_s, 3)))
    return adjusted_cues
