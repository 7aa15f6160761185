"""Which model gets each segment, with scripted recognizers."""

import numpy as np
import pytest

from st.asr.base import (
    Capabilities,
    FinalOutput,
    FinalResult,
    LanguageDetection,
    OutputRequest,
    PartialResult,
    Recognizer,
    SegmentOptions,
    SegmentRecognition,
)
from st.asr.lazy import LazyRecognizer
from st.asr.routing import Members, RoutingRecognizer
from st.audio.segmenter import VAD_WINDOW_S, SpeechSegment
from st.audio.vad import VAD_WINDOW_SIZE
from st.text.caption import Caption, PartialText
from tests.support.jobs import run_job

WHISPER_PAIRS = {(lang, output) for lang in ("en", "de", "ja") for output in (lang, "en")}


class ScriptedRecognizer(Recognizer, SegmentRecognition):
    """Its text is its name."""

    capabilities = Capabilities((), ())
    is_wrong_language = is_noise = False

    def __init__(self, name):
        self.name, self.probabilities, self.encode_count = name, {"ja": 1}, 0

    def open_segment(self, options):
        return self

    def encode(self, speech, is_closed):
        yield from ()
        self.encode_count += 1
        return LanguageDetection(self.probabilities)

    def update(self, request, policies):
        yield from ()
        outputs = dict.fromkeys(request.text_langs, PartialText.from_caption(Caption(self.name)))
        return PartialResult(outputs, is_wrong_language=self.is_wrong_language)

    def finish(self, request):
        yield from ()
        outputs = dict.fromkeys(request.text_langs, FinalOutput(Caption(self.name)))
        return FinalResult(outputs, self.is_noise, is_wrong_language=self.is_wrong_language)


@pytest.fixture
def models():
    return {name: ScriptedRecognizer(name) for name in ("small", "parakeet", "base", "canary")}


def open_segment(models, duration_s=5, is_closed=True, **options):
    """Return a recognition that has its audio, and its detection."""
    pairs = WHISPER_PAIRS, {("en", "en"), ("de", "de")}, (), {("en", "en"), ("en", "de")}
    members = (
        LazyRecognizer(name, None, each, models[name]) for name, each in zip(models, pairs, strict=True)
    )
    recognition = RoutingRecognizer("", Members(*members), "", uses_prompts=True).open_segment(
        SegmentOptions(**options)
    )
    voiced = np.ones(round(duration_s / VAD_WINDOW_S), bool)
    speech = SpeechSegment(0, np.zeros(len(voiced) * VAD_WINDOW_SIZE), voiced)
    return recognition, run_job(recognition.encode(speech, is_closed))


def get_texts(job):
    return [output.caption.committed for output in run_job(job).outputs.values()]


@pytest.mark.parametrize(
    ("source", "langs", "expected_live", "expected_file"),
    [
        ("de", ["de"], ["parakeet"], ["parakeet"]),
        ("ja", ["ja"], ["small"], ["small"]),
        ("de", ["de", "en"], ["small", "small"], ["parakeet", "small"]),
        ("en", ["en", "de"], ["canary", "canary"], ["parakeet", "canary"]),
    ],
)
def test_live_segment_has_one_model_and_a_file_the_best_for_each_output(
    models, source, langs, expected_live, expected_file
):
    request = OutputRequest(source, langs)
    live, _ = open_segment(models, is_closed=False, source_lang=source)
    assert get_texts(live.update(request, None)) == get_texts(live.finish(request)) == expected_live
    assert get_texts(open_segment(models, source_lang=source)[0].finish(request)) == expected_file
    assert not models["base"].encode_count


def test_output_that_is_added_to_an_open_segment_arrives_at_its_end(models):
    recognition, _ = open_segment(models, is_closed=False, source_lang="de")
    run_job(recognition.update(OutputRequest("de", ["de"]), None))
    request = OutputRequest("de", ["de", "en"])
    assert get_texts(recognition.update(request, None)) == ["parakeet", ""]
    assert get_texts(recognition.finish(request)) == ["parakeet", "small"]


def test_prompt_selects_whisper(models):
    recognition, _ = open_segment(models, source_lang="de", prompt="Sintra")
    assert get_texts(recognition.finish(OutputRequest("de", ["de"]))) == ["small"]


@pytest.mark.parametrize(
    ("probabilities", "duration_s", "is_closed", "asks_generalist"),
    [
        ({"de": 0.9, "ja": 0.1}, 5, True, False),
        ({"de": 0.1, "ja": 0.9}, 2, False, True),
        ({"de": 0.6, "ja": 0.4}, 2, True, True),
        ({"de": 0.6, "ja": 0.4}, 2, False, False),
        ({"de": 0.6, "ja": 0.4}, 5, False, True),
        ({"de": 0.1, "ja": 0.9}, 1, True, False),
    ],
)
def test_generalist_detects_what_the_detector_cannot(
    models, probabilities, duration_s, is_closed, asks_generalist
):
    models["base"].probabilities = probabilities
    recognition, detection = open_segment(models, duration_s, is_closed)
    assert detection.probabilities == {"en": 0} | ({"de": 0, "ja": 1} if asks_generalist else probabilities)
    assert models["small"].encode_count == asks_generalist
    assert get_texts(recognition.finish(OutputRequest("ja", ["ja"]))) == ["small"]
    assert models["small"].encode_count == 1


@pytest.mark.parametrize(("duration_s", "expected"), [(5, "small"), (1, "base")])
def test_whisper_redoes_text_in_the_wrong_language(models, duration_s, expected):
    models["parakeet"].is_wrong_language, request = True, OutputRequest("de", ["de"])
    assert get_texts(open_segment(models, duration_s, source_lang="de")[0].finish(request)) == [expected]
    live, _ = open_segment(models, is_closed=False, source_lang="de")
    assert get_texts(live.update(request, None)) == get_texts(live.finish(request)) == ["small"]


def test_segment_is_noise_only_if_all_its_models_say_so(models):
    models["small"].is_noise = True
    assert get_texts(open_segment(models, source_lang="de")[0].finish(OutputRequest("de", ["de", "en"]))) == [
        "parakeet",
        "",
    ]
    assert run_job(open_segment(models, source_lang="de")[0].finish(OutputRequest("de", ["en"]))).is_noise
