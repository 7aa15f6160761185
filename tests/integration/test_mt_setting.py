"""The `mt` setting: translators for all pairs or for single pairs, and the cache that holds them."""

import gc
import weakref
from argparse import ArgumentParser

import pytest

import st
from st.batch.model_settings import find_configured_checkpoints, rename_models
from st.cli.options import add_system_options, build_system_config
from st.cli.parser import CommandParser
from st.errors import ConfigError, PairError
from st.mt.base import AsyncPairTranslator
from st.pipeline.config import SystemConfig, read_config
from st.recipes.reader import read_recipe
from tests.support import random_models
from tests.support.recordings import GERMAN

T5 = "google-t5/t5-small"
LOCAL_URL = "http://127.0.0.1:9/v1"
REMOTE_URL = "https://mt.example/v1"


@pytest.fixture(scope="module")
def marian_directory(tmp_path_factory, quick_exports):
    """A model from English into Spanish and Italian."""
    return random_models.save_marian(tmp_path_factory.mktemp("marian"), [">>spa<<", ">>ita<<"])


def get_translator(system, source, target):
    return system.submit(system.create_router().load_translator(source, target)).result()


def test_whisper_translates_a_pair_that_the_named_model_lacks(cascade, base):
    assert cascade.translate(GERMAN, "en", "de").text == base.translate(GERMAN, "en", "de").text != ""
    assert cascade.create_router().is_direct("de", "en")
    with pytest.raises(PairError, match="cannot translate de→en"):
        cascade.translate(GERMAN, "en", "de", system="cascade")


def test_each_pair_uses_its_own_model(marian_directory):
    config = read_config("auto", mt=[T5, f"en-es={marian_directory}", f"en-ja={LOCAL_URL}"], mt_model="any")
    system = st.System(config)
    assert get_translator(system, "en", "es").model.name == str(marian_directory)
    assert get_translator(system, "en", "de").model.name == T5
    assert isinstance(get_translator(system, "en", "ja"), AsyncPairTranslator)


def test_model_that_lacks_its_pair_is_refused_at_load():
    with pytest.raises(PairError, match="cannot translate de→fr"):
        st.System(read_config("auto", mt={"de-fr": T5}))


def test_pair_models_are_renamed_on_a_cluster_node(marian_directory):
    config = SystemConfig(mt=[LOCAL_URL, f"en-es={marian_directory}"])
    names = dict.fromkeys(find_configured_checkpoints(config), "/copy")
    assert rename_models(config, names).mt_names == {"": LOCAL_URL, "en-es": "/copy"}


def test_least_recently_used_model_is_released_once_no_session_uses_it(marian_directory, monkeypatch):
    # Three spellings of one directory are three models with one int8 export.
    names = {"es": f"{marian_directory}", "it": f"{marian_directory}/", "fr": f"{marian_directory}/."}
    monkeypatch.setattr("st.mt.seq2seq_translator.select_default_translator", lambda _, target: names[target])
    monkeypatch.setattr("st.models.marian.Marian.build_prompt", lambda *_: ([], [0]))
    monkeypatch.setattr("st.mt.model_cache.MAX_CACHED_MODELS", 1)
    system = st.System(SystemConfig(device="cpu", threads=1))
    expected = system.translate_text(["Good morning."], "es", "en")
    in_use = get_translator(system, "en", "es")
    system.translate_text(["Good morning."], "it", "en")
    idle_backend = weakref.ref(get_translator(system, "en", "it")._runner.backend)

    gc.disable()  # the release must not wait for a full collection
    try:
        get_translator(system, "en", "fr")
        assert idle_backend() is None
    finally:
        gc.enable()
    assert get_translator(system, "en", "es")._runner is in_use._runner
    assert system.translate_text(["Good morning."], "es", "en") == expected


def test_mt_option_accumulates_pairs():
    parser = ArgumentParser()
    add_system_options(parser, live=False)
    options = parser.parse_args(["--mt", "de-fr=a/b", "--mt", "c/d", "--mt", "en-de=e/f"])
    assert build_system_config(options).mt_names == {"": "c/d", "de-fr": "a/b", "en-de": "e/f"}


def test_recipe_cannot_name_a_remote_endpoint_for_a_pair(tmp_path):
    parser, recipe = CommandParser(), tmp_path / "recipe.yaml"
    add_system_options(parser, live=False)
    recipe.write_text(f"stages:\n- translate: {{mt: [en-de=a/b, 'de-fr={LOCAL_URL}']}}")
    stages = read_recipe(recipe, [], tmp_path, {"translate": parser.spec})
    assert stages == [["translate", "--mt=en-de=a/b", f"--mt=de-fr={LOCAL_URL}"]]
    recipe.write_text(recipe.read_text().replace(LOCAL_URL, REMOTE_URL))
    with pytest.raises(ConfigError, match="another machine"):
        read_recipe(recipe, [], tmp_path, {"translate": parser.spec})
