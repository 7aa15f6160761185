"""Text metrics from another package, selected with --metric."""

import json
import sys
from pathlib import Path

import pytest

from st.evaluation.metrics.registry import METRICS
from st.utils.registry import ALLOWED_IMPORTS_VARIABLE
from tests.support.commands import assert_cli_error, call_st
from tests.support.evaluation import call_st_on_threads, parse_systems, write_json_lines

PLUGIN_MODULE = """
import numpy as np

from st.evaluation.metrics.base import SentenceMetric, TextMetric
from st.evaluation.metrics.statistics import MetricStatistics


class ExactMatch(SentenceMetric):
    title = "Exact match"
    signature = "version:1"

    def score_sentence(self, hypothesis, references, source):
        return 100.0 if hypothesis in references else 0.0


class ExtraWords(TextMetric):
    higher_is_better = False

    def compute_statistics(self, hypotheses):
        pairs = zip(hypotheses.sentences, self.context.reference_sets[0])
        rows = np.array([[len(text.split()) for text in pair] for pair in pairs])
        return MetricStatistics(rows, lambda sums: sums[0] - sums[1])


class Undefined(SentenceMetric):
    def score_sentence(self, hypothesis, references, source):
        return float("nan")


class Infinite(SentenceMetric):
    def score_sentence(self, hypothesis, references, source):
        return float("inf")


class Scalar(TextMetric):
    def compute_statistics(self, hypotheses):
        return 1.0


class Incomplete(SentenceMetric):
    pass
"""
ENTRY_POINTS = "[st.metrics]\nexact_ca_ms = lab_metrics:ExactMatch\nbaseline = lab_metrics:ExactMatch\n"
EXACT_MATCH = "lab_metrics:ExactMatch"
REFERENCES = [f"This is sentence number {number}." for number in range(20)]
POOR_HYPOTHESES = REFERENCES[:5] + [f"Well, {sentence}" for sentence in REFERENCES[5:]]
OPTIONS = ["--references", "references.txt", "--target", "en"]
TWO_SYSTEMS = ["--hypotheses", "poor.txt", "--hypotheses", "good.txt", *OPTIONS]


@pytest.fixture(autouse=True)
def plugin_package(tmp_path, monkeypatch):
    """Make the plug-in importable and discoverable, and write the hypotheses to the working directory."""
    monkeypatch.chdir(tmp_path)
    Path("lab_metrics.py").write_text(PLUGIN_MODULE)
    (metadata := Path("lab_metrics-1.0.dist-info")).mkdir()
    (metadata / "METADATA").write_text("Name: lab-metrics\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text(ENTRY_POINTS)
    for name, lines in (("references", REFERENCES), ("good", REFERENCES), ("poor", POOR_HYPOTHESES)):
        Path(f"{name}.txt").write_text("\n".join(lines) + "\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv(ALLOWED_IMPORTS_VARIABLE, "")
    vars(METRICS).pop("_entries", None)  # the cached entry points
    yield
    vars(METRICS).pop("_entries", None)
    sys.modules.pop("lab_metrics", None)


@pytest.mark.parametrize("name", [EXACT_MATCH, "exact_ca_ms"])
def test_metric_gets_scores_intervals_p_values_and_a_column_in_every_format(name):
    result = call_st("compare", *TWO_SYSTEMS, "--metric", name, "--output", "out")
    assert result.returncode == 0, result.stderr
    results_json = Path("out/results.json").read_text()
    poor, good = parse_systems(results_json).values()
    assert (poor[name], good[name], good["intervals"][name]) == (25, 100, [100, 100])
    assert 0 < poor["intervals"][name][0] < 25 < poor["intervals"][name][1] < 50
    assert good["p_values"][name] < 0.01
    assert json.loads(results_json)["signatures"][name] == "version:1"

    assert "Exact match" in result.stdout.partition("poor")[0]
    markdown = Path("out/results.md").read_text()
    assert "| TER | Exact match |" in markdown
    assert r"| **100.00**\* ±0.0 |" + "\n" in markdown
    assert r"\shortstack[r]{Exact match}" in Path("out/results.tex").read_text()
    report = Path("out/report.html").read_text()
    assert report.count('<th scope="col">Exact match</th>') == 2  # the summary and the full table
    assert 'aria-label="Exact match against Words' in report


def test_metric_appears_in_the_live_table_and_the_lag_chart():
    for name, lines in (("poor", POOR_HYPOTHESES), ("good", REFERENCES)):
        entries = [
            {"prediction": line, "delays": [500] * len(line.split()), "source_length": 3000} for line in lines
        ]
        write_json_lines(Path(f"{name}.txt"), entries)
    result = call_st(
        "compare", *TWO_SYSTEMS, "--metric", EXACT_MATCH, "--output", "out", "--format", "markdown"
    )
    assert "### Live\n\n| System | BLEU | chrF | Exact match |" in result.stdout
    assert 'aria-label="Exact match against YAAL' in Path("out/report.html").read_text()


def test_option_is_repeatable_and_a_corpus_level_metric_can_prefer_low_scores():
    metrics = ["--metric", "lab_metrics:ExtraWords", "--metric", f"bleu,{EXACT_MATCH},lab_metrics:Undefined"]
    table = call_st("compare", *TWO_SYSTEMS, *metrics, "--format", "markdown").stdout
    assert "| System | BLEU | chrF | TER | ExtraWords | Exact match |\n" in table
    poor, good = (
        line.split(" | ")[4] for line in table.splitlines() if line.startswith(("| poor", "| good"))
    )
    assert (poor.split()[0], good.split()[0]) == ("15.00", r"**0.00**\*")


@pytest.mark.parametrize(("options", "expected"), [([], "0.00"), (["--plain"], "100.00")])
def test_sentence_metric_follows_the_plain_option(options, expected):
    Path("lowercase.txt").write_text(Path("good.txt").read_text().lower())
    arguments = ["--hypotheses", "lowercase.txt", *OPTIONS, "--metric", EXACT_MATCH, "--format", "markdown"]
    assert f"| Exact match | {expected} | {expected} to " in call_st("evaluate", *arguments, *options).stdout


@pytest.mark.parametrize(
    ("name", "expected_message"),
    [
        ("chrff", "Unknown metric 'chrff': did you mean 'chrf'?"),
        ("lab_metrics:Missing", "Cannot import the metric"),
        ("lab_metrics:np", "is not a subclass of st.evaluation.metrics.base.TextMetric"),
        ("lab_metrics:Incomplete", "does not implement score_sentence"),
        ("lab_metrics:Scalar", "one row for each of the 20 sentences"),
        ("lab_metrics:Infinite", "not finite"),
        ("baseline", "another meaning in results.json"),
    ],
)
def test_invalid_metric_is_reported(name, expected_message):
    assert_cli_error(call_st("compare", *TWO_SYSTEMS, "--metric", name), expected_message)


def test_recipe_can_name_an_entry_point_but_cannot_import_a_metric():
    def run_recipe(metric):
        stage = {"hypotheses": "good.txt", "references": "references.txt", "target": "en", "metric": metric}
        Path("recipe.yaml").write_text(json.dumps({"version": 1, "stages": [{"evaluate": stage}]}))
        return call_st_on_threads("run", "recipe.yaml", "--output", "out")

    assert "would import code" in run_recipe(EXACT_MATCH).stderr
    assert "lab_metrics" not in sys.modules
    assert "Exact match" in run_recipe("exact_ca_ms").stdout
