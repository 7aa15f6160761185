"""The output formats of a transcript."""

import json

import pysubs2
import pytest

from st.events import Segment, Word
from st.text.transcript import Transcript


def make_words(text, word_s=0.35, start_s=0.0):
    return [
        Word(f" {word}", start_s + index * word_s, start_s + (index + 1) * word_s, 1)
        for index, word in enumerate(text.split())
    ]


def make_transcript(words, lang="en"):
    text = "".join(word.text for word in words).strip()
    return Transcript(lang, (Segment(lang, 0, text, words[0].start_s, words[-1].end_s, lang, tuple(words)),))


@pytest.mark.parametrize("format", ["srt", "vtt"])
def test_rendered_subtitles_are_readable_by_pysubs2(format):
    (line,) = pysubs2.SSAFile.from_string(
        make_transcript(make_words("Hello there.", 0.5, 3661)).render(format), format
    )
    assert (line.start, line.end, line.text) == (3_661_000, 3_662_300, "Hello there.")


def test_markup_characters_are_escaped_in_subtitles():
    result = make_transcript(make_words(r"<b>A</b> & B --> {\an8}"))
    assert result.render("vtt").splitlines()[3] == r"&lt;b&gt;A&lt;/b&gt; &amp; B --&gt; {\an8}"
    assert result.render("srt").splitlines()[2] == "‹b>A‹/b> & B → ｛∖an8｝"


def test_json_has_the_version_and_the_timed_words():
    word = {"text": " Grüß", "start_s": 0.0, "end_s": 0.5, "confidence": 1}
    segment = {"lang": "de", "segment": 0, "text": "Grüß", "start_s": 0.0, "end_s": 0.5, "source": "de"}
    assert json.loads(make_transcript(make_words("Grüß", 0.5), "de").render("json", "a.wav")) == {
        "version": 1,
        "file": "a.wav",
        "lang": "de",
        "text": "Grüß",
        "segments": [segment | {"words": [word]}],
    }


def test_low_confidence_word_is_marked_before_its_punctuation():
    words = (Word(" Ask", 0, 1, 0.9), Word(" Sintra.", 1, 2, 0.3))
    assert (
        Transcript("en", (Segment.from_words("en", 0, "en", words),)).marked().render("txt")
        == "Ask Sintra(?).\n"
    )
