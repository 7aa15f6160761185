"""Committed text is split into phrases for synthesis."""

from hypothesis import given, settings, strategies

from st.tts.phrasing import PhraseSplitter
from tests.support.recordings import (
    normalize_words,
)


def test_phrase_is_emitted_as_soon_as_its_last_word_is_committed():
    splitter = PhraseSplitter("en")
    assert splitter.add_text(" Good morning", " every") == []
    assert splitter.add_text(" everyone", ". Today we") == ["Good morning everyone."]
    assert splitter.add_text(". Today we will talk about the plans", " for the") == [
        "Today we will talk about the plans"
    ]
    assert splitter.add_text(" for the library", ".") == ["for the library."]  # the speaker paused
    assert splitter.add_text(". It is", " new") == []
    assert splitter.flush() == ["It is"]
    assert PhraseSplitter("zh").add_text("大家早上好。今天", "我们") == ["大家早上好。"]


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    strategies.lists(
        strategies.tuples(
            strategies.sampled_from(["", ",", "."]),
            strategies.sampled_from([" and", " The", " 3.5", "好"]),
            strategies.text(" .,ab", max_size=4),
        )
    )
)
def test_every_committed_word_is_spoken_once(updates):
    splitter, text = PhraseSplitter("en"), "".join(punctuation + word for punctuation, word, _ in updates)
    phrases = [
        phrase
        for punctuation, word, pending in updates
        for phrase in splitter.add_text(punctuation + word, pending)
    ] + splitter.flush()
    assert normalize_words("".join(phrases)).replace(" ", "") == normalize_words(text).replace(" ", "")
