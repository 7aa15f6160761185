"""A system's output for one input, which is a sentence or a whole talk."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple

from rapidfuzz.distance import Prefix

from st.evaluation.metrics.units import split_units
from st.events import Text
from st.text.subtitles.cues import Cue


@dataclass(frozen=True)
class SystemOutput:
    """The field names are keys of run.json. Times are relative to the start of the input.

    Only a live run has `delays_ms` and `elapsed_ms`, with one value for each unit of `text`.
    """

    text: str
    duration_ms: float | None = None  # of the input
    delays_ms: list[float] | None = None  # how much audio had been consumed when the unit was committed
    elapsed_ms: list[float] | None = None  # the delays including compute time
    erased: int | None = None  # the number of pending units that were displayed and then retracted
    cues: list[Cue] | None = None
    transcript: str | None = None  # a cascade's intermediate text
    sound_ms: tuple[float, float] | None = None  # the start and end of live speech, including compute time


class TextUpdate(NamedTuple):
    """A text event, with the time of its emission without and with compute time."""

    event: Text
    delay_ms: float
    elapsed_ms: float


def build_live_output(updates: Sequence[TextUpdate], lang: str, duration_ms: float) -> SystemOutput:
    """Join the committed text of `updates`, and find the emission times of each unit.

    A word is emitted when its last letter or digit is committed. Its trailing punctuation may come later.
    """
    text = "".join(update.event.committed for update in updates)
    update_by_character = [update for update in updates for _ in update.event.committed]
    units, emitting_updates = split_units(text, lang), []
    for unit, end in zip(units, accumulate(map(len, units)), strict=True):
        punctuation_count = next((count for count, char in enumerate(reversed(unit)) if char.isalnum()), 0)
        emitting_updates.append(update_by_character[end - 1 - punctuation_count])
    return SystemOutput(
        text.strip(),
        duration_ms,
        delays_ms=[update.delay_ms for update in emitting_updates],
        elapsed_ms=[update.elapsed_ms for update in emitting_updates],
        erased=_count_erased_units((update.event for update in updates), lang),
    )


def _count_erased_units(events: Iterable[Text], lang: str) -> int:
    """Return the erasure (Arivazhagan et al., 2020): each event erases all units from its first change on."""
    count = 0
    for before, after in pairwise(events):
        old, new = (split_units(text, lang) for text in (before.pending, after.committed + after.pending))
        count += len(old) - Prefix.similarity(old, new)
    return count
