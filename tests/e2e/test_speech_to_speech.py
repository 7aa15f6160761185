"""Trains units, a vocoder and both direct models from reduced recipes, and uses them in every front end."""

import asyncio
import shutil
from dataclasses import replace
from itertools import groupby
from unittest.mock import patch

import numpy as np
import pytest
import torch
import transformers
from rapidfuzz.distance import Levenshtein

import st
from data_prep.units.codebook import Codebook
from data_prep.units.encoder import SpeechEncoder
from st.asr.trained import TrainedRecognizer
from st.audio.samples import Clip, encode_pcm
from st.audio.segmenter import SpeechSegment
from st.audio.spans import read_spans
from st.evaluation.runners.simulation import TimedEvent
from st.evaluation.runners.speech import narrate_events
from st.manifest import Units, read_manifest, write_manifest
from st.models.checkpoint import find_checkpoint
from st.training.output_directory import read_training_cost
from st.tts.piper import Piper
from st.tts.vocoder import Vocoder
from streaming import client
from tests.support.browser import launch_chromium
from tests.support.commands import assert_cli_error, call_st
from tests.support.corpora import format_tsv, generate_tone, write_files
from tests.support.jobs import run_job
from tests.support.paths import TEST_DATA
from tests.support.phrases import (
    SMALL_MODEL_OPTIONS,
    build_train_command,
    call_st_checked,
    read_results,
    read_training_record,
    run_recipe,
    train_small_model,
)
from tests.support.recordings import (
    RATE,
    join_committed_text,
    make_silence,
    read_audio,
    split_chunks,
    write_audio,
)
from tests.support.servers import build_websocket_url, run_serve_command

pytestmark = pytest.mark.usefixtures("quick_exports")

ENCODER = "facebook/wav2vec2-base-960h"
ADJECTIVES = {"Rote": "red", "Kleine": "little", "Schwere": "heavy"}
NOUNS = {"Äpfel": "apples", "Fische": "fish", "Taschen": "bags"}
PHRASES = [
    (f"{adjective} {noun}.", f"We sell {ADJECTIVES[adjective]} {NOUNS[noun]}.")
    for noun in NOUNS
    for adjective in ADJECTIVES
]
SIZE_OPTIONS = {
    key: value
    for key, value in SMALL_MODEL_OPTIONS.items()
    if key not in ("threads", "epochs", "batch_seconds")
}
SIZE_OVERRIDES = [f"train.{key}={value}" for key, value in (SIZE_OPTIONS | {"kernel": 7}).items()]
SYSTEMS = ("cascade", "direct-text", "two-pass", "single-pass")


def memoize_speech_encoder():
    """Memoize `SpeechEncoder`. The target voice is deterministic, so there are only nine distinct clips."""
    frames, encode = {}, SpeechEncoder.__call__

    def encode_with_cache(encoder, samples):
        if (key := samples.tobytes()) not in frames:
            frames[key] = encode(encoder, samples)
        return frames[key]

    return patch.object(SpeechEncoder, "__call__", encode_with_cache)


def memoize_deterministic_speech():
    """Memoize Piper's deterministic speech. The recipe's three corpora repeat the same nine phrases."""
    clips, say = {}, Piper.say

    def say_with_cache(voice, text, speed=1.0, deterministic=False):
        if not deterministic:
            return say(voice, text, speed)
        if (key := (voice.lang, text, speed)) not in clips:
            clips[key] = say(voice, text, speed, deterministic)
        return clips[key]

    return patch.object(Piper, "say", say_with_cache)


@pytest.fixture(scope="module")
def experiment(tmp_path_factory):
    """The output directory of the announcements recipe, run on nine phrases."""
    directory = tmp_path_factory.mktemp("announcements")
    splits = [(split, *pair) for split in ("train", "valid", "test") for pair in PHRASES]
    english = [(split, en) for split, _, en in splits]
    files = {"corpus.tsv": format_tsv(("split", "de", "en"), *splits)}
    files |= {"english.tsv": format_tsv(("split", "en"), *english[:10])}
    write_files(directory, files | {"ordinary.tsv": format_tsv(("split", "en"), *english[-9:])})
    texts = [f"{name}={directory / name}.tsv" for name in ("corpus", "english", "ordinary")]
    data = ["prepare.hold_out=", "prepare.filters=none", "copies=12", "seen=m1,m3,f2,f4,klatt", "unseen=m2"]
    epochs = [
        "all.batch_seconds=12",
        "recogniser.epochs=20",
        "translator.epochs=8",
        "s2u.epochs=14",
        "unity.epochs=16",
    ]
    vocoder = ["vocoder.epochs=60", "vocoder.patience=60", "vocoder.batch_seconds=4", "size=60", "judge=base"]
    with memoize_speech_encoder(), memoize_deterministic_speech():
        run_recipe("announcements", directory / "exp", *texts, *data, *SIZE_OVERRIDES, *epochs, *vocoder)
    return directory / "exp"


@pytest.fixture(scope="module")
def clips(experiment):
    return [(row, next(read_spans([row.audio]))) for row in read_manifest(experiment / "speech/test.jsonl")]


def get_merged_units(row):
    """Return the English units of `row`, with consecutive repeats merged."""
    return tuple(unit for unit, _ in groupby(row.units["en"].ids))


def write_talk(clips, path):
    """Write three of `clips` to `path`, starting 4 s apart."""
    return write_audio(
        path, np.concatenate([np.append(samples, make_silence(4))[: 4 * RATE] for _, samples in clips[:3]])
    )


class TestUnits:
    def test_units_are_the_nearest_centroids_at_the_selected_layer(self, experiment):
        row, codebook = (
            next(read_manifest(experiment / "units/test.jsonl")),
            Codebook.read(experiment / "english/units"),
        )
        samples = next(read_spans([row.target_speech["en"]]))
        features = transformers.AutoFeatureExtractor.from_pretrained(ENCODER)(samples, sampling_rate=RATE)
        with torch.no_grad():
            full_model = transformers.AutoModel.from_pretrained(ENCODER)
            hidden_states = full_model(
                torch.tensor(np.array(features.input_values)), output_hidden_states=True
            ).hidden_states
        nearest = torch.cdist(hidden_states[6][0], torch.from_numpy(codebook.centroids)).argmin(1).numpy()
        assert (nearest == row.units["en"].ids).mean() > 0.9  # bf16 rounding changes a few units

    @pytest.mark.parametrize("family", ["Hubert", "WavLM"])
    def test_hubert_and_wavlm_load_without_a_tokenizer(self, family, tmp_path):
        sizes = {"hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 32, "conv_dim": [8] * 7}
        config = getattr(transformers, f"{family}Config")(num_hidden_layers=3, **sizes)
        transformers.AutoModel.from_config(config).save_pretrained(tmp_path)
        encoder = SpeechEncoder(find_checkpoint(str(tmp_path), needs_tokenizer=False), 2, "cpu")
        assert encoder(make_silence(1)).shape == (49, 32)

    def test_unreadable_speech_is_counted_and_other_rows_get_units(self, experiment, tmp_path):
        good_row, other_row = list(read_manifest(experiment / "targets/test.jsonl"))[:2]
        missing_audio_row = other_row.with_speech(
            "en", replace(other_row.target_speech["en"], path="missing.wav")
        )
        write_manifest(
            tmp_path / "some.jsonl",
            [missing_audio_row, good_row, replace(good_row, id="no-speech", target_speech={})],
        )
        options = [
            "--target",
            "English",
            "--codebook",
            experiment / "english/units",
            "--output",
            tmp_path / "out",
        ]
        assert "get no units: 1" in call_st_checked("units", tmp_path / "some.jsonl", *options).stderr
        units = [row.units for row in read_manifest(tmp_path / "out/some.jsonl")]
        assert units == [{}, next(read_manifest(experiment / "units/test.jsonl")).units, {}]

    def test_test_speakers_are_held_out_and_copies_keep_their_units(self, experiment):
        train_rows, test_rows = (
            list(read_manifest(experiment / f"speech/{split}.jsonl")) for split in ("train", "test")
        )
        assert ({row.speaker for row in test_rows}, len({row.speaker for row in train_rows})) == (
            {"espeak-de+m2"},
            5,
        )
        assert (len({row.id for row in train_rows}), len({row.units["en"] for row in train_rows})) == (108, 9)


class TestVocoder:
    def test_speech_is_intelligible_and_has_the_reference_duration(self, experiment, clips):
        assert read_results(experiment / "ordinary")["vocoded"]["asr_wer"] < 25
        vocoder = st.load(experiment / "single-pass").voice("en")
        assert isinstance(vocoder, Vocoder)
        actual_s = [
            sum(len(vocoder.synthesize_pcm(get_merged_units(row), speed)) for row, _ in clips) / 2 / RATE
            for speed in (1, 1.5)
        ]
        expected_s = sum(row.target_speech["en"].duration_s for row, _ in clips)
        assert actual_s == pytest.approx([expected_s, expected_s / 1.5], rel=0.1)
        assert len(vocoder.synthesize_pcm((0,))) > 0


@pytest.mark.parametrize("name", ["single-pass", "two-pass"])
class TestDirectModels:
    @pytest.mark.parametrize("precision", ["int8", "fp32"])
    def test_output_units_match_the_translation(self, name, precision, experiment, clips):
        """Results vary between CPUs, so two of nine may be wrong. Any two phrases differ by eight units."""
        system = st.load(experiment / name, precision=precision)
        segments = [system.translate(Clip(samples), "en", speak="en").segments[0] for _, samples in clips]
        is_correct = [
            segment.text == (row.get_text("en") if name == "two-pass" else "")
            and Levenshtein.distance(segment.units, get_merged_units(row)) <= 2
            for segment, (row, _) in zip(segments, clips, strict=True)
        ]
        assert sum(is_correct) >= 7

    def test_dub_follows_the_timing_of_the_recording(self, name, experiment, clips, tmp_path):
        options = ["--target", "en", "--system", experiment / name, "--speak", tmp_path / "dub.wav"]
        stdout = call_st_checked("translate", write_talk(clips, tmp_path / "talk.wav"), *options).stdout
        assert len(stdout.splitlines()) == (3 if name == "two-pass" else 0)
        loudness = np.abs(read_audio(tmp_path / "dub.wav")).reshape(6, -1).max(1)
        assert (loudness > 0.5).tolist() == [True, False] * 3

    def test_server_sends_speech_as_each_segment_closes(self, name, experiment, clips, tmp_path):
        samples, system = read_audio(write_talk(clips, tmp_path / "talk.wav")), st.load(experiment / name)

        async def collect_events(url):
            speech_received = asyncio.Event()

            async def generate_audio():
                for index, chunk in enumerate(split_chunks(samples)):
                    if index == 40:  # the first phrase's speech must arrive before the second is sent
                        async with asyncio.timeout(60):
                            await speech_received.wait()
                    yield encode_pcm(chunk)

            events = []
            async for event in client.stream(generate_audio(), ["en"], url=url, speak="en"):
                events.append(event)
                if isinstance(event, st.Spoken):
                    speech_received.set()
            return events

        with run_serve_command("--system", experiment / name) as server:
            events = asyncio.run(collect_events(build_websocket_url(server.site, "/v1/stream")))
        segments, spoken = (
            [event for event in events if isinstance(event, event_type)]
            for event_type in (st.Segment, st.Spoken)
        )
        assert ([segment.segment for segment in segments], len(spoken)) == ([0, 1, 2], 3)
        assert spoken[0].audio.startswith(system.voice("en").say(segments[0]).audio[:2000])
        assert bool(join_committed_text(events, "en")) == (name == "two-pass")


def test_speech_to_unit_model_trains_without_text(experiment, tmp_path):
    for split in ("train", "valid"):
        rows = (
            replace(row, transcript="", translations={}, target_speech={})
            for row in read_manifest(experiment / f"speech/{split}.jsonl")
        )
        write_manifest(tmp_path / f"{split}.jsonl", rows)
    call_st_checked(
        "prepare",
        *tmp_path.glob("*.jsonl"),
        "--target",
        "en",
        "--filters",
        "empty",
        "--output",
        tmp_path / "data",
    )
    result = read_training_record(
        train_small_model(tmp_path / "model", [tmp_path / "data"], task="s2u", epochs=6)
    )["result"]
    assert (list(result["losses"]), result["accuracy"] > 0.6) == (["s2u"], True)


def test_source_of_both_encoder_and_decoder_counts_once_in_the_cost(experiment):
    assert read_training_record(experiment / "models/unity")["inherited"] == read_training_cost(
        experiment / "direct-text"
    )


def test_two_pass_model_without_a_vocoder_uses_piper(experiment, clips):
    system = st.load(experiment / "models/unity")
    (segment,) = system.translate(Clip(clips[0][1]), "en", speak="en").segments
    assert (bool(segment.text), segment.units, system.voice("en").reads_text) == (True, (), True)
    assert "units" not in st.Transcript("en", (segment,)).render("json")


class TestComparison:
    def test_results_have_all_four_systems_offline_and_live(self, experiment):
        results = read_results(experiment)
        for name in SYSTEMS:
            offline, live = results[name], results[f"{name}, confirmed medium"]
            assert min(offline["asr_bleu"], live["asr_bleu"]) > 40, name
            assert ("bleu" in offline, "start_offset_ca_ms" in offline) == (name != "single-pass", False)
            assert 0 < live["start_offset_ca_ms"] < live["end_offset_ca_ms"] + 2000

    def test_narration_starts_after_its_event_and_after_the_previous_speech(self, tmp_path):
        class ConstantVoice:
            lang, sample_rate, reads_text = "en", RATE, False

            def say(self, phrase, speed):
                return st.Spoken("en", "", RATE, encode_pcm(np.full(2 * RATE, 0.5)))

        segment = st.Segment("en", 0, "", 0, 1, "de", (), (5,))
        times_ms = narrate_events(
            [TimedEvent(segment, 1, 1.5), TimedEvent(segment, 2, 2.1)], ConstantVoice(), tmp_path / "a.wav"
        )
        assert len(read_audio(tmp_path / "a.wav")) == 4.25 * RATE
        assert (times_ms[1] - times_ms[0], times_ms[0] >= 1500) == (pytest.approx(4250, abs=0.2), True)

    def test_report_has_playable_audio_for_each_system(self, experiment, tmp_path):
        with launch_chromium("--autoplay-policy=no-user-gesture-required") as browser:
            page = browser.new_page()
            page.goto(shutil.copy(experiment / "report.html", tmp_path / "report.html").as_uri())
            players = page.locator("article").first.locator("dd audio")
            durations_s = players.evaluate_all(
                "all => Promise.all(all.map(async a => (await a.play(), a.duration)))"
            )
            assert set(SYSTEMS) <= set(players.evaluate_all("all => all.map(a => a.ariaLabel)"))
        assert all(0.5 < duration_s < 3 for duration_s in durations_s)

    def test_whole_talk_is_transcribed_and_resegmented_to_the_references(self, experiment, clips, tmp_path):
        spans = [
            (write_talk(clips, tmp_path / "talk.wav"), 4 * index, 4 * index + 2, row.get_text("en"))
            for index, (row, _) in enumerate(clips[:3])
        ]
        write_files(tmp_path, {"talk.tsv": format_tsv(("audio", "start", "end", "en"), *spans)})
        options = [
            "--source",
            "de",
            "--whole-talks",
            "--live",
            "--judge",
            "base",
            "--output",
            tmp_path / "out",
        ]
        call_st_checked("evaluate", tmp_path / "talk.tsv", "--system", experiment / "single-pass", *options)
        (result,) = read_results(tmp_path / "out").values()
        assert result["asr_chrf"] > 60
        assert 1000 < result["start_offset_ca_ms"] < 4000


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        ("translate a.wav --target en --system {}/single-pass", "writes no en text: ask it to speak"),
        ("translate a.wav --target de --system {}/single-pass", "trained only for de→en"),
        ("translate a.wav --target en --system {}/models/s2u --speak b.wav", "need a vocoder"),
        (
            "translate a.wav --target en --system {}/single-pass --speak b.wav --output b.srt",
            "writes no text",
        ),
        ("translate a.wav --target en --system {}/single-pass --speak b.wav --glossary g.csv", "no glossary"),
        ("translate a.wav --target en --system {}/two-pass --vocoder {}/direct-text", "is no vocoder"),
        ("translate a.wav --target en --system {}/two-pass --speak b.wav --glossary g.csv", "no transcript"),
        ("translate a.wav --target en --system {}/direct-text --glossary g.csv", "no transcript"),
        ("translate a.wav --target en --system {}/two-pass --vocoder other", "other units"),
        ("combine --model {}/models/s2u --vocoder other --output c", "other units"),
        ("combine --model {}/direct-text --vocoder {}/models/vocoder --output c", "writes no units"),
        ("vocode {}/units/test.jsonl --vocoder other --output c", "lacks the en units"),
        ("units {}/text --target en --encoder x --output c", "No row has en speech"),
        ("units {}/targets --target en --output c", "Give --encoder"),
        ("units {}/targets --target en --encoder tiny --output c", "is a whisper model"),
        (f"units {{}}/targets --target en --encoder {ENCODER} --layer 13 --output c", "from 1 to 12"),
        ("units {}/targets --target en --codebook {}/text --output c", "is no codebook"),
        (
            "units {}/targets --target en --codebook {}/english/units --encoder tiny --output c",
            "not made with",
        ),
        (
            f"units {{}}/targets/test.jsonl --target en --encoder {ENCODER} --size 9 --output units",
            "needs the codebook",
        ),
        ("compare {}/speech/test.jsonl --system {}/two-pass --judge {}/direct-text", "cannot transcribe en"),
        ("synthesise {}/text --variants m1,m99 --output c", "Unknown espeak-ng variant 'm99'"),
        ("synthesise {}/text --target fr --output c", "No row has fr text"),
        ("train {}/targets --task s2u --output c", "from `st units`"),
        ("train {}/speech --task s2u --two-pass --output c", "needs --task s2u,st"),
        ("train {}/speech --task s2u --start-from tiny --output c", "cannot be fine-tuned"),
        ("train {}/units --task vocoder,st --output c", "trained alone"),
    ],
)
def test_invalid_command_prints_a_one_line_error(
    command, expected_message, experiment, clips, tmp_path, monkeypatch
):
    monkeypatch.chdir(write_files(tmp_path, {"a.wav": clips[0][1], "g.csv": "de,en\nÄpfel,Pears\n"}))
    shutil.copytree(experiment / "units", tmp_path / "units")
    config = shutil.copytree(experiment / "models/vocoder", tmp_path / "other") / "config.json"
    config.write_text(config.read_text().replace('"codebook": "', '"codebook": "x'))
    extra_options = (
        ["--precision", "fp32"] if command.startswith("translate") else []
    )  # avoids an int8 export
    assert_cli_error(
        call_st(*(word.format(experiment) for word in command.split()), *extra_options), expected_message
    )


def test_units_from_two_codebooks_are_rejected(experiment, tmp_path):
    first, second = list(read_manifest(experiment / "speech/train.jsonl"))[:2]
    write_manifest(tmp_path / "train.jsonl", [first])
    write_manifest(tmp_path / "valid.jsonl", [replace(second, units={"en": Units("other", 60, (1, 2))})])
    assert_cli_error(
        call_st(*build_train_command(tmp_path / "model", [tmp_path], task="s2u")), "two codebooks"
    )


def test_cvss_recipe_trains_both_speech_to_speech_systems(experiment, tmp_path):
    files, validated = {}, []
    for split in ("train", "valid", "test"):
        translations, name = [], split.replace("valid", "dev")
        for row in list(read_manifest(experiment / f"speech/{split}.jsonl"))[
            :: 12 if split == "valid" else 1
        ]:
            clip = f"common_voice_de_{len(validated)}.mp3"
            translations.append((clip, row.get_text("en")))
            validated.append((row.speaker, clip, row.transcript))
            (tmp_path / "cv/de/clips").mkdir(parents=True, exist_ok=True)
            write_audio(tmp_path / "cv/de/clips" / clip, next(read_spans([row.audio])), "libmp3lame")
            files[f"cvss/{name}/{clip}.wav"] = next(read_spans([row.target_speech["en"]]))
        files[f"cvss/{name}.tsv"] = format_tsv(*translations)
    write_files(
        tmp_path, files | {"cv/de/validated.tsv": format_tsv(("client_id", "path", "sentence"), *validated)}
    )
    data_overrides = [
        f"corpus={tmp_path / 'cvss'}",
        f"common_voice={tmp_path / 'cv'}",
        f"encoder={ENCODER}",
        "judge=base",
    ]
    training_overrides = [
        "s2u.letter_layer=1",
        "units.layer=2",
        "units.size=60",
        "prepare.filters=none",
        "train.batch_seconds=12",
        "train.epochs=12",
        "translator.epochs=4",
        "direct-text.epochs=6",
    ]
    system_overrides = [f"compare.system={tmp_path / 'exp' / name}" for name in SYSTEMS[2:]]
    with memoize_speech_encoder():
        run_recipe(
            "cvss", tmp_path / "exp", *data_overrides, *SIZE_OVERRIDES, *training_overrides, *system_overrides
        )
    results = read_results(tmp_path / "exp")
    assert min(results[name]["asr_chrf"] for name in SYSTEMS[2:]) > 60, results


def test_version_1_system_and_codebook_keep_their_outputs():
    directory = TEST_DATA / "speaking-v1"
    router = st.load(directory, precision="fp32", device="cpu", threads=1).create_router(speak="en")
    samples = generate_tone(1) * generate_tone(1, 3)
    recognizer = router.recognizer
    assert isinstance(recognizer, TrainedRecognizer)
    encoding = run_job(recognizer.create_encoder().encode(samples, is_final=True))
    first_pass = recognizer.build_search_context(SpeechSegment(0, samples, None), encoding, "de", "en")
    units = run_job(recognizer.unit_decoder.decode_units(first_pass, [9, 20], "de", 1, 1))
    assert units[:8] == (18, 18, 21, 34, 39, 10, 55, 27)
    pcm = np.frombuffer(router.vocoder.synthesize_pcm((3, 1, 4, 1, 5, 9)), "<i2")
    assert (len(pcm), np.abs(pcm).mean()) == (2720, pytest.approx(5380, rel=0.05))
    assert Codebook.read(directory).quantize_frames(np.eye(3, dtype="f")[::-1]) == Units(
        "64eec129c8d3", 3, (2, 1, 0)
    )
