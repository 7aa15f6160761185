"""Errors keep their references to settings when they are wrapped or sent to another process."""

import pickle

from st.cli.errors import format_error
from st.errors import ConfigError, DataError, Setting
from st.gaps import Gap, IncompleteError


def create_error():
    return ConfigError(
        t"{'gpu'!r} took {0.25:.1f} s: set {Setting('device', 'cpu')} or {Setting('mt_timeout')}."
    )


def test_library_and_command_line_format_settings_in_their_own_syntax():
    assert str(create_error()) == "'gpu' took 0.2 s: set `device=cpu` or `mt_timeout`."
    assert format_error(create_error()) == "'gpu' took 0.2 s: set --device cpu or --mt-timeout."


def test_wrapped_error_keeps_its_settings():
    error = DataError(t"a.tsv: {create_error()}")
    assert error.settings == [Setting("device", "cpu"), Setting("mt_timeout")]
    assert format_error(error).startswith("a.tsv: 'gpu' took")


def test_replacing_text_keeps_the_type_and_the_settings():
    error = create_error().replace_text({"gpu": "cuda", "cpu": "none"})
    assert type(error) is ConfigError
    assert str(error) == "'cuda' took 0.2 s: set `device=cpu` or `mt_timeout`."


def test_pickling_keeps_type_code_settings_and_attributes():
    gaps = (Gap(1.0, None, "bad_audio", "Truncated."),)
    error = pickle.loads(pickle.dumps(IncompleteError(t"Set {Setting('source')}.", "bad_audio", gaps)))
    assert (type(error), error.code, error.gaps) == (IncompleteError, "bad_audio", gaps)
    assert (str(error), format_error(error)) == ("Set `source`.", "Set --source.")
