"""Detection of glossary terms, addresses and numbers in a text."""

import pytest

from st.text.glossary.reader import parse_glossary
from st.text.glossary.terms import find_verbatim_terms


def make_glossary(text):
    return parse_glossary(text.encode())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Two Pull-requests, one request.", {"Pull-requests": "Vorschlag", "request": "Anfrage"}),
        ("Is it IT?", {"IT": "IT"}),
        ("An apple from Apple's shop", {"Apple": "Apple"}),
        ("In C++ and .NET, not C.", {"C++": "C++", ".NET": ".NET"}),
        ("我在北京工作", {"北京": "Peking"}),
        ("Only French was requested.", {}),
    ],
)
def test_terms_are_found_as_whole_words(text, expected):
    glossary = make_glossary(
        "term,de,fr\npull request,Vorschlag\nrequest,Anfrage\nIT\nApple\nC++\n.NET\n北京,Peking\nonly,,seul"
    )
    assert {
        text[term.start : term.end]: term.translation for term in glossary.find_terms(text, "en", "de")
    } == expected


def test_addresses_and_exact_numbers_are_verbatim():
    text = "Mail a.b@example.org (or see example.org/a_b?x=17): "
    text += "1,234.5 of 20,000 at 10:45 or 7.30 pm, 47 in the 1990s."
    assert [term.translation for term in find_verbatim_terms(text, "en", "de")] == [
        "a.b@example.org",
        "example.org/a_b?x=17",
        "1.234,5",
        "47",
    ]


@pytest.mark.parametrize(
    ("text", "same_value", "other_value"),
    [
        ("3.5", "3,50 €", "35 %"),
        ("25", "Mit 25.", "2025, 25,7"),
        ("15", "15, 16", "150"),
        ("4817", "4 817", "48,17"),
    ],
)
def test_number_matches_only_the_same_value(text, same_value, other_value):
    (number,) = find_verbatim_terms(text, "en", "de")
    assert (number.is_in(same_value), number.is_in(other_value)) == (True, False)


def test_dates_versions_and_times_are_not_number_terms():
    assert find_verbatim_terms("Am 24.12.2024 um 14.30 Uhr kam 4.2.1 auf 192.168.1.10.", "de", "en") == []
