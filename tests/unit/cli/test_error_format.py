"""The command line writes settings as flags, and adds its own advice to errors."""

import logging

import pytest

from st.cli.errors import LogFormatter, format_error, use_command_flags
from st.cli.main import create_parser
from st.errors import ConfigError, ModelError, Setting
from st.models.hub import FetchError

COMMANDS = create_parser().specs


@pytest.mark.parametrize(
    ("command", "expected"), [("live", "--model-device cpu, --voice"), ("run", "--device cpu, --voice")]
)
def test_errors_and_logs_name_the_flags_of_the_running_command(command, expected):
    device, voices = Setting("device", "cpu"), Setting("voices")
    record = logging.makeLogRecord({"msg": "%s, %s", "args": (ConfigError(t"{device}"), voices)})
    with use_command_flags(COMMANDS, command):
        assert format_error(ConfigError(t"{device}, {voices}")) == expected
        assert LogFormatter().format(record) == expected


@pytest.mark.parametrize(
    ("command", "advice"), [("translate", " --task is an option of `st train`."), ("train", ""), ("run", "")]
)
def test_option_of_another_command_is_attributed_to_it(command, advice):
    with use_command_flags(COMMANDS, command):
        message = format_error(ModelError(t"Train one with {Setting('task', 'vocoder')}."))
    assert message == f"Train one with --task vocoder.{advice}"


def test_only_a_failed_download_suggests_st_doctor():
    error = ModelError("The model is unavailable.")
    assert "doctor" not in format_error(error)
    error.__cause__ = FetchError(RuntimeError("unexpected"))
    assert format_error(error).endswith("`st doctor` checks the connection to the hub.")
    assert "doctor" not in str(error)
