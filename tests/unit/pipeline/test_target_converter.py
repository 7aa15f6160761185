"""Conversion of live events to each target's script and punctuation."""

import pytest

from st.events import Segment, Skipped, Text, Word
from st.pipeline.target_converter import TargetConverter
from st.text.glossary.entries import NO_GLOSSARY
from st.text.orthography import Orthography
from st.text.words import split_text


@pytest.mark.parametrize("pending_count", [0, 1, 5])
@pytest.mark.parametrize(
    ("language", "targets", "text"),
    [
        ("zh", ["zh-TW", "zh", "zh-CN"], "他的发型很好, 用Python,头发干净吗?"),
        ("sr", ["sr-Latn", "sr"], "Добар дан, људи."),
    ],
)
def test_live_text_equals_the_whole_conversion(language, targets, text, pending_count):
    words = split_text(text, add_leading_space=True)
    events = [
        Text(language, 0, word, "".join(words[index + 1 : index + 1 + pending_count]))
        for index, word in enumerate(words)
    ]
    events.append(Segment.from_words(language, 0, "en", [Word(word, 0, 1, 1) for word in words]))
    converted = TargetConverter(targets).convert_events(events, NO_GLOSSARY)
    for target in targets:
        *texts, segment = [event for event in converted if event.lang == target]
        committed = "".join(event.committed for event in texts)
        assert committed == "".join(word.text for word in segment.words)
        assert committed.strip() == segment.text == Orthography(target).convert_text(text)
        assert (len(texts) > 2, texts[-1].pending) == (True, "")


def test_target_added_in_mid_segment_gets_the_whole_text():
    converter = TargetConverter(["sr"])
    converter.convert_events([Text("sr", 0, " Добар", "")], NO_GLOSSARY)
    converter.add_targets(["sr-Latn"])
    events = converter.convert_events([Text("sr", 0, " дан", ""), Skipped("sr", 0, 1, "", "")], NO_GLOSSARY)
    assert events[:2] == [Text("sr", 0, " дан", ""), Text("sr-Latn", 0, " Dobar dan", "")]
    assert [event.lang for event in events[2:]] == ["sr", "sr-Latn"]
