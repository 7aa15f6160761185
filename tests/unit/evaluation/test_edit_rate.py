"""The compiled TER and SubER search gives the same results as sacreBLEU and SubER."""

import random

import pytest
import sacrebleu
from suber.metrics.suber import calculate_SubER

from st.evaluation.metrics.base import Hypotheses, MetricContext
from st.evaluation.metrics.sacrebleu_metrics import Ter
from st.evaluation.metrics.subtitles import _convert_cue, compute_suber
from st.text.subtitles.cues import Cue


def make_words(generator, count, vocabulary_size):
    return [f"w{generator.randrange(vocabulary_size)}" for _ in range(count)]


def corrupt_words(generator, words, edit_count):
    """Move, delete or replace `edit_count` random spans."""
    words = list(words)
    for _ in range(edit_count):
        start, length = generator.randint(0, len(words)), generator.randint(1, 12)
        span, words[start : start + length] = words[start : start + length], []
        index = max(0, start + generator.randint(-30, 30))
        words[index:index] = generator.choice([span, span, [], make_words(generator, length // 2, 8)])
    return words


def assert_ter_equal(hypothesis, reference):
    hypotheses, references = [" ".join(hypothesis)], [" ".join(reference)]
    expected = sacrebleu.corpus_ter(hypotheses, [references]).score
    statistics = Ter(MetricContext([references], "en")).compute_statistics(
        Hypotheses.from_sentences(hypotheses)
    )
    assert statistics.compute_score() == expected


@pytest.mark.parametrize(
    ("length", "vocabulary_size", "count"), [(4, 2, 100), (15, 5, 60), (40, 3, 3), (70, 200, 4)]
)
def test_ter_equals_sacrebleu(length, vocabulary_size, count):
    generator = random.Random(length)
    for _ in range(count):
        reference = make_words(generator, length, vocabulary_size)
        assert_ter_equal(corrupt_words(generator, reference, generator.randint(1, 5)), reference)


@pytest.mark.parametrize("lengths", [(0, 3), (3, 0), (1, 90), (2, 100), (3, 151), (120, 2), (20, 110)])
def test_ter_equals_sacrebleu_for_unequal_lengths(lengths):
    generator = random.Random(0)
    assert_ter_equal(*(make_words(generator, length, 30) for length in lengths))


@pytest.mark.parametrize("seed", range(8))
def test_suber_equals_the_reference_implementation(seed):
    generator = random.Random(seed)
    reference_words = make_words(generator, 24, 12)
    sides = []
    for words in (corrupt_words(generator, reference_words, 2), reference_words):
        size, duration_s = generator.randint(3, 6), generator.choice([0.8, 1.0])
        texts = [" ".join(words[start : start + size]) for start in range(0, len(words), size)]
        sides.append(
            [
                Cue(index, index + duration_s, text.replace(" ", ",\n", index % 2))
                for index, text in enumerate(texts)
            ]
        )
    expected = calculate_SubER(*([_convert_cue(cue, 0) for cue in cues] for cues in sides))
    assert compute_suber([sides[0]], [sides[1]], "en") == expected


def test_suber_of_one_word_against_a_cue_200_times_as_long():
    """The bands of the two rows barely overlap: one word matches, 399 tokens are missing and one is extra."""
    reference = Cue(0, 9, " ".join(["a"] * 399))
    assert compute_suber([[Cue(0, 9, "a")]], [[reference]], "en") == 100
