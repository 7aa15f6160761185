"""Reading system files."""

import pytest

from st.errors import ConfigError
from st.pipeline.config import SystemConfig, read_config


@pytest.mark.parametrize(
    "content",
    [
        b"version: 1\nsystem: cascade\nmodel: base\npolicy: wait-k\nlatency: high\n",
        b"\xef\xbb\xbf# Ours\r\n\r\nSystem: Cascade\r\nMODEL: base\r\npolicy: Wait_K\r\nlatency: 1.5\r\n",
        "system: cascade\nmodel: 'base'\npolicy: waitk\nlatency: High".encode("utf-16"),
    ],
)
def test_system_file_may_vary_in_encoding_case_and_spelling(content, tmp_path):
    (tmp_path / "system.yaml").write_bytes(content)
    expected = SystemConfig(system="cascade", model="base", policy="wait-k", latency=1.5)
    assert read_config(tmp_path / "system.yaml") == read_config(tmp_path) == expected


def test_existing_path_is_relative_to_the_system_file(tmp_path):
    (tmp_path / "tuned").mkdir()
    (tmp_path / "a.yaml").write_text("model: tuned\nmt: google-t5/t5-small")
    config = read_config(tmp_path / "a.yaml")
    assert (config.model, config.mt) == (str(tmp_path / "tuned"), "google-t5/t5-small")


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("modle: base", "Unknown setting 'modle': did you mean 'model'"),
        ("beam: 0", "'beam' cannot be '0'"),
        ("latency: 1,5", "give low, medium, high or a number of seconds"),
        ("latency: NaN", "'latency' cannot be"),
        ("policy: fast", "choose from confirmed, alignatt"),
        ("version: 2", "'version' cannot be '2'"),
        ("", "must hold lines such as"),
        ("- base", "must hold lines such as"),
        ("model: [", "as YAML"),
        ("model: !!python/object/apply:os.getcwd []", "as YAML"),
    ],
)
def test_invalid_system_file_error_names_the_cause(content, expected_message, tmp_path):
    (tmp_path / "a.yaml").write_text(content)
    with pytest.raises(ConfigError, match=expected_message):
        read_config(tmp_path / "a.yaml")
