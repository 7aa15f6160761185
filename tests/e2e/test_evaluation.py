"""Real systems through `st run`, `st compare` and `st evaluate`, checked against external tools."""

import json
import shutil
import subprocess
import sys
from itertools import accumulate
from pathlib import Path

import numpy as np
import pytest

from st.models.checkpoint import find_checkpoint
from st.utils.code_hash import hash_code
from tests.support.browser import launch_chromium
from tests.support.commands import call_st, run_st
from tests.support.evaluation import (
    SENTENCES,
    call_st_on_threads,
    parse_systems,
    write_json_lines,
    write_talk,
)
from tests.support.paths import ROOT
from tests.support.recordings import GERMAN, RATE, read_audio, write_audio

RECIPE = ROOT / "egs/pretrained/recipe.yaml"
RECIPE_SETTINGS = ["model=base", "mt=google/flan-t5-small", "latencies=low", "latencies=1", "policies=wait-k"]


def run_program(name, *arguments):
    """Run a program of this environment, assert that it succeeds, and return its standard output."""
    command = [Path(sys.executable).with_name(name), *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    return result.stdout


def run_recipe(talk, output_directory, run=run_st):
    result = run("run", RECIPE, f"corpus={talk.parent}", "--output", output_directory, *RECIPE_SETTINGS)
    assert result.returncode == 0, result.stderr
    return result


@pytest.fixture(scope="module")
def talk(tmp_path_factory):
    return write_talk(tmp_path_factory.mktemp("talks"))


@pytest.fixture(scope="module")
def results_directory(talk, tmp_path_factory):
    directory = tmp_path_factory.mktemp("results")
    run_recipe(talk, directory)
    return directory


@pytest.fixture(scope="module")
def systems(results_directory):
    return parse_systems((results_directory / "results.json").read_text())


class TestPretrainedRecipe:
    def test_both_systems_are_scored_offline_and_live(self, results_directory, systems, base):
        modes = ["wait-k low", "wait-k 1 s"]
        assert list(systems) == [
            *("direct", *(f"direct, {mode}" for mode in modes)),
            *("cascade", "cascade, true transcript", *(f"cascade, {mode}" for mode in modes)),
        ]
        hypotheses = (results_directory / "runs/direct/hypotheses.txt").read_text()
        assert hypotheses.split() == base.translate(GERMAN, "en", "de").text.split()
        assert min(system["chrf"] for system in systems.values()) > 20
        assert "Whole talks, cut to" in (results_directory / "results.tex").read_text()
        assert systems["cascade"]["transcript_wer"] < 30

    @pytest.mark.parametrize("name", ["direct", "cascade"])
    def test_lag_grows_with_latency_and_with_compute_time(self, systems, name):
        low, high = systems[f"{name}, wait-k low"], systems[f"{name}, wait-k 1 s"]
        assert low["long_yaal_ms"] < high["long_yaal_ms"] < high["long_yaal_ca_ms"]

    def test_runs_are_tested_against_a_baseline_except_for_compute_time(self, systems):
        live_cascade = systems["cascade, wait-k 1 s"]
        assert live_cascade["baseline"] == "direct, wait-k 1 s"
        assert {"long_yaal_ms", "long_yaal_ca_ms"} & live_cascade["p_values"].keys() == {"long_yaal_ms"}
        assert systems["cascade, true transcript"]["baseline"] == "cascade"

    def test_results_record_their_provenance(self, systems):
        assert [model["name"] for model in systems["direct"]["models"]] == ["base"]
        revisions = [model["revision"] for model in systems["cascade"]["models"]]
        assert revisions == [
            find_checkpoint(name).directory.name for name in ("base", "google/flan-t5-small")
        ]
        assert [round(systems[name]["parameters_m"]) for name in ("direct", "cascade")] == [73, 150]
        expected_config = {"policy": "wait-k", "latency": 1, "beam": 1}
        assert systems["direct, wait-k 1 s"]["config"].items() >= expected_config.items()

    def test_rerun_repeats_only_the_run_whose_record_is_damaged(self, talk, results_directory, tmp_path):
        copy = shutil.copytree(results_directory, tmp_path / "copy")
        (copy / "runs/cascade-true-transcript/run.json").write_text('{"system": "casc')
        log_lines = run_recipe(talk, copy, call_st_on_threads).stderr.splitlines()
        assert [line for line in log_lines if "Running" in line] == ["Running cascade, true transcript"]
        assert (copy / "results.json").read_text() == (results_directory / "results.json").read_text()

    def test_omnisteval_and_st_score_the_exported_log_equally(
        self, results_directory, systems, talk, tmp_path
    ):
        run = results_directory / "runs/direct-wait-k-1-s"
        arguments = ["--speech_segmentation", run / "segments.yaml"]
        arguments += ["--ref_sentences_file", run / "segments.txt"]
        arguments += ["--hypothesis_file", run / "instances.log", "--output_folder", tmp_path]
        run_program("omnisteval", "longform", "--lang", "en", "--word_level", *arguments)
        expected = dict(line.split("\t") for line in (tmp_path / "scores.tsv").read_text().splitlines())
        rescored = call_st("evaluate", talk, "--hypotheses", run / "instances.log", "--format", "json").stdout
        for scores in (systems["direct, wait-k 1 s"], parse_systems(rescored)["instances"]):
            assert [scores[key] for key in ("bleu", "long_yaal_ms", "long_laal_ca_ms")] == pytest.approx(
                [float(expected[title]) for title in ("BLEU", "LongYAAL (CU)", "LongLAAL (CA)")], abs=1e-3
            )

    def test_report_works_in_a_browser_without_other_files(self, results_directory, tmp_path):
        page_errors, url_schemes = [], set()
        with launch_chromium("--autoplay-policy=no-user-gesture-required") as browser:
            page = browser.new_page(viewport={"width": 400, "height": 800})
            page.on("pageerror", page_errors.append)
            page.on("request", lambda request: url_schemes.add(request.url.partition(":")[0]))
            page.goto(Path(shutil.copy(results_directory / "report.html", tmp_path)).as_uri())
            assert page.locator("#curves .charts > svg").first.locator("g.series .marker").count() == 4
            assert page.locator("#lengths g.series").count() == 6
            assert page.evaluate("document.documentElement.scrollWidth") == 400

            example = page.locator("article", has_text="<b>music</b>")
            assert example.locator("mark").count() > 0
            duration_s = example.locator("audio").evaluate("async a => (await a.play(), a.duration)")
            assert duration_s == pytest.approx(3.3, abs=0.2)
            labels = page.locator(".timeline[open] .track").first.locator("span")
            positions = labels.evaluate_all("all => all.map(span => [+span.dataset.timeS, span.offsetLeft])")
            assert positions[0][1] < positions[-1][1]
            assert positions == sorted(positions, key=lambda position: position[1]) == sorted(positions)
        assert (page_errors, url_schemes - {"data"}) == ([], {"file"})


def run_simuleval(output_directory, *arguments):
    """Return SimulEval's BLEU, AL, LAAL and DAL."""
    metrics = ["--latency-metrics", "AL", "LAAL", "DAL"]
    table = run_program("simuleval", "--output", output_directory, *metrics, *arguments)
    return [float(score) for score in table.splitlines()[-1].split()[-4:]]


def read_word_delays(run_directory):
    """Return the delay of each word in a log, keyed by all the text up to the word's end."""
    entries = list(map(json.loads, (run_directory / "instances.log").read_text().splitlines()))
    words = (word for entry in entries for word in entry["prediction"].split())
    return dict(zip(accumulate(words), (ms for entry in entries for ms in entry["delays"]), strict=True))


def test_simuleval_runs_the_agent_and_scores_the_log_as_st_does(tmp_path):
    """SimulEval and the simulated clock feed the same sentences in the same frames."""
    samples, rows, clips = read_audio(GERMAN), [], []
    for index, (start_s, duration_s, _, reference) in enumerate(SENTENCES[:2]):
        name = f"{index}.wav"
        clips.append(write_audio(tmp_path / name, samples[int(start_s * RATE) :][: int(duration_s * RATE)]))
        rows.append({"id": index, "source": "de", "audio": {"path": name}, "translations": {"en": reference}})
    manifest = write_json_lines(tmp_path / "test.jsonl", rows)
    (tmp_path / "clips").write_text("".join(f"{clip}\n" for clip in clips))
    options = ["--latency", "low", "--model", "base", "--output", tmp_path, "--format", "json"]
    scores = parse_systems(call_st_on_threads("evaluate", manifest, *options).stdout)["direct, confirmed low"]
    run = tmp_path / "runs/direct-confirmed-low"

    expected = [scores[key] for key in ("bleu", "al_ms", "laal_ms", "dal_ms")]
    assert run_simuleval(run, "--score-only") == pytest.approx(expected, abs=0.01)
    agent = ["--agent-class", "st.evaluation.simuleval_agent.Agent", "--source-segment-size", 100]
    agent += ["--st-source", "de", "--st-target", "en", "--st-latency", "low", "--st-model", "base"]
    run_simuleval(
        tmp_path / "agent", *agent, "--source", tmp_path / "clips", "--target", run / "references.txt"
    )
    st_delays, agent_delays = read_word_delays(run), read_word_delays(tmp_path / "agent")
    assert st_delays.keys() <= agent_delays.keys()  # SimulEval counts a late suffix as another word
    assert 0 <= np.mean([agent_delays[text] - delay_ms for text, delay_ms in st_delays.items()]) < 250


PLUGIN_MODULE = """
from st.decoding.policies import Policy


class CommitNothing(Policy):
    def count_stable_tokens(self, state):
        return 0
"""


def test_plugin_policy_is_swept_in_a_worker_and_rerun_when_its_code_changes(tmp_path, monkeypatch):
    (module := tmp_path / "lab_plugins.py").write_text(PLUGIN_MODULE)
    monkeypatch.syspath_prepend(tmp_path)
    start_s, duration_s, _, reference = SENTENCES[0]
    audio = {"path": str(GERMAN), "start_s": start_s, "duration_s": duration_s}
    row = {"id": "a", "source": "de", "audio": audio, "translations": {"en": reference}}
    policy = "lab_plugins:CommitNothing"
    command = ["compare", write_json_lines(tmp_path / "test.jsonl", [row]), "--model", "tiny"]
    command += ["--system", "direct", "--policy", f"wait-k,{policy}", "--latency", "low"]
    command += ["--output", tmp_path / "out", "--format", "json"]

    result = call_st(*command)
    assert result.returncode == 0, result.stderr
    systems = parse_systems(result.stdout)
    assert list(systems) == ["direct", "direct, wait-k low", f"direct, {policy} low"]
    _, built_in, plugin = systems.values()
    assert built_in["laal_ms"] < plugin["laal_ms"] == 1000 * duration_s
    assert plugin["config"]["policy"] == policy
    assert [model["name"] for model in plugin["models"]] == ["tiny", policy]
    (directory,) = (tmp_path / "out/runs").glob("direct-lab_plugins-commitnothing-low-*")
    assert (directory / "instances.log").is_file()

    module.write_text(PLUGIN_MODULE.replace("return 0", "return -1"))
    hash_code.cache_clear()
    log_lines = call_st_on_threads(*command).stderr.splitlines()
    assert [line for line in log_lines if "Running" in line] == [f"Running direct, {policy} low"]


def test_unsupported_system_is_rejected_before_any_system_runs(talk):
    result = run_st("compare", talk, "--model", "tiny", "--mt", "google-t5/t5-small")
    assert (result.returncode, "de→en" in result.stderr, "Running" in result.stderr) == (1, True, False)
