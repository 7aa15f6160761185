"""Restoration of letters that a vocabulary lacks."""

import re

import pytest

from st.text.tokenizers.unknown_characters import REPLACEMENT_CHARACTER, restore_unknown_letters


@pytest.mark.parametrize(
    ("lang", "words"),
    [
        ("de", "Ärzte Ägypten Älteste Änderung Öl Österreich Öffentlichkeit Ökonomie EU-Ämter"),
        ("fr", "naïf maïs Noël Israël cœur d'œuvre œil aiguë ambiguïté héroïne Ça Êtes"),
        ("ro", "Și Țara Școala"),
    ],
)
def test_letters_that_t5_lacks_are_restored(lang, words):
    assert [
        restore_unknown_letters(re.sub("[ÄÖïëœÇÊȘȚ]", REPLACEMENT_CHARACTER, word), lang)
        for word in words.split()
    ] == words.split()
