"""A pair without a default translator is translated through English."""

import pytest

import st
from st.errors import PairError, Setting
from st.models import t5
from st.models.checkpoint import find_checkpoint
from st.models.marian import Marian
from tests.support import random_models
from tests.support.recordings import GERMAN, join_committed_text, split_chunks

T5 = "google-t5/t5-small"


def test_single_target_marian_model_ignores_a_stray_tag(tmp_path):
    directory = random_models.save_marian(tmp_path, [">>ita<<"])
    settings_file = directory / "tokenizer_config.json"
    settings_file.write_text(settings_file.read_text().replace('"mul"', '"es"'))
    model = Marian(find_checkpoint(str(directory), Setting("mt")))
    assert model.build_prompt("en", "es")[0] == []
    with pytest.raises(PairError):
        model.build_prompt("en", "fr")


@pytest.mark.parametrize(("source", "target"), [("te", "de"), ("nn", "ja"), ("mt", "it"), ("ja", "mt")])
def test_pair_without_a_translator_goes_through_english(base, source, target):
    router = base.create_router()
    assert router.translates_speech(source, target)
    assert router.get_text_pairs(source, target) == [(source, "en"), ("en", target)]
    assert router.get_text_pairs("de", "fr") == [("de", "fr")]
    assert not router.translates_speech("de", "fr")


@pytest.fixture
def english_only_defaults(monkeypatch):
    """T5 is the default for pairs with English, and no other pair has one."""

    def get_default(source, target):
        if "en" not in (source, target):
            raise PairError("no default")
        return T5

    monkeypatch.setattr("st.mt.seq2seq_translator.select_default_translator", get_default)


def test_whisper_translates_into_the_pivot_language(base, english_only_defaults):
    assert base.translate(GERMAN, "fr", "de").text.startswith("Bonjour")


def test_cascade_chains_two_text_models(base, english, monkeypatch):
    # T5 translates only out of English, so the path under test is en→de→fr with an en→fr prompt.
    monkeypatch.setattr("st.mt.catalog.TranslatorCatalog.get_text_path", lambda *_: ["en", "de", "fr"])
    build_prompt = t5.T5.build_prompt
    monkeypatch.setattr(
        "st.models.t5.T5.build_prompt", lambda model, _, target: build_prompt(model, "en", target)
    )
    monkeypatch.setattr("st.mt.seq2seq_translator.select_default_translator", lambda *_: T5)
    route = base.submit(base.create_router().resolve_route("en", "fr")).result()
    assert (route.translator.first.target, route.translator.second.source) == ("de", "de")
    events = list(base.stream(split_chunks(english, 4), "fr", "en"))
    segments = [event for event in events if isinstance(event, st.Segment)]
    assert join_committed_text(events, "fr").strip() == " ".join(segment.text for segment in segments) != ""
    assert "bibliothèque" in join_committed_text(events, "fr")
