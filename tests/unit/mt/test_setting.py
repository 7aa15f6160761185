"""The syntax of the `mt` setting, in keyword arguments and in system files."""

import pytest

from st.errors import ConfigError
from st.mt.setting import is_remote
from st.pipeline.config import read_config

LOCAL_URL = "http://127.0.0.1:9/v1"
REMOTE_URL = "https://mt.example/v1"


@pytest.mark.parametrize(
    "yaml_text",
    ["mt: [de-fr=a/b, EN-deu=c/d]", "mt:\n  de-fr: a/b\n  English-German: c/d", "mt: [en-de=c/d, de-fr=a/b]"],
)
def test_system_file_gives_a_model_for_each_pair(yaml_text, tmp_path):
    (tmp_path / "system.yaml").write_text(yaml_text)
    config = read_config(tmp_path)
    assert config.mt_names == {"de-fr": "a/b", "en-de": "c/d"}
    assert config == read_config("auto", mt={"de-fr": "a/b", "en-de": "c/d"}) == config.with_settings(beam=1)
    assert read_config(tmp_path, mt=["e/f"]).mt == "e/f"


def test_pair_model_directory_is_relative_to_the_system_file(tmp_path):
    (tmp_path / "tuned").mkdir()
    (tmp_path / "system.yaml").write_text("mt: [a/b, de-fr=tuned]")
    assert read_config(tmp_path).mt_names == {"": "a/b", "de-fr": str(tmp_path / "tuned")}


@pytest.mark.parametrize(
    ("setting", "expected_message"),
    [
        (["a/b", "c/d"], "each further model as de-fr=NAME"),
        (["de-fr=a/b", "deu-fra=c/d"], "de-fr has two models"),
        ("de-fr=", "de-fr has no model name"),
        ("de-xx=a/b", "not a language pair"),
        ("de-de=a/b", "two different languages"),
        ("en-zh-TW=a/b", "without regions or scripts"),
        ({"de-fr": ["a/b"]}, "give a model name"),
        ([LOCAL_URL, f"de-fr={REMOTE_URL}"], "at most one chat endpoint"),
    ],
)
def test_invalid_mt_setting_names_the_cause(setting, expected_message):
    with pytest.raises(ConfigError, match=expected_message):
        read_config("auto", mt=setting)


@pytest.mark.parametrize("yaml_text", ["mt: 'de-fr=URL'", "mt: [a/b, 'de-fr=URL']", "mt: {de-fr: 'URL'}"])
def test_system_file_cannot_name_a_remote_endpoint_for_a_pair(yaml_text, tmp_path):
    (tmp_path / "system.yaml").write_text(yaml_text.replace("URL", REMOTE_URL))
    with pytest.raises(ConfigError, match="another machine"):
        read_config(tmp_path)
    (tmp_path / "system.yaml").write_text(yaml_text.replace("URL", LOCAL_URL))
    assert LOCAL_URL in read_config(tmp_path).mt_names.values()


def test_is_remote_reads_pair_entries():
    assert is_remote(f"de-fr={REMOTE_URL}")
    assert is_remote(f"{REMOTE_URL}?api-version=1")
    assert not is_remote("de-fr=http://[::1]:8080/v1")
