"""Glossary terms, addresses and numbers in the output of real models."""

from st.text.glossary.reader import parse_glossary
from tests.support.recordings import (
    GERMAN,
    RATE,
    join_committed_text,
    needs_real_speech,
    normalize_words,
    read_talk,
    split_chunks,
)


def make_glossary(text):
    return parse_glossary(text.encode())


def test_terms_are_applied_and_other_sentences_are_unchanged(cascade):
    texts = ["The airplane left the harbour of Bath.", "We are glad that you came."]
    terms = make_glossary("en,de\nairplane,Flieger\nharbour,Ölhafen\nBath")
    with_terms, without_terms = (
        cascade.translate_text(texts, "de", "en", **options) for options in ({"glossary": terms}, {})
    )
    assert [with_terms[0].count(term) for term in ("Flieger", "Ölhafen", "Bath", "Flugzeug")] == [1, 1, 1, 0]
    assert with_terms[1] == without_terms[1]


def test_addresses_numbers_and_names_with_unknown_characters_are_preserved(cascade):
    text = "Zoë Dvořák paid 4,817.25 dollars, see https://example.org/~news/the_big_house?page=2."
    (french,) = cascade.translate_text([text], "fr", "en")
    assert all(part in french for part in ("Zoë Dvořák", "https://example.org/~news/the_big_house?page=2"))
    assert "481725" in "".join(filter(str.isdigit, french))


def test_live_cascade_commits_the_term_once(cascade, english):
    events = list(
        cascade.stream(split_chunks(english), "de", "en", glossary=make_glossary("en,de\nlibrary,Lesehalle"))
    )
    assert join_committed_text(events, "de").count("Lesehalle") == 1
    assert "Bibliothek" not in join_committed_text(events, "de")


def test_direct_translation_applies_terms(base, german):
    terms = make_glossary("de,en\nGeschichte,the old days")
    live = join_committed_text(list(base.stream(split_chunks(german), "en", "de", glossary=terms)), "en")
    for text in (live, base.translate(GERMAN, "en", "de", glossary=terms).text):
        assert normalize_words(text).count("the old days") == 1
        assert "story" not in text


@needs_real_speech
def test_spoken_name_is_recognized_and_unspoken_names_are_not_inserted(base):
    speech, names = read_talk("en-wiki")[: 36 * RATE], make_glossary("Sintra\nChanel\nNorton")
    without_names, with_names = (
        join_committed_text(list(base.stream(split_chunks(speech), "en", "en", **options)), "en")
        for options in ({}, {"glossary": names})
    )
    assert ("Sintra" in without_names, "Sintra" in with_names) == (False, True)
    assert "channels" in with_names
    assert "Norton" not in with_names
