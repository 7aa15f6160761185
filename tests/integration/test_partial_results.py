"""A recording with a gap: the API reports it, and the page still offers the other subtitles."""

import re

import httpx2
import numpy as np
import openai
import pytest
from playwright.sync_api import expect

from st.gaps import IncompleteError
from tests.support.browser import launch_chromium
from tests.support.media import concatenate_files, write_tracks, zero_bytes
from tests.support.recordings import RATE, make_silence, normalize_words, write_audio
from tests.support.servers import http, run_test_server


@pytest.fixture(scope="module")
def site(cascade):
    with run_test_server(cascade) as site:
        yield site


@pytest.fixture(scope="module")
def client(site):
    return openai.OpenAI(base_url=f"{site}/v1", api_key="any", http_client=httpx2.Client(trust_env=False))


@pytest.fixture(scope="module")
def greeting(english):
    return english[: 3 * RATE]


@pytest.fixture(scope="module")
def damaged_file(greeting, tmp_path_factory):
    """A greeting, 4 s of noise whose middle is zeroed, and the greeting again."""
    noise = np.random.default_rng(0).uniform(-0.02, 0.02, 4 * RATE)
    path = tmp_path_factory.mktemp("audio") / "talk.flac"
    return zero_bytes(write_audio(path, np.concatenate([greeting, noise, greeting]), "flac"), 0.45, 0.55)


@pytest.fixture(scope="module")
def mixed_file(greeting, german, tmp_path_factory):
    """German from 5 s to 8 s, which the text model cannot translate into French."""
    samples = np.concatenate([greeting, make_silence(2), german[: 3 * RATE], make_silence(2), greeting])
    return write_audio(tmp_path_factory.mktemp("audio") / "talk.wav", samples)


@pytest.fixture(scope="module")
def multitrack_file(greeting, german, tmp_path_factory):
    path = tmp_path_factory.mktemp("audio") / "talk.mkv"
    return write_tracks(path, [(german[: 3 * RATE], "ger"), (greeting, "eng")])


@pytest.fixture(scope="module")
def page(site):
    with launch_chromium() as browser:
        page = browser.new_page()
        page.goto(site)
        yield page


def download_subtitles(page, path, source, target, name):
    page.get_by_label("Spoken in").select_option(source)
    page.get_by_label("Subtitles in").select_option(target)
    page.locator("#file").set_input_files(path)
    with page.expect_download(timeout=180_000) as download:
        page.get_by_role("link", name=f"Download {name}").click(timeout=180_000)
    return download.value.path().read_text()


def test_one_error_lists_untranslated_speech_and_truncation(cascade, mixed_file, tmp_path):
    path = concatenate_files(tmp_path / "cut.wav", mixed_file.read_bytes()[: -2 * RATE])
    with pytest.raises(IncompleteError, match=r"(?s)No fr text.*cut short at 12\.0 s") as error:
        cascade.translate(path, "fr")
    assert [(gap.code, round(gap.start_s)) for gap in error.value.gaps] == [
        ("unsupported_pair", 5),
        ("bad_audio", 12),
    ]


def test_api_returns_partial_text_only_on_request(client, damaged_file):
    request = {"model": "any", "file": damaged_file, "language": "en"}
    with pytest.raises(openai.BadRequestError, match=r"talk\.flac is damaged at [45]\.\d s"):
        client.audio.transcriptions.create(**request, response_format="srt")
    *_, done = client.audio.transcriptions.create(**request, stream=True, extra_body={"allow_partial": True})
    assert normalize_words(done.text).count("good morning") == 2
    assert [(gap["code"], 4 < gap["start_s"] < gap["end_s"] < 6) for gap in done.gaps] == [
        ("bad_audio", True)
    ]


def test_api_accepts_concatenated_files(client, greeting, tmp_path):
    part = write_audio(tmp_path / "a.mp3", np.concatenate([greeting, make_silence(1)]), "libmp3lame")
    result = client.audio.transcriptions.create(
        model="any", file=concatenate_files(tmp_path / "b.mp3", part, part)
    )
    assert normalize_words(result.text).count("good morning") == 2


def test_api_selects_and_names_the_audio_track(site, client, multitrack_file):
    result = client.audio.transcriptions.create(model="any", file=multitrack_file, language="en")
    assert normalize_words(result.text).startswith("good morning")
    assert result.audio_track == {"index": 1, "language": "en", "count": 2}
    fields = {"audio_track": "0", "response_format": "text"}
    response = http.post(
        f"{site}/v1/audio/transcriptions", data=fields, files={"file": multitrack_file.read_bytes()}
    )
    assert (response.headers["st-audio-track"], normalize_words(response.text)[:12]) == ("0", "guten morgen")


def test_page_names_a_damaged_range(page, damaged_file):
    assert (
        download_subtitles(page, damaged_file, "en", "original", "talk.original.partial.srt").count(
            "Good morning"
        )
        == 2
    )
    expect(page.get_by_role("alert")).to_contain_text(re.compile(r"0:04 to 0:0[56]: the file is damaged"))


def test_page_names_untranslated_speech(page, mixed_file):
    assert download_subtitles(page, mixed_file, "", "fr", "talk.fr.partial.srt").count("bienvenue") == 2
    expected = re.compile(r"0:0[45] to 0:0[89]: the speech could not be translated")
    expect(page.get_by_role("alert")).to_contain_text(expected)


def test_page_names_the_audio_track(page, multitrack_file):
    assert "Good morning" in download_subtitles(page, multitrack_file, "en", "original", "talk.original.srt")
    expect(page.locator("#file-track")).to_contain_text("audio track 2 of 2 (English)")
    expect(page.get_by_role("alert")).to_have_count(0)
