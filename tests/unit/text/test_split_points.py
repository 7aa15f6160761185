"""The word indices at which a long sentence is split for translation."""

from st.text.glossary.terms import Term
from st.text.sentences import find_sentence_ends
from st.text.splitting import find_middle_index, find_split_index, move_out_of_terms
from st.text.words import split_text


def test_split_prefers_a_sentence_start_without_punctuation():
    words = split_text("It rained all night in Paris The streets were flooded", add_leading_space=True)
    assert words[find_split_index(words, "en", preferred_index=7)] == " The"


def test_split_follows_punctuation_in_a_script_without_spaces():
    words = split_text("今天天气很好，我们一起去公园散步吧。")
    assert "".join(words[: find_middle_index(words, "zh")]) == "今天天气很好，"


def test_split_divides_no_glossary_term():
    words = split_text("We met the Bank of England today", add_leading_space=True)
    term = Term(12, 27, "Banque d'Angleterre")
    assert [move_out_of_terms(words, index, [term]) for index in (3, 4, 5)] == [3, 6, 6]
    assert move_out_of_terms(words[:-1], 4, [term]) == 3


def test_title_ends_no_sentence():
    assert find_sentence_ends("They asked Sen. Flake and Rev. Johnson".split(), "en") == []
