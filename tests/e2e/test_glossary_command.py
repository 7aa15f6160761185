"""The --glossary and --mark-doubtful options of `st translate`."""

from tests.support.commands import assert_cli_error, call_st, run_st
from tests.support.recordings import (
    ENGLISH,
)


def test_translate_applies_the_glossary_and_marks_low_confidence_words(tmp_path):
    (tmp_path / "terms.csv").write_text("English;French\nlibrary;médiathèque\n")
    options = [ENGLISH, "--target", "fr", "--model", "tiny", "--mt", "google-t5/t5-small", "--glossary"]
    result = run_st("translate", *options, tmp_path / "terms.csv", "--mark-doubtful")
    assert "médiathèque" in result.stdout
    assert "(?)" in result.stdout
    assert_cli_error(call_st("translate", *options, tmp_path / "none.csv"), "check the path")
