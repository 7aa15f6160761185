"""The captions of one line."""

import pytest

from st.events import Word
from st.text.caption import Caption
from st.text.words import split_text
from streaming.rooms.line import Line


@pytest.mark.parametrize(
    ("committed", "translation"),
    [
        ("", " Wir gehen heute, oder?"),
        (" Wir gehen", " Wir gehen heute, oder?"),
        (" Wir gehen", " Also wir gehen heute, oder?"),
    ],
)
def test_merge_translation_keeps_committed_words_and_appends_remainder(committed, translation):
    line = Line(0, "A", "en", 0, 2, {"en": Caption(" We go today, right?"), "de": Caption(committed)})
    line.force_close()
    assert line.needs_translation("de")
    line.merge_translation("de", [Word(text, 0, 2, 1) for text in split_text(translation)])
    assert (line.get_caption("de").committed, line.needs_translation("de")) == (
        " Wir gehen heute, oder?",
        False,
    )
