"""The metrics, against their reference implementations and against manually computed values."""

import math
import random

import jiwer
import numpy as np
import omnisteval.alignment
import pytest
import sacrebleu
from hypothesis import given, settings, strategies
from sacrebleu.significance import PairedTest

from st.errors import ConfigError
from st.evaluation.metrics.base import Hypotheses, MetricContext
from st.evaluation.metrics.error_rates import WordErrorRate
from st.evaluation.metrics.lag import compute_lag_statistics
from st.evaluation.metrics.output import SystemOutput, TextUpdate, build_live_output
from st.evaluation.metrics.registry import load_metric_class
from st.evaluation.metrics.resegmentation import align_tokens, assign_units_to_sentences
from st.evaluation.metrics.significance import compute_intervals, compute_p_values
from st.evaluation.metrics.statistics import MetricStatistics
from st.evaluation.metrics.subtitles import compute_suber, compute_subtitle_compliance
from st.evaluation.metrics.units import normalize_text
from st.events import Text
from st.text.subtitles.cues import Cue

WORDS = "the a cat dog sat ran on under mat bridge today , .".split()


def corrupt_lines(lines, probability, seed):
    """Replace each word with a random one, with `probability`."""
    generator = random.Random(seed)
    return [
        " ".join(
            generator.choice(WORDS) if generator.random() < probability else word for word in line.split()
        )
        for line in lines
    ]


def compute_statistics(metric_name, texts, references, lang="en", plain=False):
    metric = load_metric_class(metric_name)(MetricContext([references], lang, plain=plain))
    return metric.compute_statistics(Hypotheses.from_sentences(texts))


REFERENCES = corrupt_lines([" ".join(["x"] * (5 + index % 9)) for index in range(60)], 1, seed=0)
HYPOTHESES = corrupt_lines(REFERENCES, 0.3, seed=1)


@pytest.mark.parametrize("name", ["bleu", "chrf", "ter"])
def test_scores_and_signatures_equal_those_of_sacrebleu(name):
    statistics, metric = compute_statistics(name, HYPOTHESES, REFERENCES), getattr(sacrebleu, name.upper())()
    assert statistics.compute_score() == pytest.approx(metric.corpus_score(HYPOTHESES, [REFERENCES]).score)
    assert statistics.signature == str(metric.get_signature())


@pytest.mark.parametrize(("lang", "tokenizer"), [("zh", "zh"), ("th", "char"), ("de", "13a")])
def test_bleu_tokenizer_depends_on_the_language(lang, tokenizer):
    statistics = compute_statistics("bleu", ["今天天气很差。"], ["今天天气很好。"], lang)
    assert f"tok:{tokenizer}|" in statistics.signature
    assert (statistics.compute_score() > 50) == (lang != "de")


def test_japanese_bleu_uses_mecab_or_says_how_to_install_it():
    try:
        assert "ja-mecab" in compute_statistics("bleu", ["猫"], ["猫"], "ja").signature
    except ConfigError as error:
        assert "pip install 'sacrebleu[ja,ko]'" in str(error)


def test_plain_scoring_ignores_case_and_punctuation_but_keeps_combining_marks():
    assert normalize_text("L'été, «Ça» — नमस्ते!") == "lété ça नमस्ते"
    statistics = compute_statistics("bleu", ["it is, a Fine day"], ["It is a fine day."], plain=True)
    assert (round(statistics.compute_score()), statistics.signature.endswith("|plain")) == (100, True)


@pytest.mark.parametrize("error_probability", [0.32, 0.4])
def test_intervals_and_p_values_agree_with_sacrebleu(error_probability):
    systems = [("a", HYPOTHESES), ("b", corrupt_lines(REFERENCES, error_probability, seed=2))]
    first, second = (compute_statistics("bleu", texts, REFERENCES) for _, texts in systems)

    def run_sacrebleu_test(test_type):
        _, results = PairedTest(
            systems, {"BLEU": sacrebleu.BLEU(force=True)}, [REFERENCES], test_type, 2000
        )()
        return results["BLEU"][1]

    low, high = compute_intervals([first, second], seed=0)[1]
    assert (high - low) / 2 == pytest.approx(run_sacrebleu_test("bs").ci, rel=0.1)
    expected = [1, pytest.approx(run_sacrebleu_test("ar").p_value, abs=0.04)]
    assert compute_p_values([(first, first), (second, first)], 0) == expected


def test_false_positive_rate_is_about_five_percent():
    noise = np.random.default_rng(0).normal(size=(100, 2, 30))
    p_values = compute_p_values([tuple(map(MetricStatistics.from_scores, pair)) for pair in noise], 0)
    assert 1 <= sum(p_value < 0.05 for p_value in p_values) <= 10


@pytest.mark.parametrize("name", ["wer", "cer"])
def test_error_rates_equal_those_of_jiwer(name):
    references, hypotheses = (list(map(normalize_text, lines)) for lines in (REFERENCES, HYPOTHESES))
    expected = 100 * getattr(jiwer, name)(references, hypotheses)
    assert compute_statistics(name, HYPOTHESES, REFERENCES).compute_score() == pytest.approx(expected)


def test_wer_of_a_talk_ignores_its_resegmentation():
    talk = Hypotheses(sentences=["x", "A b, c"], input_texts=["A b, c x"], input_sentence_indices=[[1, 0]])
    statistics = WordErrorRate(MetricContext([["c d", "a b"]], "en")).compute_statistics(talk)
    assert statistics.rows.tolist() == [[100, 2], [0, 2]]


def test_scripts_without_spaces_count_characters():
    assert compute_statistics("cer", ["你好世界今天好"], ["你好，世界。今天好。"], "zh").compute_score() == 0
    ter = compute_statistics("ter", ["วันนี้ดีมาx"], ["วันนี้ดีมาก"], "th")
    assert ter.compute_score() == pytest.approx(100 / 11)


TOKEN_LISTS = strategies.lists(strategies.sampled_from([*WORDS, "tac", "mats"]), min_size=1, max_size=12)


@given(TOKEN_LISTS, TOKEN_LISTS, strategies.booleans())
@settings(derandomize=True, deadline=None, max_examples=200)
def test_alignment_equals_that_of_omnisteval(reference, hypothesis, exact_match):
    sides = [
        [omnisteval.alignment.Word(token, index) for index, token in enumerate(tokens)]
        for tokens in (reference, hypothesis)
    ]
    assert align_tokens(*sides, exact_match) == omnisteval.alignment.align_sequences(*sides, exact_match)


def test_resegmentation_assigns_every_unit_to_a_sentence():
    references = ["Good morning.", "", "We start with the budget."]
    text = "… good mornin, we begin with budgets \x01"
    assert assign_units_to_sentences(text, references, "en") == [0] * 3 + [2] * 5
    assert assign_units_to_sentences("", references, "en") == []
    chinese_references = ["今天天气很好", "明天有雨"]
    assert assign_units_to_sentences("今天很好 明天下雨", chinese_references, "zh") == [0] * 4 + [1] * 4


def test_lag_metrics_equal_manually_computed_values():
    """An ideal system emits four words in 4 s at 0, 1, 2 and 3 s."""

    def compute_scores(outputs, references, remaining_talk_ms=None):
        statistics = compute_lag_statistics(outputs, references, "en", remaining_talk_ms)
        return {key: metric.compute_score() for key, metric in statistics.items()}

    output = SystemOutput("a b c d", 4000, [2000, 2000, 4000, 4000], [2500, 2500, 5000, 5000])
    scores = compute_scores([output, SystemOutput("", 1000, [], [])], ["w x y z", "v"])
    assert scores["yaal_ms"] == (2000 + 1000) / 2
    assert scores["al_ms"] == scores["laal_ms"] == pytest.approx((2000 + 1000 + 2000) / 3)
    assert (scores["dal_ms"], scores["ap"], scores["yaal_ca_ms"]) == (2000, 0.75, 2000)
    assert compute_scores([output], ["w x y z"], [9000])["long_yaal_ms"] == 1500
    assert math.isnan(compute_scores([SystemOutput("a", None, [5])], ["a"])["al_ms"])


def test_word_is_emitted_with_its_last_letter_and_changed_pending_text_is_erased():
    texts = [
        ("", " Good evening all"),
        (" Good", " morning all"),
        (" morn", "ing"),
        ("ing", ""),
        (", all", ""),
    ]
    updates = [
        TextUpdate(Text("en", 0, committed, pending), 100 * index, 100 * index + 7)
        for index, (committed, pending) in enumerate(texts)
    ]
    expected = SystemOutput("Good morning, all", 500, [100, 300, 400], [107, 307, 407], erased=3)
    assert build_live_output(updates, "en", 500) == expected


REFERENCE_CUES = [Cue(0, 2, "Good morning,\nand welcome."), Cue(3, 4, "Sit down.")]


def test_suber_counts_mistimed_words_and_keeps_recordings_apart():
    assert compute_suber([REFERENCE_CUES] * 2, [REFERENCE_CUES] * 2, "en") == 0
    late_cues = [REFERENCE_CUES[0], Cue(5, 6, "Sit down.")]
    assert compute_suber([late_cues], [REFERENCE_CUES], "en") == pytest.approx(100 * 6 / 9, abs=0.01)
    assert compute_suber([REFERENCE_CUES, []], [[], REFERENCE_CUES], "en") == 200


def test_subtitle_compliance_is_the_percentage_of_cues_within_each_limit():
    cues = [*REFERENCE_CUES, Cue(5, 6, "x" * 43), Cue(7, 9, "a\nb\nc")]
    assert compute_subtitle_compliance(cues) == {"cpl_ok": 75, "lpb_ok": 75, "cps_ok": 75}
