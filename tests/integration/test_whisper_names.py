"""Whisper's short names, and the checkpoints that recognize only English."""

import json

import pytest

from st.models.checkpoint import Checkpoint, find_checkpoint, resolve_hub_name
from st.models.registry import open_model


def open_whisper(name, directory, decoder_layers=2, generation_config=None):
    """Open a config with the shape of a distilled large model. Opening reads no weights."""
    tiny_directory = find_checkpoint("tiny").directory
    directory.mkdir(parents=True)
    (directory / "tokenizer.json").symlink_to(tiny_directory / "tokenizer.json")
    config = json.loads((tiny_directory / "config.json").read_text())
    config |= {"encoder_layers": 32, "decoder_layers": decoder_layers}
    (directory / "config.json").write_text(json.dumps(config))
    (directory / "generation_config.json").write_text(json.dumps(generation_config or {}))
    return open_model(Checkpoint(name, directory))


def test_large_is_the_latest_version():
    assert resolve_hub_name("large") == resolve_hub_name("large-v3") == "openai/whisper-large-v3"
    assert resolve_hub_name("large-v1") == "openai/whisper-large"


@pytest.mark.parametrize(
    ("name", "directory", "generation_config"),
    [
        ("distil-large-v2", "model", {}),
        ("distil-whisper/distil-large-v3", "model", {}),
        (".", "models/distil-large-v3", {}),
        (".", f"models--distil-whisper--distil-large-v2/snapshots/{'a' * 40}", {}),
        ("renamed", "renamed", {"language": "<|en|>"}),
    ],
)
def test_distil_large_is_english_only(name, directory, generation_config, tmp_path):
    model = open_whisper(name, tmp_path / directory, generation_config=generation_config)
    assert (list(model.languages), model.targets) == (["en"], frozenset())
    assert model.language_tags["en"] in model.build_prompt("en", "en")


@pytest.mark.parametrize(
    ("name", "decoder_layers", "language"),
    [("a/distil-large-v3-german", 2, "<|de|>"), ("turbo", 4, None), ("large-v3", 32, "<|en|>")],
)
def test_other_checkpoints_stay_multilingual(name, decoder_layers, language, tmp_path):
    assert "de" in open_whisper(name, tmp_path / name, decoder_layers, {"language": language}).languages
