"""A registry resolves built-in names, entry points, and the references that the user allowed."""

import subprocess
import sys
from collections import OrderedDict
from fractions import Fraction

import pytest

from st.errors import ConfigError
from st.utils.registry import ALLOWED_IMPORTS_VARIABLE, Registry, allow_import


@pytest.fixture
def registry(monkeypatch):
    monkeypatch.setenv(ALLOWED_IMPORTS_VARIABLE, "")
    return Registry("number", "st.numbers", {"integer": int, "fraction": "fractions:Fraction"})


def test_entry_points_follow_the_builtins_and_cannot_replace_them(registry, tmp_path, monkeypatch):
    metadata = tmp_path / "plugin-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: plugin\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(
        "[st.numbers]\nordered = collections:OrderedDict\ninteger = builtins:float\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert list(registry.items()) == [("integer", int), ("fraction", Fraction), ("ordered", OrderedDict)]
    references = map(
        registry.find_plugin_reference, ["integer", "fraction", "ordered", "math:tau", "unknown"]
    )
    assert list(references) == [None, None, "collections:OrderedDict", "math:tau", None]


def test_unknown_name_gets_a_suggestion(registry):
    with pytest.raises(ConfigError, match="Unknown number 'intger': did you mean 'integer'"):
        registry.load("intger")


def test_reference_is_imported_only_once_allowed(registry, tmp_path, monkeypatch):
    (tmp_path / "payload_module.py").write_text("VALUE = 7\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ConfigError, match="would import code"):
        registry.load("payload_module:VALUE")
    assert "payload_module" not in sys.modules
    allow_import("payload_module:VALUE")
    assert registry.load("payload_module:VALUE") == 7


def test_child_process_inherits_allowed_references(registry):
    allow_import("math:tau")
    program = "from st.utils.registry import Registry; print(Registry('number', 'none', {}).load('math:tau'))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).startswith("6.28")


def test_missing_attribute_is_reported(registry):
    allow_import("math:missing")
    with pytest.raises(ConfigError, match=r"Cannot import the number 'math:missing': .* no attribute"):
        registry.load("math:missing")
