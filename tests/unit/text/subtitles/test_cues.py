"""Line breaks and timing of subtitle cues."""

import itertools

from hypothesis import given, settings, strategies

from st.events import Word
from st.text.subtitles.cues import make_cues


def make_words(text, word_s=0.35, start_s=0.0):
    return [
        Word(f" {word}", start_s + index * word_s, start_s + (index + 1) * word_s, 1)
        for index, word in enumerate(text.split())
    ]


def test_cues_and_lines_break_at_phrase_boundaries():
    text = (
        "The committee met on Tuesday morning, and it approved the budget for the new library. "
        "Work will begin in the early spring if the weather allows it."
    )
    assert [cue.text for cue in make_cues(make_words(text), "en")] == [
        "The committee met on Tuesday morning,",
        "and it approved the budget\nfor the new library.",
        "Work will begin in the early spring\nif the weather allows it.",
    ]


def test_fast_cue_extends_into_the_following_pause():
    first, _ = make_cues(
        make_words("Thirty-four characters, said fast.", 0.1) + make_words("Later.", start_s=9), "en"
    )
    assert (first.start_s, first.end_s) == (0, 2)


WORDS = strategies.one_of(
    strategies.text("abcdefg.,", min_size=1, max_size=12).map(" ".__add__),
    strategies.text("日本語。", min_size=1, max_size=3),
    strategies.just(" https://example.org/" + "x" * 90),
)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    strategies.lists(
        strategies.tuples(WORDS, strategies.floats(0, 1), strategies.sampled_from([0, 0, 0, 0.3, 4])),
        max_size=80,
    )
)
def test_cues_keep_every_word_within_the_width_and_duration_limits(items):
    words, time_s = [], 0.0
    for text, duration_s, pause_s in items:
        words.append(Word(text, time_s, time_s + duration_s, 1))
        time_s += duration_s + pause_s
    cues = make_cues(words, "en")
    assert "".join("".join(cue.text for cue in cues).split()) == "".join(word.text.strip() for word in words)
    for cue in cues:
        lines = cue.text.split("\n")
        assert len(lines) <= 2
        assert all(0 < len(line) <= 42 for line in lines)
        assert 0.499 <= cue.end_s - cue.start_s <= 7.001
    assert all(before.end_s < after.start_s for before, after in itertools.pairwise(cues))
