"""The default translator of a pair is the one with the best published score."""

from statistics import fmean

import pytest

from st.errors import PairError
from st.languages import COMMON_LANGUAGES, map_language_tokens
from st.mt.defaults import MIN_BLEU, estimate_m2m100_bleu, select_default_translator
from st.mt.published_scores import M2M100_MODEL, get_scores


@pytest.mark.parametrize(
    ("source", "target", "expected_bleu"),
    [
        ("en", "hi", 34.9),
        ("en", "ur", 20.7),
        ("en", "mr", 15.4),
        ("en", "gu", 23.4),
        ("en", "ja", 24.5),
        ("mr", "en", 33.6),
        ("hi", "en", 40.6),
        ("de", "sk", 22.1),
    ],
)
def test_default_has_the_best_score(source, target, expected_bleu):
    assert get_scores()[select_default_translator(source, target)][source, target] == expected_bleu


@pytest.mark.parametrize(("source", "target"), [("en", "kn"), ("en", "ta"), ("de", "ka"), ("ja", "gu")])
def test_pair_under_the_minimum_score_has_no_default(source, target):
    with pytest.raises(PairError, match=f"No default model translates {source}→{target}"):
        select_default_translator(source, target)


def test_scores_name_only_known_languages():
    assert {code for scores in get_scores().values() for pair in scores for code in pair} <= COMMON_LANGUAGES


def test_m2m100_estimate_agrees_with_the_published_scores_from_german():
    pairs = [
        (estimate_m2m100_bleu(source, target), score)
        for (source, target), score in get_scores()[M2M100_MODEL].items()
        if source == "de" and target != "en"
    ]
    assert fmean(abs(estimate - score) for estimate, score in pairs) < 1.1
    assert all((estimate >= MIN_BLEU) == (score >= MIN_BLEU) for estimate, score in pairs)


def test_trained_target_tag_wins_over_its_alias():
    tokens = {
        "swh": 1,
        "swa": 2,
        "npi": 3,
        "nep": 4,
        "hbs": 5,
        "srp_Latn": 6,
        "srp_Cyrl": 7,
        "nor": 8,
        "nob": 9,
    }
    assert map_language_tokens(tokens) == {"sw": 2, "ne": 4, "sr": 7, "no": 9}


@pytest.mark.parametrize(
    ("source", "target", "expected"),
    [
        ("en", "ro", "google-t5/t5-base"),
        ("de", "fr", "Helsinki-NLP/opus-mt-tc-bible-big-deu_eng_fra_por_spa-itc"),
        ("ja", "en", "facebook/m2m100_418M"),
        ("ko", "pt", "facebook/m2m100_418M"),
    ],
)
def test_pair_has_the_expected_default_model(source, target, expected):
    assert select_default_translator(source, target) == expected
