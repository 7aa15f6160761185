"""The text operations that put a glossary term into a translation."""

import pytest

import st
from st.text.glossary.entries import Glossary
from st.text.glossary.inflection import find_article, pluralize_phrase
from st.text.glossary.replacements import Edit, apply_replacements, create_replacements, split_phrases
from st.text.tokenizers.vocabulary import Vocabulary


def test_edits_keep_the_punctuation_and_the_rest_of_their_words():
    ids = {piece: token for token, piece in enumerate(["▁L", "'", "hô", "pital", "-", "école", ".", "▁Oui"])}
    vocabulary, tokens = Vocabulary.from_sentencepiece(ids), list(ids.values())
    edits = [Edit(1, 10, "Le centre"), Edit(11, 16, "lycée")]
    (replacement,) = create_replacements(vocabulary, tokens, edits)
    assert (replacement.start, replacement.end) == (0, 6)
    words = apply_replacements(vocabulary, tokens, [replacement])
    assert [word.text for word in words] == [" Le centre-lycée.", " Oui"]


def test_words_of_a_term_share_its_duration():
    words = split_phrases([st.Word(" old days,", 1.0, 2.0, 0.8)])
    assert words == [st.Word(" old", 1.0, 1.4, 0.8), st.Word(" days,", 1.4, 2.0, 0.8)]


@pytest.mark.parametrize(
    ("text", "expected_start"), [("We like red", 8), ("We like Red cabbage", 8), ("We like cabbage", 15)]
)
def test_incomplete_term_is_found_at_the_end(text, expected_start):
    glossary = Glossary([{"en": "red cabbage juice", "fr": "nectar"}])
    assert glossary.find_incomplete_term(text, "en", "fr") == expected_start


@pytest.mark.parametrize(
    ("lang", "text", "noun", "expected"),
    [
        ("en", "It is a ", "underpass", (6, ["an "])),
        ("en", "An ", "university", (0, ["A "])),
        ("en", "A ", "hour", (0, ["An "])),
        ("fr", "Près de l’", "centre", (5, ["du ", "de la "])),
        ("fr", "Voici le ", "usager", (6, ["l'"])),
        ("fr", "Une belle ", "usine", (10, [""])),
        ("it", "Ecco il ", "albergo", (5, ["l'"])),
        ("ja", "これは", "病院", (3, [""])),
    ],
)
def test_article_forms_fit_the_noun(lang, text, noun, expected):
    assert find_article(text, noun, lang) == expected


@pytest.mark.parametrize(
    ("lang", "phrase", "expected"),
    [
        ("en", "road underpass", "road underpasses"),
        ("en", "policy of state", "policies of state"),
        ("fr", "bureau régional", "bureaux régionaux"),
        ("fr", "jus de chou", "jus de chou"),
        ("es", "estación de tren", "estaciones de tren"),
        ("en", "GitHub", "GitHub"),
        ("de", "Klinik", "Klinik"),
    ],
)
def test_regular_phrase_is_pluralized(lang, phrase, expected):
    assert pluralize_phrase(phrase, lang) == expected
