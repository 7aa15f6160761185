"""The built-in policies, and the selection of policies from other packages."""

import math
import sys

import numpy as np
import pytest

from st.decoding.hypothesis import Hypothesis
from st.decoding.policies import POLICIES, PolicyInput, load_policy_class
from st.decoding.policies.base import SourceTimeline
from st.errors import ConfigError
from st.pipeline.config import SystemConfig
from st.text.tokenizers.vocabulary import Vocabulary
from st.utils.registry import ALLOWED_IMPORTS_VARIABLE, Registry, allow_import

VOCABULARY = Vocabulary.from_sentencepiece({"▁a": 0, "▁b": 1, "c": 2, "▁d": 3, "▁e": 4})
TOKENS = (0, 1, 2, 3, 4)  # " a bc d e"

PLUGIN_SOURCE = """
from dataclasses import dataclass
from st.decoding.policies import Policy

class HoldTwo(Policy):
    def count_stable_tokens(self, state):
        return len(state.hypothesis.tokens) - 2

class Incomplete(Policy): ...

@dataclass(frozen=True)
class NeedsCount(HoldTwo):
    count: int

class Unrelated: ...

instance = HoldTwo(1)
"""


def count_stable_tokens(name, wait_s, previous=(), committed=0, duration_s=3.0, probabilities=(1,) * 5):
    """Apply the policy `name` to `TOKENS`, whose attention peaks at 0.2, 0.9, 1.2, 2.7 and 2.0 s."""
    alignment = tuple(np.eye(30)[[2, 9, 12, 27, 20]])
    hypothesis = Hypothesis(TOKENS, tuple(map(math.log, probabilities)), alignment)
    source = SourceTimeline(np.arange(30) / 10, duration_s)
    state = PolicyInput(hypothesis, committed, previous, source, VOCABULARY)
    return load_policy_class(name)(wait_s).count_stable_tokens(state)


def parse_policy(name):
    return SystemConfig().with_settings(policy=name).policy


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    """Install the module `policy_plugin`, with the entry points `hold-2` and `unrelated`."""
    (tmp_path / "policy_plugin.py").write_text(PLUGIN_SOURCE)
    metadata_directory = tmp_path / "policy_plugin-1.dist-info"
    metadata_directory.mkdir()
    (metadata_directory / "METADATA").write_text("Name: policy-plugin\nVersion: 1\n")
    (metadata_directory / "entry_points.txt").write_text(
        "[st.policies]\nhold-2 = policy_plugin:HoldTwo\nunrelated = policy_plugin:Unrelated\n"
    )
    # A registry reads its entry points once, so this one replaces the one that other tests have used.
    registry = Registry(POLICIES.kind, POLICIES.group, dict(POLICIES))
    monkeypatch.setattr("st.decoding.policies.POLICIES", registry)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv(ALLOWED_IMPORTS_VARIABLE, "")
    yield
    sys.modules.pop("policy_plugin", None)


def test_alignatt_stops_at_the_first_token_that_attends_to_new_audio():
    assert [count_stable_tokens("alignatt", wait_s) for wait_s in (0.2, 0.5, 2, 3)] == [5, 3, 2, 0]
    assert count_stable_tokens("alignatt", 0.5, committed=4) == 5


def test_confirmed_commits_a_low_probability_token_only_after_two_updates():
    probabilities = (0.9, 0.3, 0.9, 0.9, 0.9)
    assert count_stable_tokens("confirmed", 0.5, probabilities=probabilities) == 1
    assert count_stable_tokens("confirmed", 0.5, previous=(0, 1), probabilities=probabilities) == 3


@pytest.mark.parametrize(
    ("previous", "expected"), [((), 0), ((0, 1), 2), ((0, 3, 2, 3), 1), ((*TOKENS, 0), 5)]
)
def test_local_agreement_commits_the_common_prefix(previous, expected):
    assert count_stable_tokens("local-agreement", 1, previous) == expected


@pytest.mark.parametrize(("duration_s", "expected"), [(0.9, 0), (1.2, 1), (1.5, 3), (1.8, 4)])
def test_wait_k_commits_one_word_for_each_further_source_word(duration_s, expected):
    assert count_stable_tokens("wait-k", 0.9, duration_s=duration_s) == expected


@pytest.mark.usefixtures("plugin")
class TestPlugins:
    def test_entry_point_is_selected_in_any_spelling(self):
        assert parse_policy("hold-2") == parse_policy("Hold_2") == "hold-2"
        assert count_stable_tokens("hold-2", 0.5) == 3

    def test_unknown_name_lists_the_entry_points_without_importing_them(self):
        with pytest.raises(ConfigError, match=r"choose from confirmed, .*wait-k, hold-2, unrelated\.$"):
            parse_policy("hold-3")
        assert "policy_plugin" not in sys.modules

    def test_reference_is_imported_only_after_it_is_allowed(self):
        with pytest.raises(ConfigError, match="would import code"):
            parse_policy("policy_plugin:HoldTwo")
        assert "policy_plugin" not in sys.modules
        allow_import("policy_plugin:HoldTwo")
        assert count_stable_tokens(parse_policy("policy_plugin:HoldTwo"), 0.5) == 3

    @pytest.mark.parametrize(
        ("name", "message"),
        [
            ("unrelated", r"is not a subclass of st\.decoding\.policies\.Policy\.$"),
            ("policy_plugin:instance", "is not a subclass"),
            ("policy_plugin:Incomplete", "does not implement count_stable_tokens"),
            ("policy_plugin:NeedsCount", "from wait_s alone: missing a required argument: 'count'"),
            ("policy_plugin:Missing", "cannot import"),
        ],
    )
    def test_unusable_class_is_rejected_with_the_cause(self, name, message):
        if name != "unrelated":
            allow_import(name)
        with pytest.raises(ConfigError, match=message):
            parse_policy(name)
