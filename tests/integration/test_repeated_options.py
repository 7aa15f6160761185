"""No repeated option is dropped: it either accumulates or is refused."""

import json
from pathlib import Path

import pytest
import sacrebleu

from tests.support.commands import assert_cli_error, call_st
from tests.support.corpora import write_files
from tests.support.phrases import call_st_checked

HYPOTHESES = ["the cat sat on the mat today", "he quickly closed the old door", "we meet again at noon"]
FIRST = ["the cat sat on the mat today", "the gate was shut in a hurry by him", "we meet at noon"]
SECOND = ["a kitten was lying on a rug", "he quickly closed the door", ""]


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("translate a.wav --target en --voice en_US-john-medium --voice en_GB-cori-high", "would be unused"),
        ("translate a.wav --target en --glossary a.csv --glossary b.csv", "--glossary takes one value"),
        ("prepare corpus --output out --hold-out valid=5 --hold-out valid=9", "names the split valid twice"),
    ],
)
def test_conflicting_values_are_refused(arguments, advice, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert_cli_error(call_st(*arguments.split()), advice)


@pytest.fixture
def evaluate_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {"theirs.txt": HYPOTHESES, "a.txt": FIRST, "b.txt": SECOND}
    write_files(tmp_path, {name: "\n".join(lines) + "\n" for name, lines in files.items()})
    return ["evaluate", "--target", "en", "--format", "json", "--hypotheses"]


@pytest.mark.parametrize("order", [("a.txt", "b.txt"), ("b.txt", "a.txt")])
def test_multi_reference_scores_equal_sacrebleu(order, evaluate_command):
    references = [f"--references={name}" for name in order]
    results = json.loads(
        call_st_checked(*evaluate_command, "theirs.txt", *references, "--output", "out").stdout
    )
    (scores,) = results["systems"]
    for name, metric in (("bleu", sacrebleu.BLEU()), ("chrf", sacrebleu.CHRF()), ("ter", sacrebleu.TER())):
        assert scores[name] == pytest.approx(metric.corpus_score(HYPOTHESES, [FIRST, SECOND]).score, abs=1e-4)
        assert results["signatures"][name] == str(metric.get_signature())
    assert scores["wer"] == pytest.approx(100 * 2 / (7 + 5 + 4))
    assert Path("out/runs/theirs/references-2.txt").read_text() == Path(order[1]).read_text()
    assert all(line in Path("out/report.html").read_text() for line in FIRST + SECOND)


def test_whole_talk_scores_do_not_depend_on_reference_order(evaluate_command):
    segments = "".join(f"- {{wav: talk.wav, offset: {index}, duration: 1}}\n" for index in range(3))
    write_files("", {"talk.txt": " ".join(HYPOTHESES), "segments.yaml": segments})
    command = [*evaluate_command, "talk.txt", "--whole-talks", "--segments", "segments.yaml"]
    expected = sacrebleu.corpus_bleu(HYPOTHESES, [FIRST, SECOND]).score
    for order in (("a.txt", "b.txt"), ("b.txt", "a.txt")):
        output = call_st_checked(*command, *(f"--references={name}" for name in order)).stdout
        assert json.loads(output)["systems"][0]["bleu"] == pytest.approx(expected, abs=1e-4)


def test_reference_files_must_have_the_same_line_count(evaluate_command):
    Path("b.txt").write_text("one line\n")
    result = call_st(*evaluate_command, "theirs.txt", "--references=b.txt", "--references=a.txt")
    assert_cli_error(result, "b.txt has 1 lines for 3 sentences in a.txt")
