"""OpenAI's audio API, through the official client."""

import math

import httpx2
import openai
import pysubs2
import pytest

from streaming.server.auth import AccessPolicy
from tests.support.recordings import (
    ENGLISH,
    ENGLISH_TEXT,
    GERMAN,
    RATE,
    compute_wer,
    normalize_words,
    write_audio,
)
from tests.support.servers import build_auth_headers, http, parse_error, run_test_server


@pytest.fixture(scope="module")
def site(cascade):
    with run_test_server(cascade, access=AccessPolicy("secret")) as site:
        yield site


def create_client(site, key="secret"):
    return openai.OpenAI(
        base_url=f"{site}/v1", api_key=key, max_retries=0, http_client=httpx2.Client(trust_env=False)
    )


@pytest.fixture(scope="module")
def transcribe(site):
    return lambda file=ENGLISH, **options: create_client(site).audio.transcriptions.create(
        model="whisper-1", file=file, **options
    )


def test_json_and_text_formats_contain_the_transcript(transcribe, english):
    result = transcribe()
    assert compute_wer(ENGLISH_TEXT, result.text) < 5
    assert result.usage.seconds == math.ceil(len(english) / RATE)
    assert (
        compute_wer(
            ENGLISH_TEXT, transcribe(response_format="text", language="en", temperature=0.2, prompt="Hi")
        )
        < 5
    )
    assert "guten morgen" in normalize_words(transcribe(GERMAN).text)


@pytest.mark.parametrize("response_format", ["srt", "vtt"])
def test_subtitle_formats_contain_the_transcript(response_format, transcribe):
    subtitles = pysubs2.SSAFile.from_string(transcribe(response_format=response_format))
    assert subtitles.format == response_format
    assert compute_wer(ENGLISH_TEXT, " ".join(cue.plaintext for cue in subtitles)) < 5


def test_verbose_json_has_sentences_and_words(transcribe, english):
    result = transcribe(response_format="verbose_json", timestamp_granularities=["word", "segment"])
    openai.types.audio.TranscriptionVerbose.model_validate(result.model_dump())
    assert (result.language, result.duration) == ("english", pytest.approx(len(english) / RATE, abs=0.01))
    assert "".join(segment.text for segment in result.segments).strip() == result.text
    assert len(result.segments) >= ENGLISH_TEXT.count(".")
    assert [word.word for word in result.words] == result.text.split()
    assert transcribe(response_format="verbose_json").words is None


def test_diarized_json_claims_no_speakers(transcribe):
    result = transcribe(response_format="diarized_json")
    openai.types.audio.TranscriptionDiarized.model_validate(result.model_dump())
    assert {segment.speaker for segment in result.segments} == {"unknown"}


def test_streamed_deltas_add_up_to_the_final_text(transcribe):
    *deltas, done = transcribe(stream=True)
    assert done.type == "transcript.text.done"
    assert "".join(event.delta for event in deltas) == done.text
    assert compute_wer(ENGLISH_TEXT, done.text) < 5


def test_translation_defaults_to_english(base):
    with run_test_server(base) as site:
        translate = create_client(site).audio.translations.create
        assert "good morning" in normalize_words(translate(model="any", file=GERMAN).text)
        result = translate(model="any", file=GERMAN, response_format="verbose_json")
        assert [model.id for model in create_client(site).models.list()] == ["whisper-1"]
    openai.types.audio.TranslationVerbose.model_validate(result.model_dump())
    assert result.language == "english"


def test_translation_accepts_a_target_and_a_glossary(site):
    extra = {"target": "German", "glossary": "en,de\nlibrary,Bücherei"}
    assert (
        "Bücherei"
        in create_client(site).audio.translations.create(model="any", file=ENGLISH, extra_body=extra).text
    )


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"file": ("notes.txt", b"no sound here" * 99)}, "notes.txt is not audio or video"),
        ({"file": ("empty.wav", b""), "stream": True}, "empty.wav is not audio"),
        ({"file": ("cut.opus", ENGLISH.read_bytes()[:-3000])}, "cut short"),
        ({"language": "Elvish"}, "Unknown language"),
        ({"response_format": "doc"}, "use json, text"),
        ({"timestamp_granularities": ["letter"]}, "use segment, word"),
    ],
)
def test_invalid_request_gets_status_400_and_the_cause(options, expected_message, transcribe):
    with pytest.raises(openai.BadRequestError, match=expected_message):
        transcribe(**options)


def test_playlist_cannot_read_the_servers_files(transcribe, english, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    private = write_audio(tmp_path / "private.mp3", english, "mp3")
    hls = f"#EXTM3U\n#EXT-X-TARGETDURATION:12\n#EXTINF:12,\nfile://{private}\n#EXT-X-ENDLIST\n"
    for upload in [
        ("a.m3u8", hls.encode()),
        ("a", b"ffconcat version 1.0\nfile private.mp3\n"),
        (str(private), b"x"),
    ]:
        with pytest.raises(openai.BadRequestError):
            transcribe(upload)


def test_wrong_api_key_is_refused(site):
    with pytest.raises(openai.AuthenticationError, match="not this server's token"):
        create_client(site, "guess").audio.transcriptions.create(model="any", file=ENGLISH)


def test_missing_long_and_large_files_are_refused(site, transcribe, monkeypatch):
    def post_for_error(**options):
        return parse_error(http.post(f"{site}/v1/audio/transcriptions", **options))

    assert "`file` is missing" in post_for_error(json={}, headers=build_auth_headers("secret"))[2]
    monkeypatch.setattr("streaming.server.api.uploads.MAX_HOURS", 0.003)
    assert post_for_error(files={"file": ENGLISH.read_bytes()}, headers=build_auth_headers("secret"))[:2] == (
        413,
        "too_large",
    )
    monkeypatch.setattr("streaming.server.api.uploads.MAX_BYTES", 1000)
    assert post_for_error(files={"file": bytes(1001)}, headers=build_auth_headers("secret"))[:2] == (
        413,
        "too_large",
    )
    undeclared = build_auth_headers("secret") | {"Content-Type": "application/x-www-form-urlencoded"}
    assert post_for_error(content=iter([b"a=" + b"b" * 1001]), headers=undeclared)[:2] == (413, "too_large")
