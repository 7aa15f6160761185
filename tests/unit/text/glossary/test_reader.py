"""Encodings, headings and malformed rows of glossary files."""

import pytest
from hypothesis import given, settings, strategies

from st.errors import GlossaryError
from st.text.glossary.reader import MAX_ROWS, format_glossary, parse_glossary

WESTERN_TERMS = "café|à côté|cœur|Þór|naïve|où|5 €|Größe|São|Škoda|niño|ÉTÉ|tête|it’s|„Rat“".split("|")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_short_file_is_decoded_exactly(encoding):
    for term in WESTERN_TERMS:
        assert parse_glossary(f"en;fr\r\nword;{term}\r\n".encode(encoding)).rows == (
            {"en": "word", "fr": term},
        )
        assert parse_glossary(f"{term}\r\nSintra\r\n".encode(encoding)).rows[0] == {"": term}


@pytest.mark.parametrize(
    ("heading", "lang", "encoding", "term"),
    [
        ("Französisch", "fr", "cp1252", "hôpital"),
        ("Russian", "ru", "cp1251", "дом"),
        ("pl", "pl", "cp1250", "szkoła"),
        ("tr", "tr", "cp1254", "dağ"),
        ("Japanese", "ja", "cp932", "病院"),
    ],
)
def test_headings_select_the_code_page(heading, lang, encoding, term, caplog):
    content = f"Our terms\r\nEnglish;{heading}\r\nword;{term}\r\n".encode(encoding)
    assert parse_glossary(content, f"{lang}.csv").rows == ({"en": "word", lang: term},)
    assert f"{lang}.csv is not valid UTF-8" in caplog.text


@pytest.mark.parametrize(
    "header",
    [
        "Englisch;Deutsch",
        "English;German translation",
        "English term;Translation (German)",
        "Term (EN);Term (DE)",
        "term_en;term_de_DE",
        "Englischer Begriff;Deutsche Übersetzung",
        "Terme en anglais;Traduction allemande",
        "UK English;Translation to German",
        "Английский;Немецкий",
        "Source: en-US;Target: de-DE",
    ],
)
def test_heading_names_a_language(header):
    assert parse_glossary(f"{header}\nboard;Vorstand\n".encode()).rows == ({"en": "board", "de": "Vorstand"},)


@pytest.mark.parametrize(
    "heading", ["German notes", "Definition (de)", "German (comments)", "No", "ID", "Source"]
)
def test_metadata_column_is_not_a_translation(heading):
    rows = parse_glossary(f"en;fr;{heading}\nboard;conseil;A1\n".encode()).rows
    assert rows == ({"en": "board", "fr": "conseil"},)


@pytest.mark.parametrize("lang", ["id", "no"])
def test_identifier_heading_over_words_is_a_language(lang):
    assert parse_glossary(f"en,{lang}\nboard,dewan\n".encode()).rows == ({"en": "board", lang: "dewan"},)


def test_ignored_column_is_named_in_a_warning(caplog):
    assert parse_glossary(b"en,de,Priority,notes\na,b,high,c\n").rows == ({"en": "a", "de": "b"},)
    assert caplog.messages == [
        "The glossary: the heading 'Priority' is not a language, so its column is ignored."
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("en;de;German plural\na;b;c", "heading 'German plural' on line 1"),
        ("Begriff;Übersetzung\na;b", "heading 'Übersetzung' on line 1"),
        ("en;de;Our translation\na;b;c", "heading 'Our translation'"),
        ("English;Elvish\na;b", "'Elvish' is not a language"),
        ("en,de,notes\nSmith, Inc.,Smith AG", "'Smith, Inc.' on line 2, which may be one term or two cells"),
        ("en,de,fr\nSmith, Inc.,Smith AG", "'Smith, Inc.' on line 2"),
        ("en;ru\nhouse;???", r"'\?\?\?' on line 2, with \? for lost letters"),
        ("en;pl\nschool;szko?a", "for lost letters"),
        ('en,de\nboard,"Rat', "never closed"),
        ("en;de\nboard;#NAME?", "spreadsheet error #NAME"),
    ],
)
def test_error_names_the_cause(content, message):
    with pytest.raises(GlossaryError, match=message):
        parse_glossary(content.encode())


def test_spaces_after_every_separator_are_padding():
    rows = parse_glossary(b"en, de, notes\nboard, Vorstand, of a firm\nwhy?, warum?\n").rows
    assert rows == ({"en": "board", "de": "Vorstand"}, {"en": "why?", "de": "warum?"})


def test_question_marks_in_a_placeholder_or_a_url_are_not_lost_letters():
    rows = parse_glossary(b"en;de;pl\nboard;???;rada\nsite;;example.org/a?b=c\n").rows
    assert rows == ({"en": "board", "pl": "rada"}, {"en": "site", "pl": "example.org/a?b=c"})


def test_column_limit_ignores_empty_columns():
    assert parse_glossary(b"en,de" + b"," * 500 + b"\na,b").rows == ({"en": "a", "de": "b"},)
    with pytest.raises(GlossaryError, match="over 200 columns"):
        parse_glossary(b"en,de" + b",id" * 500 + b"\na,b")


@pytest.mark.parametrize("title", ["Name;Date", "German terms;Date", "Language: English;Status: draft"])
def test_title_with_heading_words_is_not_the_header(title):
    assert parse_glossary(f"{title}\nen;de\nboard;Rat".encode()).rows == ({"en": "board", "de": "Rat"},)


def test_leading_id_column_before_two_languages_holds_identifiers(caplog):
    assert parse_glossary(b"id,en,de\nsintra,Sintra,").rows == ({"en": "Sintra"},)
    assert "'id', is ignored as identifiers" in caplog.text


@pytest.mark.parametrize("heading", ["Traditional Chinese", "Translation (zh-Hant)"])
def test_heading_with_a_script_names_its_language(heading):
    assert parse_glossary(f"en,{heading}\nhospital,醫院".encode()).rows == ({"en": "hospital", "zh": "醫院"},)


EXPECTED_ROWS = ({"en": "Sintra"}, {"en": "pull request", "de": "Änderung, erbeten"})


def make_glossary(text):
    return parse_glossary(text.encode())


@pytest.mark.parametrize(
    "content",
    [
        'en,de\nSintra,\npull request,"Änderung, erbeten"'.encode(),
        "sep=;\r\nOur terms, March;;\r\n;;\r\nENGLISH;Deutsch;Owner\r\n"
        "Sintra;;a town\r\n pull\xa0request ;Änderung, erbeten;\r\n".encode("utf-8-sig"),
        "de-DE\ten_US\n\tSintra\nde\ten\nA\u0308nderung, erbeten\tpull request\n\n".encode("utf-16"),
        '"en", "de"\r"Sintra", "-"\r"pull request", "Änderung, erbeten"\r'.encode(),
    ],
)
def test_spreadsheet_exports_give_the_same_rows(content):
    assert parse_glossary(content).rows == EXPECTED_ROWS


def test_single_column_file_is_a_list_of_names():
    assert make_glossary('Our list\n\nNames\nSintra\n\n"Smith, Inc.",\n').rows == (
        {"": "Sintra"},
        {"": "Smith, Inc."},
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"cat,Katze\ndog,Hund", "line 1: add a row of headings"),
        (b"en,de,Frnch\na,b,c", "heading 'Frnch' on line 1"),
        (b"source,target\na,b", "heading 'target' on line 1"),
        (b"en,de,German\na,b,c", "two columns"),
        (b"en,de\nSmith, Inc.,Smith AG", "under no heading on line 2"),
        (b'en,de\n"cat,Katze\ndog,Hund', "never closed|several columns"),
        (b"PK\x03\x04\x14\x00\x06\x00\x08\x00\xa8\xff", "save it as CSV UTF-8"),
        (b"en,de\n\n", "no terms"),
        (b"x" * 101, "over 100 characters"),
        (b"a\n" * (MAX_ROWS + 1), "over 5000 terms"),
        (b"a" * 400_001, "over 400 kB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_ambiguous_or_oversized_file_is_rejected(content, message):
    with pytest.raises(GlossaryError, match=message):
        parse_glossary(content)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    strategies.sampled_from(["", "en,de\n", "term;fr\n"]), strategies.text('ab ,;\t"\n.+é中\0', max_size=30)
)
def test_any_text_is_rejected_or_survives_a_round_trip(header, body):
    try:
        glossary = make_glossary(header + body)
    except GlossaryError:
        return
    assert make_glossary(format_glossary(glossary)).rows == glossary.rows
    assert all(body[term.start : term.end] for term in glossary.find_terms(body, "en", "de"))


def test_name_that_resembles_a_heading_keeps_the_rows_before_it():
    assert len(make_glossary("Sintra\nSource\nBath").rows) == 3
