"""Detection of sentence boundaries."""

import pytest

from st.text.sentences import find_sentence_ends


@pytest.mark.parametrize(
    ("text", "ends"),
    [
        ("It rained. We left! Why? Nobody knows", [2, 4, 5]),
        ("Mr. Smith met J. R. Tolkien in the U.S. Senate", []),
        ("So do I. Thank you", [3]),
        ("We met on Jan. 3 in room 12. Then", [8]),
        ('"Really?" she said. Yes', [3]),
        ("It was 1999. Then", [3]),
        ("好。 我们", [1]),
    ],
)
def test_sentence_ends_exclude_abbreviations_and_initials(text, ends):
    assert find_sentence_ends(text.split(), "en") == ends


def test_german_ordinal_does_not_end_a_sentence():
    assert find_sentence_ends("Am 3. Mai kam z.B. Anna".split(), "de") == []
