"""Parsing of language names, tags and targets with a script."""

import pytest

from st.errors import LanguageError
from st.languages import get_autonym, get_language_name, match_target, parse_language, parse_target_language


@pytest.mark.parametrize(
    ("code", "spellings"),
    [
        ("de", ["de", "DE", "de-DE", "de_AT", "deu", "ger", "German", "deutsch", " de "]),
        ("zh", ["zh", "zh-CN", "zh-Hans", "cmn", "Mandarin", "Mandarin Chinese", "Chinese"]),
        ("no", ["no", "nb", "nb-NO", "Norwegian"]),
        ("tl", ["tl", "fil", "Tagalog"]),
        ("he", ["he", "iw"]),
        ("jv", ["jv", "jw"]),
        ("lo", ["lo", "Lao"]),
        ("yue", ["yue", "Cantonese"]),
    ],
)
def test_all_spellings_of_a_language_give_one_code(code, spellings):
    assert {parse_language(spelling) for spelling in spellings} == {code}


@pytest.mark.parametrize(
    "spelling", ["xx", "", "Elvish", "12", "und", "auto", "de,en", "english french", "\ud800"]
)
def test_unknown_language_error_lists_the_codes(spelling):
    with pytest.raises(LanguageError, match="da, de, el, en"):
        parse_language(spelling)


@pytest.mark.parametrize(
    ("spelling", "expected"),
    [
        ("zh-TW", "zh-TW"),
        ("ZH_tw", "zh-TW"),
        ("zh-hant", "zh-Hant"),
        ("zho_Hant", "zh-Hant"),
        ("cmn-Hant-HK", "zh-Hant-HK"),
        ("zh-CN", "zh-CN"),
        ("Traditional Chinese", "zh-Hant"),
        ("Chinese (Simplified)", "zh-Hans"),
        ("Chinese (Taiwan)", "zh-TW"),
        ("繁體中文", "zh-Hant"),
        ("sr-Latn-RS", "sr-Latn"),
        ("Serbian (Latin)", "sr-Latn"),
        ("sr-Cyrl", "sr-Cyrl"),
        ("sr-RS", "sr"),
        ("Chinese", "zh"),
        ("pt-BR", "pt"),
        ("Brazilian Portuguese", "pt"),
        ("deu_Latn", "de"),
        ("kor_Hang", "ko"),
        ("Lao", "lo"),
    ],
)
def test_target_keeps_the_subtags_that_select_a_script(spelling, expected):
    assert parse_target_language(spelling) == parse_target_language(expected) == expected


@pytest.mark.parametrize("spelling", ["hi-Latn", "uz-Cyrl", "zh-Latn", "Japanese (Latin)"])
def test_unsupported_script_is_rejected(spelling):
    with pytest.raises(LanguageError, match=r"cannot write \w+ in the \w+ script"):
        parse_target_language(spelling)


def test_script_targets_have_distinct_names():
    assert (get_language_name("zh"), get_language_name("zh-Hant")) == ("Chinese", "Chinese (Traditional)")
    assert get_autonym("zh-TW") == "中文（台灣）"


@pytest.mark.parametrize(
    ("target", "offered", "expected"),
    [
        ("zh-TW", ["zh", "zh-Hant", "zh-TW"], "zh-TW"),
        ("zh-TW", ["zh", "zh-Hant"], "zh-Hant"),
        ("zh-TW", ["en", "zh", "zh-CN"], None),
        ("zh-CN", ["zh-TW", "zh"], "zh"),
        ("zh", ["en", "zh-TW"], "zh-TW"),
        ("de", ["en"], None),
    ],
)
def test_match_target_selects_an_offered_target_with_the_same_script(target, offered, expected):
    assert match_target(target, offered) == expected
