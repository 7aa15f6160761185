"""Invalid training configs are rejected with the settings at fault, in no front end's syntax."""

from pathlib import Path

import pytest

from st.errors import ConfigError
from st.training.config import TrainingConfig


@pytest.mark.parametrize(
    ("settings", "expected_names"),
    [
        ({"speeds": (1.0, 3.0)}, ["speeds"]),
        ({"width": 50}, ["width", "heads"]),
        ({"streaming": True, "encoder": "transformer"}, ["streaming", "encoder"]),
        ({"reverse": True}, ["reverse", "task"]),
        ({"exact": True}, ["exact", "start_from"]),
        ({"start_from": "tiny", "decoder_from": Path("translator")}, ["start_from", "decoder_from"]),
    ],
    ids=str,
)
def test_error_refers_to_the_conflicting_settings(settings, expected_names):
    with pytest.raises(ConfigError) as error:
        TrainingConfig(data=(), output=Path("model"), **settings)
    assert [setting.name for setting in error.value.settings] == expected_names
    assert "--" not in str(error.value)
