"""Recognizers and translators from another package, in every way of using a system."""

import json
from importlib.metadata import EntryPoint

import pytest

import st
from st.errors import ConfigError, PairError
from st.mt.registry import TRANSLATORS
from st.text.glossary.reader import parse_glossary
from st.utils.registry import ALLOWED_IMPORTS_VARIABLE
from tests.support.commands import run_st
from tests.support.meetings import Meeting
from tests.support.model_plugins import GREETING
from tests.support.paths import ROOT
from tests.support.recordings import ENGLISH, RATE, filter_segments, join_committed_text, split_chunks
from tests.support.servers import run_test_server

MODULE = "tests.support.model_plugins"
GREETING_RECOGNIZER, UPPER_CASE_TRANSLATOR = f"{MODULE}:GreetingRecognizer", f"{MODULE}:UpperCaseTranslator"


@pytest.fixture(autouse=True)
def reset_allowed_imports(monkeypatch):
    monkeypatch.setenv(ALLOWED_IMPORTS_VARIABLE, "")


@pytest.fixture
def system():
    return st.load(model=GREETING_RECOGNIZER, mt=UPPER_CASE_TRANSLATOR, device="cpu")


def test_plugins_translate_a_file_with_word_times(system):
    (segment,) = system.translate(ENGLISH, "fr", "en").segments
    assert (segment.text, segment.source) == (GREETING.upper(), "en")
    assert segment.words[0].start_s < 1 < 9 < segment.words[-1].end_s


def test_offline_recognizer_reports_a_live_segment_when_it_closes(system, english):
    events = list(system.stream(split_chunks(english[: 3 * RATE]), ["en", "fr"], "en"))
    assert [type(event) for event in events if event.lang == "en"] == [st.Text, st.Segment]
    assert join_committed_text(events, "fr") == f" {GREETING.upper()}"


def test_streaming_recognizer_feeds_a_built_in_translator_while_the_segment_is_open(english):
    system = st.load(model=f"{MODULE}:CountingRecognizer", mt="google-t5/t5-small", device="cpu")
    events = list(system.stream(split_chunks(english[: round(4.5 * RATE)]), ["en", "de"]))
    texts = [event for event in events if isinstance(event, st.Text) and event.lang == "en"]
    assert [(text.committed, text.pending) for text in texts[:3]] == [("", " 0"), (" 0", " 1"), (" 1", " 2")]
    assert join_committed_text(events, "en") == " 0 1 2 3"
    (translation,) = filter_segments(events, "de")
    assert join_committed_text(events, "de").strip() == translation.text != ""


def test_missing_glossary_term_is_substituted_in_the_source(system):
    glossary = parse_glossary(b"en,de\nlibrary,BIBLIOTHEK")
    assert system.translate_text(["The library.", " "], "de", "en", glossary=glossary) == [
        "THE BIBLIOTHEK.",
        "",
    ]


def test_room_backfills_a_language_with_a_plugin(system, english):
    with run_test_server(system) as site:
        meeting = Meeting(site)
        meeting.send_speech(english[: 3 * RATE])
        assert GREETING.upper() in meeting.get_transcript("de")


def test_capabilities_limit_the_pairs():
    system = st.load(model=GREETING_RECOGNIZER, mt=f"{MODULE}:GermanOnlyTranslator", device="cpu")
    assert list(system.find_unreachable_pairs(["en", "de"], fetch=False)) == ["de→en"]
    with pytest.raises(PairError, match="GreetingRecognizer does not recognize French"):
        system.translate(ENGLISH, "de", "fr")
    with pytest.raises(PairError, match="GreetingRecognizer supports only de→de, en→en"):
        system.translate(ENGLISH, "de", "en", system="direct")


def test_entry_point_needs_no_permission(tmp_path, monkeypatch):
    entry_point = EntryPoint("upper-case", UPPER_CASE_TRANSLATOR, TRANSLATORS.group)
    registry = type(TRANSLATORS)(TRANSLATORS.kind, TRANSLATORS.group, {})
    monkeypatch.setattr("st.utils.registry.entry_points", lambda group: [entry_point])
    monkeypatch.setattr("st.mt.registry.TRANSLATORS", registry)
    (tmp_path / "system.yaml").write_text("mt: upper-case")
    system = st.load(tmp_path, model=GREETING_RECOGNIZER, device="cpu")
    assert system.translate_text(["Hello."], "de", "en") == ["HELLO."]


@pytest.mark.parametrize("setting", ["model", "mt", "policy"])
def test_system_file_cannot_import_code(setting, tmp_path):
    (tmp_path / "system.yaml").write_text(f"{setting}: '{UPPER_CASE_TRANSLATOR}'")
    with pytest.raises(ConfigError, match="would import code"):
        st.load(tmp_path, device="cpu")


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        ({"model": UPPER_CASE_TRANSLATOR}, "is not a subclass of st.asr.base.Recognizer"),
        ({"mt": "st.mt.text_translator:TextTranslator"}, "does not implement translate"),
        ({"mt": f"{MODULE}:Missing"}, "Cannot import the translator"),
    ],
)
def test_unusable_plugin_is_refused_at_load(settings, expected_message):
    with pytest.raises(ConfigError, match=expected_message):
        st.load(device="cpu", **settings)


def test_compare_runs_plugins_in_workers_and_records_them(tmp_path):
    row = {
        "id": "1",
        "audio": {"path": str(ENGLISH), "duration_s": 3},
        "source": "en",
        "transcript": GREETING,
    }
    (tmp_path / "test.jsonl").write_text(json.dumps(row | {"translations": {"de": GREETING.upper()}}))
    plugins = ["--model", GREETING_RECOGNIZER, "--mt", UPPER_CASE_TRANSLATOR, "--system", "cascade"]
    result = run_st(
        "compare", tmp_path / "test.jsonl", *plugins, "--output", tmp_path / "out", PYTHONPATH=str(ROOT)
    )
    assert result.returncode == 0, result.stderr
    assert "100.0" in result.stdout
    results = (tmp_path / "out" / "results.json").read_text()
    assert results.count('"revision": "code:') >= 2
