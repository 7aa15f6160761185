"""Removing case and punctuation, and restoring them."""

from st.text.normalization import copy_case_and_punctuation, strip_case_and_punctuation


def test_copying_case_and_punctuation_changes_no_word():
    restored = copy_case_and_punctuation("is it 3.5 or l'eau now", "Is it 3.6, really? Or L'eau")
    assert restored == " Is it 3.5 Or L'eau now"


def test_stripping_keeps_the_punctuation_inside_words():
    assert strip_case_and_punctuation("« L’eau, c'est-à-dire 3,5 ! »") == "l'eau c'est-à-dire 3,5"
