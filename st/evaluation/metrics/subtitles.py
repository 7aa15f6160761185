"""Subtitle metrics: compliance with IWSLT's limits, and SubER (Wilken et al., 2022)."""

from collections.abc import Sequence
from statistics import fmean

from suber.constants import EAST_ASIAN_LANGUAGE_CODES, END_OF_BLOCK_SYMBOL, END_OF_LINE_SYMBOL
from suber.data_types import LineBreak, Subtitle, TimedWord
from suber.metrics import suber

from st.evaluation.metrics.edit_rate import Token, count_edits
from st.text.subtitles.cues import LINE_WIDTH, Cue, get_display_width

MAX_LINES = 2
MAX_READING_SPEED = 21  # characters per second
_SUBER_BEAM_WIDTH = 100


def compute_subtitle_compliance(cues: Sequence[Cue]) -> dict[str, float]:
    """Return the percentages of `cues` within the limits on line length, line count and reading speed."""

    def compute_reading_speed(cue: Cue) -> float:
        return get_display_width(cue.text.replace("\n", "")) / max(cue.end_s - cue.start_s, 1e-3)

    compliance = {
        "cpl_ok": [max(map(get_display_width, cue.text.split("\n"))) <= LINE_WIDTH for cue in cues],
        "lpb_ok": [cue.text.count("\n") < MAX_LINES for cue in cues],
        "cps_ok": [compute_reading_speed(cue) <= MAX_READING_SPEED for cue in cues],
    }
    return {name: 100 * fmean(flags) for name, flags in compliance.items() if flags}


def compute_suber(
    hypotheses: Sequence[Sequence[Cue]], references: Sequence[Sequence[Cue]], lang: str
) -> float:
    """Return SubER in percent. Both sides have a list of cues for each recording, concatenated in time."""
    sides: tuple[list[Subtitle], list[Subtitle]] = [], []
    offset_s = 0.0
    for pair in zip(hypotheses, references, strict=True):
        for side, cues in zip(sides, pair, strict=True):
            side += [_convert_cue(cue, offset_s) for cue in cues]
        offset_s += 1 + max((cue.end_s for cues in pair for cue in cues), default=0)
    edit_count = reference_length = 0
    for part in suber._get_independent_parts(*sides):
        hypothesis, reference = (_tokenize_subtitles(side, lang) for side in part)
        edit_count += count_edits(hypothesis, reference, _SUBER_BEAM_WIDTH)
        reference_length += len(reference)
    return round(100 * (edit_count / reference_length if reference_length else float(edit_count > 0)), 3)


def _tokenize_subtitles(subtitles: Sequence[Subtitle], lang: str) -> list[Token]:
    """Return the normalized words and the breaks, by SubER's own preprocessing."""
    words = suber._normalize_words([word for subtitle in subtitles for word in subtitle.word_list], lang)
    if lang in EAST_ASIAN_LANGUAGE_CODES:
        words = suber._tokenize_words(words, lang)
    breaks = END_OF_LINE_SYMBOL, END_OF_BLOCK_SYMBOL
    return [
        Token(word.string, word.string in breaks, word.subtitle_start_time, word.subtitle_end_time)
        for word in suber._add_breaks_as_words(words)
    ]


def _convert_cue(cue: Cue, offset_s: float) -> Subtitle:
    """Return `cue` as a SubER subtitle, delayed by `offset_s`."""
    start_s, end_s, words = cue.start_s + offset_s, cue.end_s + offset_s, []
    for line in filter(str.strip, cue.text.split("\n")):
        words += [TimedWord(word, LineBreak.NONE, start_s, end_s) for word in line.split()]
        words[-1].line_break = LineBreak.END_OF_LINE
    words[-1].line_break = LineBreak.END_OF_BLOCK
    return Subtitle(words, 0, start_s, end_s)
