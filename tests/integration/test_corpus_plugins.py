"""Corpus readers from another package, found by entry point or selected with --layout."""

import sys
from pathlib import Path

import pytest

from data_prep.corpora import LAYOUTS, read_corpus
from data_prep.corpora.registry import load_layout
from st.errors import ConfigError
from st.manifest import read_manifest
from st.utils.registry import ALLOWED_IMPORTS_VARIABLE, allow_import
from st.utils.workers import open_process_pool
from tests.support.commands import assert_cli_error, call_st
from tests.support.corpora import write_files
from tests.support.evaluation import call_st_on_threads, parse_systems

PLUGIN_MODULE = """
from data_prep.corpora import make_row


def recognises(corpus):
    return bool(corpus.find("*.lab"))


def read(corpus):
    for file in corpus.find("*.lab"):
        german, english = file.read_text().split("|")
        yield make_row("de", {"de": german, "en": english}, id=file.stem, split="test")


class Reader:
    def recognises(self, corpus):
        return recognises(corpus)

    def read(self, corpus):
        return read(corpus)


class NeedsArguments(Reader):
    def __init__(self, option):
        pass


class Incomplete:
    def recognises(self, corpus):
        return True
"""
READER = "lab_corpora:Reader"
REFERENCE = "Good morning to all of you."


@pytest.fixture(autouse=True)
def plugin_package(tmp_path, monkeypatch):
    """Make the plug-in importable, and write a corpus that the built-in `table` layout accepts too."""
    files = {
        "packages/lab_corpora.py": PLUGIN_MODULE,
        "corpus/greeting.lab": f"Guten Morgen.|{REFERENCE}",
        "corpus/notes.csv": "id,transcript,en,src_lang\nfrom-table,Ja,Yes,de\n",
        "hypotheses.txt": REFERENCE,
    }
    monkeypatch.chdir(write_files(tmp_path, files))
    monkeypatch.syspath_prepend(tmp_path / "packages")
    monkeypatch.setenv(ALLOWED_IMPORTS_VARIABLE, "")
    vars(LAYOUTS).pop("_entries", None)  # the cached entry points
    yield
    vars(LAYOUTS).pop("_entries", None)
    sys.modules.pop("lab_corpora", None)


def install_entry_points(*entries):
    files = {
        "METADATA": "Name: lab-corpora\nVersion: 1.0\n",
        "entry_points.txt": "\n".join(["[st.corpora]", *entries]),
    }
    write_files("packages/lab_corpora-1.0.dist-info", files)


def read_ids(layout=None):
    return [row.id for row in read_corpus(Path("corpus"), layout=layout)]


@pytest.mark.parametrize("reference", [READER, "lab_corpora"], ids=["class", "module"])
def test_entry_point_is_detected_before_the_generic_layouts(reference):
    install_entry_points(f"lab = {reference}")
    assert read_ids() == read_ids("lab") == ["greeting"]
    assert read_ids("table") == ["from-table"]


def test_entry_point_overrides_no_specific_layout_and_no_built_in_name():
    install_entry_points(f"lab = {READER}", f"table = {READER}")
    write_files("corpus", {"mboshi_1.mb": "Wa"})
    assert (read_ids(), read_ids("table")) == (["mboshi_1"], ["from-table"])


def test_broken_entry_point_is_skipped_in_detection_but_fails_by_name(caplog):
    install_entry_points("broken = lab_corpora:Missing")
    assert read_ids() == ["from-table"]
    assert "Skipping the corpus layout 'broken'" in caplog.text
    with pytest.raises(ConfigError, match="Cannot import the corpus layout"):
        read_ids("broken")


@pytest.mark.parametrize("options", [["--layout", READER], []], ids=["reference", "entry-point"])
def test_prepare_and_evaluate_use_the_reader(options):
    if not options:
        install_entry_points(f"lab = {READER}")
    result = call_st("prepare", "corpus", "--output=out", "--skip-audio-checks", *options)
    assert result.returncode == 0, result.stderr
    assert [row.translations for row in read_manifest(Path("out/test.jsonl"))] == [{"en": REFERENCE}]
    result = call_st_on_threads(
        "evaluate", "corpus", "--hypotheses=hypotheses.txt", "--format=json", *options
    )
    (scores,) = parse_systems(result.stdout).values()
    assert scores["bleu"] == pytest.approx(100)


def test_allowed_reference_resolves_in_a_worker_process():
    allow_import(READER)
    with open_process_pool(1) as pool:
        assert type(pool.submit(load_layout, READER).result()).__module__ == "lab_corpora"


def test_reference_that_was_not_typed_is_not_imported():
    with pytest.raises(ConfigError, match="would import code"):
        read_ids(READER)
    assert "lab_corpora" not in sys.modules


@pytest.mark.parametrize(
    ("name", "message"),
    [("Incomplete", "has no function read(corpus)"), ("NeedsArguments", "Cannot instantiate")],
)
def test_invalid_reader_gives_a_one_line_error(name, message):
    options = ["--output=out", "--skip-audio-checks", f"--layout=lab_corpora:{name}"]
    assert_cli_error(call_st("prepare", "corpus", *options), message)
