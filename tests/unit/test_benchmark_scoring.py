"""The checks with which the glossary and meeting benchmarks score a text."""

import pytest

from benchmarks.conditions import find_omitted_phrases
from benchmarks.term_judge import KnownPhrase, Verdict, judge_terms


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("Dig the underpass below it now.", Verdict(appears=True, is_doubled=False, is_misplaced=False)),
        (
            "Dig the tunnel underpass below it now.",
            Verdict(appears=True, is_doubled=True, is_misplaced=False),
        ),
        ("Dig the below it underpass now.", Verdict(appears=True, is_doubled=False, is_misplaced=True)),
        ("Dig the tunnel below it now.", Verdict(appears=False, is_doubled=False, is_misplaced=False)),
    ],
)
def test_benchmark_judge_detects_each_error(output, expected):
    assert judge_terms(
        "Dig the tunnel below it now.", output, {KnownPhrase("Tunnel", 2, 3): "underpass"}
    ) == [expected]


def test_lost_words_are_distinguished_from_misrecognized_ones():
    reference = "we met at noon and then walked down to the old harbour for lunch"
    assert find_omitted_phrases(reference, "We met at noon, for lunch.") == [
        "and then walked down to the old harbour"
    ]
    assert (
        find_omitted_phrases(reference, "We met at noon, an hen talked town two a cold arbour for lunch.")
        == []
    )
    assert find_omitted_phrases(reference, "") == [reference]
