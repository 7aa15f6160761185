"""Pivot, rescoring and MBR systems on real weights."""

import pytest

import st
from st.events import Text
from st.pipeline import hybrids
from tests.support.meetings import Meeting
from tests.support.recordings import GERMAN, RATE, filter_segments, join_committed_text, split_chunks
from tests.support.servers import run_test_server


@pytest.fixture(scope="module")
def flan():
    return st.load(model="base", mt="google/flan-t5-small", device="cpu")


def test_pivot_system_translates_the_english_of_whisper(cascade):
    """T5 has no German source, so only the route through English works."""
    with pytest.raises(st.StError, match="de→fr"):
        cascade.translate(GERMAN, "fr", "de", system="cascade")
    english = [segment.text for segment in cascade.segments(GERMAN, "en", "de", system="direct")]
    french = [segment.text for segment in cascade.segments(GERMAN, "fr", "de", system="pivot")]
    assert french == cascade.translate_text(english, "fr", "en")
    assert "bonjour" in french[0].lower()


def test_pivot_system_commits_text_before_the_segment_closes(cascade, german):
    events = list(cascade.stream(split_chunks(german), ["fr", "en"], "de", system="pivot", latency="low"))
    first_segment_index = next(index for index, event in enumerate(events) if not isinstance(event, Text))
    assert join_committed_text(events[: first_segment_index - 2], "fr")
    assert "good morning" in join_committed_text(events, "en").lower()


def test_room_backfills_each_language_through_the_pivot(cascade, german, monkeypatch):
    monkeypatch.setattr(cascade, "config", cascade.config.with_settings(system="pivot"))
    with run_test_server(cascade) as site:
        meeting = Meeting(site, "de,en,fr")
        meeting.send_speech(german[: 3 * RATE], "A", "de")
        for lang, greeting in (("fr", "bonjour"), ("en", "good morning")):
            with meeting.connect_viewer(lang) as viewer:
                viewer.read_until(
                    lambda viewer: viewer.lines and all(line["text"] for line in viewer.lines.values())
                )
            assert greeting in viewer.get_text().lower()


def test_glossary_term_needs_an_entry_in_the_pivot_language(cascade, tmp_path):
    (terms := tmp_path / "terms.csv").write_text("de,fr\nMusik,zizique\n")
    with pytest.raises(st.StError, match="goes through en: give 'Musik'"):
        cascade.translate(GERMAN, "fr", "de", system="pivot", glossary=terms)
    terms.write_text("de,fr,en\nMusik,zizique,music\n")
    assert "zizique" in cascade.translate(GERMAN, "fr", "de", system="pivot", glossary=terms).text


@pytest.mark.parametrize("kind", ["rescoring", "mbr"])
def test_hybrid_selects_among_translations_of_the_nbest_list(kind, flan, german, monkeypatch):
    select, selector_inputs = hybrids.SELECTORS[kind], []
    monkeypatch.setitem(
        hybrids.SELECTORS, kind, lambda groups: selector_inputs.append(groups) or select(groups)
    )
    events = list(flan.stream(split_chunks(german), ["en", "de"], "de", system=kind))

    assert [segment.text for segment in filter_segments(events, "en")] == [
        select(each).caption.committed.strip() for each in selector_inputs
    ]
    assert {len(groups) for groups in selector_inputs} == {2 if kind == "mbr" else 1}
    assert max(len({each.score for each in groups[0]}) for groups in selector_inputs) > 1
    texts = [event for event in events if isinstance(event, Text) and event.lang == "en"]
    assert (
        sum(bool(text.committed) for text in texts)
        == len(selector_inputs)
        < sum(bool(text.pending) for text in texts)
    )
    assert "guten morgen" in join_committed_text(events, "de").lower()


def test_hybrid_refuses_a_chat_endpoint():
    system = st.load(model="tiny", mt="http://127.0.0.1:9/v1", mt_model="any", device="cpu")
    with pytest.raises(st.StError, match="not a chat endpoint"):
        system.translate(GERMAN, "en", "de", system="mbr")
