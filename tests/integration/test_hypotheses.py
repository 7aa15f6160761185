"""`st evaluate` and `st compare` on the output of other toolkits."""

import csv
import json
import os
import sys
import unicodedata

import pytest

from st.evaluation.metrics.catalog import build_catalog
from tests.support.commands import call_st
from tests.support.evaluation import write_json_lines
from tests.support.recordings import REAL_DATA_DIRECTORY, needs_real_speech

REFERENCES = [
    "Die Tür ist offen, aber niemand kommt.",
    "Wir fangen um neun Uhr an.",
    "Bitte setzen Sie sich hin.",
]
HYPOTHESES = [
    "Die Tür ist offen, doch niemand kommt.",
    "Wir beginnen um neun Uhr.",
    "Bitte setzen Sie sich hin.",
]
SEGMENTS = """
- {wav: a.wav, offset: 1, duration: 3}
- {wav: a.wav, offset: 5, duration: 2}
- {wav: b.wav, offset: 0, duration: 2}
"""
REFERENCE_OPTIONS = ["--references", "ref.txt", "--target", "de"]


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, lines in (("ref.txt", REFERENCES), ("hyp.txt", HYPOTHESES)):
        (tmp_path / name).write_text("\n".join(lines) + "\n")
    (tmp_path / "segments.yaml").write_text(SEGMENTS)
    return tmp_path


def evaluate_system(*arguments):
    """Run `st evaluate`, and return the scores of its only system."""
    result = call_st("evaluate", *arguments, "--format", "json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)["systems"][0]


def make_entry(index, text, first_ms=1000, **fields):
    """Return a SimulEval log entry whose words are emitted 100 ms apart, starting index `first_ms`."""
    delays = [first_ms + 100 * position for position in range(len(text.split()))]
    return {"index": index, "prediction": text, "delays": delays, "source_length": 3000} | fields


@needs_real_speech
def test_long_form_log_reproduces_the_published_scores():
    data = REAL_DATA_DIRECTORY / "scoring"
    scores = evaluate_system(
        *("--hypotheses", data / "instances.log", "--references", data / "references.txt"),
        *("--segments", data / "ref_segments.yaml", "--target", "de"),
    )
    by_title = {info.title.removesuffix(", ms"): scores.get(key) for key, info in build_catalog().items()}
    _, *published = csv.reader((data / "scores.tsv").read_text().splitlines(), delimiter="\t")
    assert {name: by_title[name] for name, _ in published} == {
        name: float(value) for name, value in published
    }


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: text.rstrip().encode(),
        lambda text: (text.replace("\n", " \t\n") + "\n\n").encode(),
        lambda text: unicodedata.normalize("NFD", text).encode(),
    ],
)
@pytest.mark.parametrize("name", ["ref.txt", "hyp.txt"])
def test_scores_do_not_depend_on_encoding_or_line_endings(name, encode, directory):
    def get_main_scores():
        scores = evaluate_system("--hypotheses", "hyp.txt", *REFERENCE_OPTIONS)
        return scores["bleu"], scores["chrf"], scores["wer"], scores["data_sha256"]

    expected = get_main_scores()
    (directory / name).write_bytes(encode((directory / name).read_text()))
    assert get_main_scores() == expected
    assert expected[2] == pytest.approx(100 * 3 / 18, abs=0.01)


def test_empty_last_line_is_an_empty_translation(directory):
    (directory / "hyp.txt").write_text("\n".join([*REFERENCES[:2], ""]) + "\n")
    assert evaluate_system("--hypotheses", "hyp.txt", *REFERENCE_OPTIONS)["wer"] == pytest.approx(
        100 * 5 / 18, abs=0.01
    )


def test_whole_talks_are_resegmented_like_the_references(directory):
    (directory / "talks.txt").write_text(f"{HYPOTHESES[0]} {HYPOTHESES[1]}\n{HYPOTHESES[2]}\n")
    whole = evaluate_system(
        "--hypotheses", "talks.txt", "--whole-talks", "--segments", "segments.yaml", *REFERENCE_OPTIONS
    )
    assert whole["bleu"] == evaluate_system("--hypotheses", "hyp.txt", *REFERENCE_OPTIONS)["bleu"]


def test_log_provides_references_and_is_sorted_by_index(directory):
    write_json_lines(
        directory / "log",
        [make_entry(index, HYPOTHESES[index], reference=REFERENCES[index]) for index in (2, 0, 1)],
    )
    scores = evaluate_system("--hypotheses", "log", "--target", "de")
    assert scores["bleu"] == evaluate_system("--hypotheses", "hyp.txt", *REFERENCE_OPTIONS)["bleu"]
    expected_ms = [
        1000 + (100 - 3000 / reference_words) * (words - 1) / 2
        for words, reference_words in ((7, 7), (5, 6), (5, 5))
    ]
    assert scores["yaal_ms"] == pytest.approx(sum(expected_ms) / 3)
    assert "yaal_ca_ms" not in scores


@pytest.mark.parametrize(
    ("compute_ms", "options", "expected_overhead_ms"),
    [([300] * 5, [], 100), ([300] * 5, ["--keep-elapsed"], 300), ([400, 300, 300, 300, 200], [], 300)],
)
def test_only_cumulative_compute_time_is_corrected(compute_ms, options, expected_overhead_ms, directory):
    (directory / "ref.txt").write_text(REFERENCES[2] + "\nDanke.\n")
    (directory / "segments.yaml").write_text(
        "- {wav: b.wav, offset: 0, duration: 2}\n- {wav: b.wav, offset: 5, duration: 2}"
    )
    talk = make_entry(0, REFERENCES[2], source=["C:\\talks\\b.wav", "samplerate: 16000 Hz"])
    write_json_lines(
        directory / "log",
        [talk | {"elapsed": [sum(pair) for pair in zip(talk["delays"], compute_ms, strict=True)]}],
    )
    scores = evaluate_system(
        "--hypotheses", "log", "--segments", "segments.yaml", *REFERENCE_OPTIONS, *options
    )
    assert scores["long_yaal_ca_ms"] - scores["long_yaal_ms"] == pytest.approx(expected_overhead_ms, abs=21)


def test_line_for_a_row_without_reference_is_optional(directory):
    rows = (
        {"id": number, "source": "en", "translations": {"de": text}}
        for number, text in enumerate(["", *REFERENCES])
    )
    write_json_lines(directory / "test.jsonl", rows)
    (directory / "all.txt").write_text("\n".join(["Na und?", *HYPOTHESES]))
    (directory / "run").mkdir()
    write_json_lines(
        directory / "run/instances.log",
        [make_entry(index, f"{text} </s>") for index, text in enumerate(["Na", *HYPOTHESES])],
    )
    scores = {
        evaluate_system("test.jsonl", "--hypotheses", path)["bleu"] for path in ("hyp.txt", "all.txt", "run")
    }
    assert scores == {evaluate_system("--hypotheses", "hyp.txt", *REFERENCE_OPTIONS)["bleu"]}
    (directory / "hyp.txt").write_text("\n".join(HYPOTHESES) + "\n\n")
    assert "may or may not" in call_st("evaluate", "test.jsonl", "--hypotheses", "hyp.txt").stderr


def test_named_pipe_is_rejected_without_being_read(directory):
    os.mkfifo(directory / "pipe")
    assert "is a pipe" in call_st("evaluate", "--hypotheses", "pipe", *REFERENCE_OPTIONS).stderr


def test_tokenized_hypotheses_cause_a_warning(directory):
    (directory / "hyp.txt").write_text("".join(line.replace(".", " .\n") for line in HYPOTHESES))
    assert (
        "seems to be tokenized" in call_st("evaluate", "--hypotheses", "hyp.txt", *REFERENCE_OPTIONS).stderr
    )


def test_log_in_another_order_than_the_test_set_is_rejected(directory):
    write_json_lines(
        directory / "log",
        [make_entry(index, line, reference=line) for index, line in enumerate(reversed(REFERENCES))],
    )
    assert "in another order" in call_st("evaluate", "--hypotheses", "log", *REFERENCE_OPTIONS).stderr


def test_tables_use_laal_when_yaal_omits_many_sentences(directory):
    for name, first_delays_ms in (("steady", [1500] * 3), ("late", [200, 3000, 3000])):
        write_json_lines(
            directory / name,
            [make_entry(index, HYPOTHESES[index], first_delays_ms[index]) for index in range(3)],
        )
    table = call_st(
        "compare",
        "--hypotheses",
        "steady",
        "--hypotheses",
        "late",
        *REFERENCE_OPTIONS,
        "--format",
        "markdown",
    ).stdout
    steady, late = (line for line in table.splitlines() if line.startswith(("| steady", "| late")))
    assert ("| LAAL (CU), ms |" in table, "YAAL (CU), ms |" in table) == (True, False)
    assert (steady.endswith("** |"), late.endswith("** |")) == (True, False)
    assert round(evaluate_system("--hypotheses", "late", *REFERENCE_OPTIONS)["yaal_share"]) == 33


def test_subtitles_are_scored_against_reference_subtitles(directory):
    def format_srt(lines):
        return "".join(
            f"{number}\n00:00:0{2 * number},000 --> 00:00:0{2 * number + 2},000\n{text}\n\n"
            for number, text in enumerate(lines, 1)
        )

    for name, lines in (("references", REFERENCES), ("hypotheses", HYPOTHESES)):
        (directory / name).mkdir()
        (directory / name / "a.de.srt").write_text(format_srt(lines[:2]))
        (directory / name / "B.SRT").write_text(format_srt(lines[2:]))
    scores = evaluate_system(
        "--hypotheses",
        "hypotheses",
        "--subtitles",
        "references",
        "--segments",
        "segments.yaml",
        *REFERENCE_OPTIONS,
    )
    assert (scores["suber"], scores["cps_ok"]) == (pytest.approx(100 * 3 / 21, abs=0.01), 100)


def test_comet_receives_the_transcripts_references_and_hypotheses(directory, monkeypatch):
    """The fake has comet-score's options and output. The real program needs its own environment."""
    (directory / "comet-score").write_text(
        f"""#!{sys.executable}
import json, sys
get_value = lambda flag: sys.argv[sys.argv.index(flag) + 1]
assert open(get_value("-s")).read().startswith("Source 0")
score_file = lambda file: [{{"COMET": float(a == b)}} for a, b in zip(open(file), open(get_value("-r")))]
json.dump({{get_value("-t"): score_file(get_value("-t"))}}, open(get_value("--to_json"), "w"))"""
    )
    (directory / "comet-score").chmod(0o755)
    rows = (
        {"id": number, "source": "en", "transcript": f"Source {number}", "translations": {"de": text}}
        for number, text in enumerate(REFERENCES)
    )
    write_json_lines(directory / "test.jsonl", rows)
    assert "pipx install" in call_st("evaluate", "test.jsonl", "--hypotheses", "hyp.txt", "--comet").stderr
    monkeypatch.setenv("PATH", f"{directory}{os.pathsep}{os.environ['PATH']}")
    assert evaluate_system("test.jsonl", "--hypotheses", "hyp.txt", "--comet")["comet"] == pytest.approx(
        33.33, abs=0.01
    )


def test_system_names_are_escaped_in_every_format(directory):
    name = "a_b|c&<i>50%"
    (directory / f"{name}.txt").write_text((directory / "ref.txt").read_text())
    result = call_st(
        "compare",
        "--hypotheses",
        "hyp.txt",
        "--hypotheses",
        f"{name}.txt",
        *REFERENCE_OPTIONS,
        "--output",
        "out",
    )
    assert name in result.stdout
    assert r"| a\_b\|c\&\<i>50% | **100.00** ±0.0 |" in (directory / "out/results.md").read_text()
    assert (
        r"a\_b\textbar\allowbreak{}c\&\textless{}i\textgreater{}50\% & \textbf{100.00}"
        in (directory / "out/results.tex").read_text()
    )
    assert "<i>" not in (directory / "out/report.html").read_text()
    document = json.loads((directory / "out/results.json").read_text())
    assert [(system["name"], system["baseline"]) for system in document["systems"]] == [
        ("hyp", None),
        (name, "hyp"),
    ]


def test_files_with_the_same_name_get_distinct_run_names(directory):
    for name in ("x", "y"):
        (directory / name).mkdir()
        (directory / name / "hyp.txt").write_text((directory / "hyp.txt").read_text())
    result = call_st(
        "compare",
        "--hypotheses",
        "x/hyp.txt",
        "--hypotheses",
        "y/hyp.txt",
        *REFERENCE_OPTIONS,
        "--format",
        "json",
    )
    systems = json.loads(result.stdout)["systems"]
    assert [(system["name"], system["p_values"].get("bleu")) for system in systems] == [
        ("x/hyp", None),
        ("y/hyp", 1),
    ]


@pytest.mark.parametrize(
    ("content", "options", "expected_message"),
    [
        ("a\nb\n", REFERENCE_OPTIONS, "has 2 lines for 3 sentences"),
        ("Title\na\nb\nc\n", REFERENCE_OPTIONS, "has 4 lines for 3 sentences"),
        ("a\n\nb\n\nc\n", REFERENCE_OPTIONS, "has 5 lines for 3 sentences"),
        ("a\nb\n", [*REFERENCE_OPTIONS, "--segments", "segments.yaml"], "has 2 lines for 3 sentences"),
        ("a\nb\nc\n", [*REFERENCE_OPTIONS, "--whole-talks"], "needs the sentences' times"),
        ("a\nb\nc\n", [*REFERENCE_OPTIONS, "--tokenizer", "moses"], "no tokenizer 'moses'"),
        ("a\nb\nc\n", REFERENCE_OPTIONS[:2], "Give --target"),
        ("a\nb\nc\n", REFERENCE_OPTIONS[2:], "has no references"),
        ("a\nb\nc\n", [*REFERENCE_OPTIONS, "--output", "ref.txt"], "Cannot write ref.txt"),
        ("Tür\nb\nc\n".encode("cp1252"), REFERENCE_OPTIONS, "is not UTF-8"),
        ('{"prediction": "a b", "delays": [1]}\n', REFERENCE_OPTIONS, "line 1: it has 1 delays for 2 words"),
        ('{"prediction": "a"}\n{"predic', REFERENCE_OPTIONS, "line 2: it is not a whole JSON object"),
        ('{"prediction": "a"}\n', REFERENCE_OPTIONS, "has 1 entries for 3 sentences"),
        (
            '{"prediction": "a", "source": "c"}\n' * 2,
            [*REFERENCE_OPTIONS, "--segments", "segments.yaml"],
            "the recording a",
        ),
        (
            '{"prediction": "a", "reference": "a", "source_length": 7e5}',
            REFERENCE_OPTIONS[2:],
            "is of whole talks",
        ),
    ],
)
def test_invalid_hypotheses_or_options_are_reported(content, options, expected_message, directory):
    (directory / "given").write_bytes(content if isinstance(content, bytes) else content.encode())
    result = call_st("evaluate", "--hypotheses", "given", *options)
    assert (result.returncode, result.stdout, expected_message in result.stderr) == (1, "", True), (
        result.stderr
    )


def test_line_of_3000_words_is_scored(directory):
    """Each of the 15 swaps is one shift, or two word errors."""
    reference = [f"w{index}" for index in range(3000)]
    hypothesis = list(reference)
    for index in range(50, 3000, 200):
        hypothesis[index : index + 2] = reversed(hypothesis[index : index + 2])
    (directory / "hyp.txt").write_text(" ".join(hypothesis))
    (directory / "ref.txt").write_text(" ".join(reference))
    scores = evaluate_system("--hypotheses", "hyp.txt", *REFERENCE_OPTIONS, "--output", "out")
    assert (scores["ter"], scores["wer"]) == (0.5, 1.0)
