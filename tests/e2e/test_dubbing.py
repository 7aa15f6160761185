"""`st translate --speak` dubs a recording."""

import pytest

from tests.support.commands import run_st
from tests.support.recordings import (
    GERMAN,
    RATE,
    compute_wer,
    read_audio,
)


def test_translate_command_writes_an_intelligible_dub(base, german, tmp_path):
    result = run_st("translate", GERMAN, "--target", "en", "--model", "base", "--speak", tmp_path / "dub.wav")
    assert compute_wer(result.stdout, base.translate(tmp_path / "dub.wav", "en", "en").text) <= 10
    assert len(read_audio(tmp_path / "dub.wav")) == pytest.approx(len(german), abs=RATE)
