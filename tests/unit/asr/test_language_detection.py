import pytest

from st.asr.language_detection import choose_language, restrict_languages


@pytest.mark.parametrize(
    ("english_probability", "voiced_s", "prior_lang", "is_closed", "expected"),
    [
        (0.95, 0.5, "de", True, "de"),  # a short "OK"
        (0.95, 3, "de", False, "en"),
        (0.6, 2, "de", False, None),
        (0.6, 5, "de", False, "de"),
        (0.6, 0.5, "en", False, "en"),
        (0.6, 0.5, None, True, "en"),
    ],
)
def test_only_strong_evidence_changes_the_language(
    english_probability, voiced_s, prior_lang, is_closed, expected
):
    probabilities = {"en": english_probability, "de": 1 - english_probability}
    assert choose_language(probabilities, voiced_s, prior_lang, is_closed) == expected


def test_improbable_language_of_the_first_word_falls_back_to_english():
    assert choose_language({"nn": 0.4, "cy": 0.35, "en": 0.25}, 0.4, None, is_closed=True) == "en"


def test_restriction_renormalizes_unless_no_language_is_known():
    probabilities = {"nl": 0.6, "de": 0.3, "en": 0.1}
    assert restrict_languages(probabilities, ["de", "en"]) == pytest.approx({"de": 0.75, "en": 0.25})
    assert restrict_languages(probabilities, ["zu"]) == probabilities
