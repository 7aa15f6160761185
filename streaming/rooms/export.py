"""Renders a room's transcript in one language, with speaker names, as text or subtitles."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from st.events import Word
from st.text.subtitles.cues import CUE_GAP_S, MIN_CUE_S, Cue, make_cues
from st.text.subtitles.writer import format_srt, format_vtt
from st.text.transcript import mark_low_confidence
from streaming.rooms.line import Line

FORMATS = ("txt", "srt", "vtt")
_MAX_TRIM_S = 1  # the most by which a cue is shortened to avoid an overlap


class TranscriptEntry(NamedTuple):
    speaker: str
    words: Sequence[Word]  # never empty


def build_entries(lines: Sequence[Line], lang: str, mark_doubtful: bool) -> list[TranscriptEntry]:
    """Return the words of `lines` in `lang`, as entries sorted by start time.

    A line whose translation is missing or incomplete also gets an entry with its source text, prefixed with
    its language code. `mark_doubtful` marks the low-confidence words.
    """
    entries = []
    for line in lines:
        parts, original = [list(line.get_words(lang))], list(line.get_words(line.source))
        if original and (line.is_untranslated(lang) or not (line.is_closed or parts[0])):
            original[0] = replace(original[0], text=f" [{line.source}] {original[0].text.lstrip()}")
            parts.append(original)
        entries += [
            TranscriptEntry(line.speaker, mark_low_confidence(words) if mark_doubtful else words)
            for words in parts
            if words
        ]
    return sorted(entries, key=lambda entry: entry.words[0].start_s)


def render_transcript(entries: Sequence[TranscriptEntry], lang: str, format: str) -> str:
    """Return `entries`, whose words are in `lang`, as a document in `format`, one of `FORMATS`."""
    if format == "txt":
        return "".join(map(_format_text_line, entries))
    cues = sorted(_build_cues(entries, lang, prefix_names=format == "srt"), key=lambda cue: cue.start_s)
    cues = _trim_overlaps(cues)
    return format_srt(_prefix_speaker_changes(cues)) if format == "srt" else format_vtt(cues)


def _build_cues(entries: Sequence[TranscriptEntry], lang: str, prefix_names: bool) -> Iterator[Cue]:
    """Yield the cues of each speaker turn in `entries`.

    `prefix_names` starts each turn's text with the speaker's name, for SRT, which has no speaker field.
    """
    for speaker, turn in groupby(entries, lambda entry: entry.speaker):
        words = [word for entry in turn for word in entry.words]
        if prefix_names:
            words[0] = replace(words[0], text=f" {speaker}: {words[0].text.lstrip()}")
        yield from (replace(cue, speaker=speaker) for cue in make_cues(words, lang))


def _prefix_speaker_changes(cues: list[Cue]) -> list[Cue]:
    """Prefix the name, in place, to each of `cues` that follows another speaker's cue and lacks it.

    The cues of overlapping speakers interleave, so the speaker can also change in the middle of a turn.
    """
    for index, cue in enumerate(cues[1:], 1):
        if cue.speaker != cues[index - 1].speaker and not cue.text.startswith(f"{cue.speaker}:"):
            cues[index] = replace(cue, text=f"{cue.speaker}: {cue.text}")
    return cues


def _trim_overlaps(cues: list[Cue]) -> list[Cue]:
    """End each of `cues` before the next one starts, in place, unless that leaves too little reading time."""
    for index, next_cue in enumerate(cues[1:]):
        cue, end_s = cues[index], round(next_cue.start_s - CUE_GAP_S, 3)
        if max(cue.start_s + MIN_CUE_S, cue.end_s - _MAX_TRIM_S) <= end_s < cue.end_s:
            cues[index] = replace(cue, end_s=end_s)
    return cues


def _format_text_line(entry: TranscriptEntry) -> str:
    """Return `entry` as the line "[HH:MM:SS] speaker: text"."""
    minutes, seconds = divmod(int(entry.words[0].start_s), 60)
    text = "".join(word.text for word in entry.words).strip()
    return f"[{minutes // 60:02}:{minutes % 60:02}:{seconds:02}] {entry.speaker}: {text}\n"
