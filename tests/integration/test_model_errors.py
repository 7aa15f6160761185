"""Errors for a model that cannot be loaded."""

import json
import shutil

import pytest

import st
from st.errors import ModelError
from tests.support import random_models


def test_text_model_is_refused_as_the_recognizer():
    with pytest.raises(ModelError, match="does not suit `model`"):
        st.load(model="google-t5/t5-small")


def test_damaged_model_is_named_and_leaves_nothing_in_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ST_CACHE", str(tmp_path / "cache"))
    directory = tmp_path / "model"
    directory.mkdir()
    weights = random_models.save_marian(directory) / "pytorch_model.bin"
    weights.write_bytes(weights.read_bytes()[:5000])
    with pytest.raises(ModelError, match="damaged or incomplete"):
        st.load(mt=directory, device="cpu")
    assert list((tmp_path / "cache").glob("int8*")) == []

    (directory / "config.json").write_text(json.dumps({"model_type": "bert"}))
    with pytest.raises(ModelError, match="is a bert model"):
        st.load(mt=directory)
    weights.unlink()
    with pytest.raises(ModelError, match=r"lacks config\.json, its tokenizer or its weights: give `mt`"):
        st.load(mt=directory)
    shutil.rmtree(directory)
    with pytest.raises(ModelError, match="is not a directory"):
        st.load(mt=directory)
