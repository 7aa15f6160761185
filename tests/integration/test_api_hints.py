"""The `languages`, `keywords` and `prompt` fields of OpenAI's audio API, through the official client."""

import httpx2
import openai
import pytest

from st.asr.prompt_check import is_consistent
from tests.support.media import write_tracks
from tests.support.recordings import (
    ENGLISH,
    ENGLISH_TEXT,
    GERMAN,
    RATE,
    compute_wer,
    needs_real_speech,
    normalize_words,
    read_talk,
    write_audio,
)
from tests.support.servers import run_test_server

LOWER_CASE_PROMPT = "hello everyone this is all lower case and has no punctuation at all we are just talking"


@pytest.fixture(scope="module")
def audio_api(base):
    with run_test_server(base) as site:
        yield openai.OpenAI(
            base_url=f"{site}/v1", api_key="any", http_client=httpx2.Client(trust_env=False)
        ).audio


@pytest.fixture(scope="module")
def german_greeting(german, tmp_path_factory):
    return write_audio(tmp_path_factory.mktemp("audio") / "a.wav", german[: 3 * RATE])


@pytest.mark.parametrize(
    ("languages", "expected"), [([], "de"), (["en", "de"], "de"), (["nl"], "nl"), (["ja", "nl"], "nl")]
)
def test_languages_restrict_detection(languages, expected, audio_api, german_greeting):
    result = audio_api.transcriptions.create(model="any", file=german_greeting, languages=languages)
    assert [language.code for language in result.languages] == [expected]


def test_languages_select_the_audio_track(audio_api, english, german, tmp_path):
    path = write_tracks(tmp_path / "a.mkv", [(german[: 3 * RATE], None), (english[: 3 * RATE], None)])
    *_, done = audio_api.transcriptions.create(model="any", file=path, languages=["fr", "en"], stream=True)
    assert (done.audio_track["index"], [language.code for language in done.languages]) == (1, ["en"])


@needs_real_speech
def test_keywords_set_the_spelling(audio_api, tmp_path):
    path = write_audio(tmp_path / "a.wav", read_talk("en-wiki")[15 * RATE : 33 * RATE])
    keywords = [f"Term{index}" for index in range(198)] + ["Sintra", "?"]
    texts = [
        audio_api.transcriptions.create(model="any", file=path, keywords=keyword_list).text
        for keyword_list in ([], keywords)
    ]
    assert ["Sintra" in text for text in texts] == [False, True]
    assert "Term" not in texts[1]


def test_prompt_sets_the_style(audio_api):
    prompt = "An earlier sentence. " * 1000 + " ".join([LOWER_CASE_PROMPT] * 10)
    assert audio_api.transcriptions.create(model="any", file=ENGLISH, prompt=prompt).text == normalize_words(
        ENGLISH_TEXT
    )
    text = audio_api.translations.create(model="any", file=GERMAN, prompt=LOWER_CASE_PROMPT).text
    assert text.startswith("good morning and welcome today")


def test_english_prompt_does_not_translate_a_german_transcript(audio_api):
    prompt = "ZyntriQix, Digique Plus, and this is a meeting about the library."
    prompted, unprompted = (
        audio_api.transcriptions.create(model="any", file=GERMAN, prompt=text).text for text in (prompt, "")
    )
    assert normalize_words(prompted).startswith("guten morgen")
    assert compute_wer(unprompted, prompted) < 15


@pytest.mark.parametrize(
    ("prompted", "unprompted", "prompt", "expected"),
    [
        ("Try ZyntriQix.", "Try sin tricks.", "ZyntriQix", True),
        ("我們說話", "我们说话", "繁體中文", True),
        ("早上好", "Good morning", "早上好", False),
        ("Good morning.", "Guten Morgen.", "A meeting.", False),
        ("It rains.", "Good morning, and welcome. It rains.", "Good morning, and welcome.", False),
        ("Yes. Anna, Boris, Clara, David.", "Yes.", "Anna, Boris, Clara, David.", False),
    ],
)
def test_prompted_output_must_match_the_unprompted_one(prompted, unprompted, prompt, expected):
    assert is_consistent(prompted, unprompted, prompt, is_translation=False) is expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"languages": ["en", "Elvish"]}, "Unknown language 'Elvish'"),
        ({"languages": ["zu", "xh"]}, "recognizes none of `languages`: xh, zu"),
        ({"languages": ["de"], "language": "en"}, "send only one"),
        ({"keywords": ["name"] * 201}, "`keywords` has 201 items"),
        ({"keywords": ["a" * 101]}, "over 100 characters"),
    ],
)
def test_invalid_hints_are_refused(options, message, audio_api):
    with pytest.raises(openai.BadRequestError, match=message):
        audio_api.transcriptions.create(model="any", file=ENGLISH, **options)
