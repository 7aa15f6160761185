"""Removes the lines that roll-up captions carry over from one cue to the next."""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from st.text.subtitles.cues import Cue

_FLASH_S = 0.02  # YouTube shows the carried line alone for 10 ms
_MAX_GAP_S = 1  # between cues that count as consecutive
_MAX_WINDOW_LINES = 8
_MIN_GROWING_CUES = 3  # fewer are a speaker who restarts a sentence


class _Overlap(NamedTuple):
    """How a cue continues the previous cue."""

    carried_count: int = 0  # its leading lines that the previous cue showed
    added_words: str = ""  # appended to the last of those lines, in captions that grow word by word


def remove_carried_lines(cues: list[Cue]) -> list[Cue]:
    """Return `cues` with only the new text of each. Captions that do not roll are returned unchanged.

    A single repeated line may really be spoken twice, so lines are removed only if most multi-line cues
    of the file roll, or if consecutive cues do.
    """
    pairs = list(pairwise(cues))
    overlaps = [_find_overlap(previous, cue) for previous, cue in pairs]
    if sum(bool(overlap.added_words) for overlap in overlaps) < max(_MIN_GROWING_CUES, len(cues) / 4):
        overlaps = [_Overlap() if overlap.added_words else overlap for overlap in overlaps]
    is_rolled = [
        bool(overlap.carried_count) and cue.text != previous.text and _is_consecutive(previous, cue)
        for overlap, (previous, cue) in zip(overlaps, pairs, strict=True)
    ]
    rolled_count = sum(rolled and "\n" in cue.text for rolled, cue in zip(is_rolled, cues[1:], strict=True))
    is_rolling_file = any(_is_flash(cue) and cue.text in previous.text for previous, cue in pairs) or (
        rolled_count > 1 and 2 * rolled_count > sum("\n" in cue.text for cue in cues)
    )
    kept = cues[:1]
    for index, (previous, cue) in enumerate(pairs):
        is_in_run = is_rolled[index] and sum(is_rolled[max(0, index - 1) : index + 2]) > 1
        if is_rolling_file and _is_redisplay(previous, cue):
            if not (_is_flash(previous) or _is_flash(cue)) and cue.text == previous.text:
                kept[-1] = replace(kept[-1], end_s=cue.end_s)
        elif is_in_run or (is_rolling_file and (is_rolled[index] or "\n" in cue.text)):
            _append_new_text(kept, cue, overlaps[index])
        else:
            kept.append(cue)
    return kept


def _find_overlap(previous: Cue, cue: Cue) -> _Overlap:
    """Return the longest overlap of `previous` and `cue` that leaves `cue` some new text."""
    previous_lines, lines = previous.text.split("\n")[-_MAX_WINDOW_LINES:], cue.text.split("\n")
    for count in range(min(len(previous_lines), len(lines)), 0, -1):
        if previous_lines[-count:] == lines[:count] and count < len(lines):
            return _Overlap(count)
        if previous_lines[-count:-1] == lines[: count - 1] and lines[count - 1].startswith(
            f"{previous_lines[-1]} "
        ):
            return _Overlap(count, lines[count - 1].removeprefix(previous_lines[-1]))
    return _Overlap()


def _append_new_text(kept: list[Cue], cue: Cue, overlap: _Overlap) -> None:
    """Add the text of `cue` after `overlap` to `kept`, extending its last cue if that line grew."""
    new_text = "\n".join(cue.text.split("\n")[overlap.carried_count :])
    if overlap.added_words:
        text = f"{kept[-1].text}{overlap.added_words}\n{new_text}".rstrip()
        kept[-1] = replace(kept[-1], end_s=cue.end_s, text=text)
    else:
        kept.append(replace(cue, text=new_text))


def _is_redisplay(previous: Cue, cue: Cue) -> bool:
    """Return whether `cue` only keeps the last lines of `previous` on the screen."""
    if not f"\n{previous.text}".endswith(f"\n{cue.text}"):
        return False
    if _is_flash(cue) or _is_flash(previous):
        return True
    is_one_repeated_line = len(set(previous.text.split("\n"))) == 1
    return _is_consecutive(previous, cue) and not is_one_repeated_line


def _is_flash(cue: Cue) -> bool:
    """Return whether `cue` is displayed too briefly to be read."""
    return cue.end_s - cue.start_s < _FLASH_S


def _is_consecutive(previous: Cue, cue: Cue) -> bool:
    return cue.start_s - previous.end_s <= _MAX_GAP_S
