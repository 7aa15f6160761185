"""The error that reports a recording's gaps."""

import pickle

import pytest

from st.cli.errors import format_error
from st.errors import PairError, Setting
from st.events import Skipped
from st.gaps import IncompleteError
from st.pipeline.gap_collector import GapCollector


def test_error_keeps_the_settings_of_skipped_events():
    collector = GapCollector()
    for lang, start_s, setting in [("fr", 1, "mt"), ("es", 2, "mt"), ("it", 3, "mt_timeout")]:
        error = PairError(t"Check {Setting(setting)}.")
        event = Skipped(lang, start_s, 4, error.code, error.message, text="Hallo" if lang == "fr" else "")
        collector.add_event(pickle.loads(pickle.dumps(event)))
    with pytest.raises(IncompleteError) as raised:
        collector.raise_for_gaps(None)
    assert format_error(raised.value).splitlines() == [
        "No fr text for the speech at 1 s. Check --mt.",
        "No es text for the speech at 2 s.",
        "No it text for the speech at 3 s. Check --mt-timeout.",
        "At 1 s: Hallo",
    ]
    assert raised.value.gaps[0].message == "Check `mt`."
