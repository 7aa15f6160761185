"""Each reader accepts a mutated file or raises an `StError` that names it, in bounded time and memory.

For a long search: FUZZ_EXAMPLES=3000 pytest tests/integration/test_fuzz_files.py
"""

import gzip
import io
import json
import os
import resource
import shutil
import signal
import sys
from contextlib import contextmanager, redirect_stdout
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
import pytest
import safetensors.numpy
import soundfile
import torch  # noqa: F401 (imported early, as it maps more memory than the limit allows)
from hypothesis import Phase, given, note, settings, strategies

import st
from data_prep.units.codebook import Codebook
from st.asr.trained import TrainedRecognizer
from st.audio.segmenter import SpeechSegment
from st.cli.main import create_parser
from st.cli.run import parse_stages
from st.errors import StError
from st.evaluation.comparison import Comparison
from st.evaluation.data.hypotheses import read_hypotheses
from st.evaluation.data.loading import load_reference_files, load_test_set
from st.evaluation.data.run import Run
from st.evaluation.metrics.output import SystemOutput
from st.evaluation.report.html import format_html
from st.evaluation.scoring.scorer import Scorer
from st.models.checkpoint import find_checkpoint
from st.pipeline.config import read_config
from st.text.glossary.reader import read_glossary
from st.training.output_directory import OutputDirectory, read_training_cost
from tests.support.corpora import (
    RATE,
    format_tsv,
    generate_tone,
    run_preparation,
    use_thread_workers,
    write_files,
)
from tests.support.jobs import run_job
from tests.support.mutations import DEEP_NESTING, MARKS, NUMBERS, TEXTS, YAML_ALIAS_BOMB, mutate_file
from tests.support.paths import ROOT, TEST_DATA

EXAMPLE_COUNT = int(os.environ.get("FUZZ_EXAMPLES", 25))
DATA, EGS = TEST_DATA, ROOT / "egs"
MAX_CPU_S, MAX_BYTES = 20, 2**31


def capture_bytes(write):
    write(file := io.BytesIO())
    return file.getvalue()


def format_json_lines(*entries):
    return "".join(json.dumps(entry) + "\n" for entry in entries)


WAV = capture_bytes(lambda file: soundfile.write(file, generate_tone(1), RATE, format="WAV"))
NPY = capture_bytes(lambda file: np.save(file, np.ones((3, 80), np.float16)))
SEGMENTS = (
    "- {duration: 0.5, offset: 0, speaker_id: s, wav: a.wav}\n- {duration: 0.25, offset: 0.5, wav: a.wav}\n"
)
GERMAN, ENGLISH = "Guten Tag.\nDanke schön.\n", "Good day.\nThank you.\n"
SRT = "1\n00:00:00,000 --> 00:00:00,500\n<i>Good</i> day.\n\n2\n00:00:00,500 --> 00:00:00,900\nThank you.\n"
VTT = "WEBVTT\n\nNOTE a\n\nfirst\n00:00.000 --> 00:00.400 line:0\n<v Anna>Guten &amp; Tag.\n"
VALIDATED = format_tsv(("client_id", "path", "sentence"), ("anna", "common_voice_de_1.mp3", "Guten Tag."))
COMMON_VOICE = {"validated.tsv": VALIDATED, "clips/common_voice_de_1.mp3": WAV}
ROW = {
    "version": 1,
    "id": "a",
    "split": "train",
    "source": "de",
    "speaker": "anna",
    "audio": {"path": "a.wav", "start_s": 0.25, "duration_s": 0.5, "channel": 0, "packed": [0, len(WAV)]},
    "transcript": "Guten Tag.",
    "translations": {"en": "Good day."},
    "target_speech": {"en": {"path": "a.wav"}},
    "units": {"en": {"codebook": "c", "size": 3, "ids": [0, 2]}},
}
FEATURES = {"path": "a.npy", "packed": [0, len(NPY)], "frames": 3, "kind": "whisper-log-mel-80"}
SUPERVISION = {"id": "s", "start": 0.25, "duration": 0.5, "channel": 0, "text": "Ja", "language": "de"}
CUT = {
    "start": 0,
    "supervisions": [SUPERVISION | {"speaker": "anna", "custom": {"translated_text": {"en": "Yes"}}}],
    "recording": {"sources": [{"type": "file", "channels": [0], "source": "a.wav"}], "transforms": []},
}
LOG_ENTRY = {"source": ["a.wav"], "source_length": 500, "delays": [100, 500], "elapsed": [150, 600]}

CORPORA = {
    "talks": {
        "de-1/segments.yaml": SEGMENTS,
        "de-1/text.de": GERMAN,
        "de-1/text.en": ENGLISH,
        "de-1/a.wav": WAV,
    },
    "must-c": {
        f"de-en/data/train/{name}": content
        for name, content in {
            "txt/train.yaml": SEGMENTS,
            "txt/train.de": GERMAN,
            "txt/train.en": "Good day. (Applause)\nThank you.\n",
            "wav/a.wav": WAV,
        }.items()
    },
    "europarl-st": {
        "de/en/dev/segments.lst": "a 0 0.5\na 0.5 0.9\n",
        "de/en/dev/segments.de": GERMAN,
        "de/en/dev/segments.en": ENGLISH,
        "de/en/dev/speeches.lst": "a\n",
        "de/en/dev/speakers.lst": "7\n",
        "de/audios/a.m4a": WAV,
    },
    "covost": COMMON_VOICE
    | {"covost_v2.de_en.tsv": 'path\ttranslation\tsplit\ncommon_voice_de_1.mp3\tGood \\"day\\".\ttrain\n'},
    "cvss": COMMON_VOICE
    | {"dev.tsv": "common_voice_de_1.mp3\tgood day\n", "dev/common_voice_de_1.mp3.wav": WAV},
    "fleurs": {
        "de_de/test.tsv": "7\t1.wav\tGuten Tag.\tguten tag\n",
        "en_us/test.tsv": "7\t2.wav\tGood day.\tgood day\n",
        "de_de/audio/test/1.wav": WAV,
    },
    "fairseq": {
        "dev_st.tsv": format_tsv(
            ("id", "audio", "n_frames", "tgt_text", "src_lang", "tgt_lang"),
            ("a", f"a.zip:0:{len(WAV)}", 16000, "Good day.", "de", "en"),
            ("b", "b.npy", 3, "Yes", "de", "en"),
        ),
        "dev_asr.tsv": format_tsv(
            ("id", "audio", "n_frames", "tgt_text"), ("a", "a.wav", 16000, "Guten Tag.")
        ),
        "a.zip": WAV,
        "b.npy": NPY,
    },
    "kaldi": {
        "wav.scp": "talk a.wav\n",
        "segments": "u1 talk 0 0.5 0\nu2 talk 0.5 -1\n",
        "utt2spk": "u1 anna\nu2 anna\n",
        "utt2lang": "u1 de\nu2 de\n",
        "text": "u1 Guten Tag.\nu2 Ja.\n",
        "text.tc.en": "u1 It &apos;s a day .\nu2 Yes .\n",
        "a.wav": WAV,
    },
    "mboshi": {"train/anna_1.mb": "Wa ámi\n", "train/anna_1.fr": "Il a dit.\n", "train/anna_1.wav": WAV},
    "manifest": {
        "train.jsonl": format_json_lines(
            ROW, {"id": "b", "source": "de", "transcript": "Ja", "features": FEATURES}
        ),
        "a.wav": WAV,
        "a.npy": NPY,
    },
    "lhotse": {"cuts_dev.jsonl.gz": gzip.compress(format_json_lines(CUT).encode(), mtime=0), "a.wav": WAV},
    "table": {
        "calls.csv": "id,split,audio,start,end,src_lang,speaker,transcript,en\n"
        '1,train,a.wav,0,0:00.5,de,Anna,"Ja, ""gut""",Yes\n2,dev,a.wav,0.5,0.9,de,Ben,Nein,No\n',
        "a.wav": WAV,
    },
    "subtitles": {"a.de.vtt": VTT, "a.en.srt": SRT, "a.wav": WAV},
    "text": {"dev.de": GERMAN, "dev.en": ENGLISH},
}


def prepare_corpus(directory, layout):
    """Run the whole preparation, so that the rows are also written and read again."""
    pair = {} if layout in ("mboshi", "manifest") else {"source": "de", "targets": ["en"]}
    with use_thread_workers(), redirect_stdout(io.StringIO()):
        assert run_preparation(directory, directory.with_name("out"), features=True, **pair)


def score_hypotheses(directory, name, whole_talks=False):
    if (directory / "test.jsonl").exists():
        test_set = load_test_set([directory / "test.jsonl"], None, "en", None)
    else:
        test_set = load_reference_files(directory / "references.txt", directory / "segments.yaml", "de", "en")
    hypotheses = read_hypotheses("theirs", directory / name, test_set, whole_talks, False)
    comparison = Comparison(test_set, Scorer(test_set, None).score_runs([hypotheses], directory), 0)
    json.dumps(comparison.to_dict(), allow_nan=False)
    format_html(comparison)


def translate(directory, speak=None):
    """Load the model in `directory` as a direct system, so that no default translator is downloaded."""
    system = st.System(read_config(directory, system="direct", precision="fp32", device="cpu", threads=1))
    router, samples = system.create_router(speak=speak), generate_tone(0.2)
    recognizer = system.recognizer
    assert isinstance(recognizer, TrainedRecognizer)
    encoding = run_job(recognizer.create_encoder().encode(samples, is_final=True))
    run_job(router.resolve_route("de", "en"))
    context = recognizer.build_search_context(SpeechSegment(0, samples, None), encoding, "de", "en")
    if speak:
        router.vocoder.synthesize_pcm(
            run_job(recognizer.unit_decoder.decode_units(context, [9, 20], "de", 1, 1))[:3]
        )


def find_terms(directory):
    glossary = read_glossary(directory / "terms.csv")
    glossary.find_required_terms("Der Rat von .NET tagt.", "de", "en")
    glossary.find_similar_sounding_terms("Der Rad tagt.", "de")


def resume_run(directory):
    """Load a saved run. A damaged one must be ignored, so that it is run again."""
    Run(system="a", provenance={}).read_finished_run(directory)


def read_training_record(directory):
    assert all(minutes >= 0 for minutes in read_training_cost(directory).values())
    assert OutputDirectory(directory, "train", {"seed": 2}).is_up_to_date in (True, False)


def make_run_files():
    with TemporaryDirectory() as directory:
        Run(system="a", provenance={}, outputs=[SystemOutput("Yes", 9.0, [1.0], [2.0])]).write_record(
            Path(directory)
        )
        return read_files(Path(directory))


def read_files(directory):
    return {
        str(file.relative_to(directory)): file.read_bytes() for file in directory.rglob("*") if file.is_file()
    }


REFERENCES = {"references.txt": ENGLISH, "segments.yaml": SEGMENTS}
LOG = format_json_lines(
    *(LOG_ENTRY | {"index": index, "prediction": text} for index, text in enumerate(ENGLISH.splitlines()))
)
RECORD = {
    "version": 1,
    "command": "train",
    "files": ["training.json"],
    "inputs": {"seed": 2},
    "device": "cuda",
}
RECORD |= {"processes": 2, "minutes": 1.5, "core_minutes": 3, "inherited": {"training_core_min": 2}}

READERS = {
    **{layout: (files, partial(prepare_corpus, layout=layout)) for layout, files in CORPORA.items()},
    "system": (
        {"system.yaml": "version: 1\nsystem: cascade\nmodel: .\nbeam: 4\nlatency: 1.5\nexact: true\nmt:\n"},
        read_config,
    ),
    "recipe": (
        {"recipe.yaml": (EGS / "tiny/recipe.yaml").read_text()},
        lambda directory: parse_stages(
            directory / "recipe.yaml", ["speech.epochs=2"], directory, create_parser(exit_on_error=False)
        ),
    ),
    "glossary": ({"terms.csv": 'term,de,en,notes\n.NET,,,\n,Rat,Council,"a, b"\n'}, find_terms),
    "hypotheses": (REFERENCES | {"theirs.txt": ENGLISH}, partial(score_hypotheses, name="theirs.txt")),
    "test set": (
        {"test.jsonl": format_json_lines(ROW), "a.wav": WAV, "theirs.srt": SRT},
        partial(score_hypotheses, name="theirs.srt"),
    ),
    "SimulEval log": (REFERENCES | {"instances.log": LOG}, partial(score_hypotheses, name="instances.log")),
    "long-form log": (
        REFERENCES | {"instances.log": format_json_lines(LOG_ENTRY | {"prediction": "Good you."})},
        partial(score_hypotheses, name="instances.log", whole_talks=True),
    ),
    "saved run": (make_run_files(), resume_run),
    "training record": ({"training.json": json.dumps(RECORD)}, read_training_record),
    "trained model": (read_files(DATA / "trained-v1"), translate),
    "speech-to-speech model": (read_files(DATA / "speaking-v1"), partial(translate, speak="en")),
}


class CpuTimeout(BaseException):
    pass


@contextmanager
def limit_resources():
    """Limit the address space and the CPU time, which unlike wall time does not depend on the load."""

    def raise_timeout(*_):
        raise CpuTimeout

    previous_limits, previous_handler = (
        resource.getrlimit(resource.RLIMIT_AS),
        signal.signal(signal.SIGPROF, raise_timeout),
    )
    if sys.platform == "linux":
        resource.setrlimit(
            resource.RLIMIT_AS, (psutil.Process().memory_info().vms + MAX_BYTES, previous_limits[1])
        )
    signal.setitimer(signal.ITIMER_PROF, MAX_CPU_S)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous_handler)
        resource.setrlimit(resource.RLIMIT_AS, previous_limits)


def assert_read_or_named_in_error(read, scratch_directory, files):
    shutil.rmtree(scratch_directory)
    directory = write_files(scratch_directory / "given", files)
    try:
        with limit_resources():
            read(directory)
    except StError as error:
        assert str(scratch_directory) in str(error) and "\n" not in str(error), str(error)[:300]


def mutate_random_file(files, rng):
    """Return {name: mutated content} for one of `files`, other than audio and weights.

    A model directory's system.yaml is excluded too, as it could name a model to download.
    """
    names = [name for name in sorted(files) if files[name] not in (WAV, b"")]
    names = [name for name in names if name != "system.yaml"] or names
    name = rng.choice([name for name in names if not name.endswith((".safetensors", ".model"))])
    content = files[name].encode() if isinstance(files[name], str) else files[name]
    return {name: mutate_file(name, content, rng)}


def fuzz(test):
    seeded_settings = settings(
        max_examples=EXAMPLE_COUNT, derandomize=True, deadline=None, phases=[Phase.generate]
    )
    return seeded_settings(given(rng=strategies.randoms(use_true_random=True))(test))


@pytest.fixture(scope="module")
def scratch_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


@pytest.mark.parametrize("kind", READERS)
def test_mutated_file_is_read_or_named_in_an_error(kind, scratch_directory, tmp_path):
    files, read = READERS[kind]
    read(write_files(tmp_path / "given", files))

    @fuzz
    def check(rng):
        note(f"{(change := mutate_random_file(files, rng))!r:.2000}")
        assert_read_or_named_in_error(read, scratch_directory, files | change)

    check()


@pytest.mark.parametrize(
    ("kind", "name", "old", "new", "message"),
    [
        ("system", "system.yaml", ".", YAML_ALIAS_BOMB, "too large"),
        ("system", "system.yaml", ".", "&a [*a]", "nested too deeply"),
        ("system", "system.yaml", ".", DEEP_NESTING, "nested too deeply"),
        ("system", "system.yaml", "mt:", "beam: 2", "line 7: 'beam' is given twice"),
        ("recipe", "recipe.yaml", "task: asr", "task: ${all}", "only << takes a group"),
        ("recipe", "recipe.yaml", "task: asr", "help: true", "Unknown option 'help'"),
        ("recipe", "recipe.yaml", "epochs: 8", f"epochs: {10**400}", "stage train: `epochs` cannot be 1000"),
        ("recipe", "recipe.yaml", "output: ${output}/direct", "output:", "required: --output"),
        ("recipe", "recipe.yaml", "valid=40", "valid=lots", "stage prepare: Cannot hold out"),
        ("talks", "de-1/segments.yaml", "speaker_id: s", "speaker_id: *s", "no list or alias"),
        ("kaldi", "text", "u2", "u1", "line 2: u1 is listed twice"),
        ("kaldi", "utt2lang", "u1 de", "u1 d3", "given: Unknown language 'd3'"),
        ("table", "calls.csv", "transcript,en", "transcript," + "en_" * 30 + "!", "no rows"),
        ("manifest", "train.jsonl", "0.25", "1e308", "'start_s' cannot be"),
        ("manifest", "train.jsonl", '"size": 3', f'"size": {10**12}', "'size' cannot be"),
        ("subtitles", "a.en.srt", "00:", "9" * 5000 + ":", "line 2: write a cue's times"),
        ("trained model", "config.json", '"encoder_layers": 1', f'"encoder_layers": {10**9}', "damaged"),
        ("long-form log", "instances.log", "500]", "1e308]", "line 1: 'delays' cannot be"),
        ("trained model", "config.json", '"en"', '"fr"', "do not match its tags"),
        (
            "speech-to-speech model",
            "vocoder/config.json",
            '"width": 16',
            '"width": 65536',
            "larger than its weights",
        ),
    ],
    ids=lambda value: value[:20],
)
def test_error_describes_the_defect(kind, name, old, new, message, tmp_path):
    files, read = READERS[kind]
    file = write_files(tmp_path / "given", files) / name
    file.write_text(file.read_text("utf-8").replace(old, new, 1), "utf-8")
    with pytest.raises(StError, match=message), limit_resources():
        read(tmp_path / "given")


def test_missing_model_part_is_reported(tmp_path):
    shutil.copytree(DATA / "trained-v1", tmp_path / "model", ignore=shutil.ignore_patterns("part-*"))
    with pytest.raises(StError, match="the part that reads its states is missing"):
        translate(tmp_path / "model")


@pytest.mark.parametrize("name", ["~nobody-at-all/x", "x" * 300])
def test_model_name_that_is_an_invalid_path_is_reported_as_missing(name):
    with pytest.raises(StError, match="lacks"):
        find_checkpoint(name, allow_download=False)


def test_shard_without_a_count_is_an_incomplete_checkpoint(tmp_path):
    write_files(tmp_path, {"config.json": "{}", "model-1-of-x.safetensors": b""})
    with pytest.raises(StError, match="or its weights"):
        find_checkpoint(str(tmp_path), needs_tokenizer=False)


def generate_overrides(rng):
    keys = "corpus hold_out all.width all.task speech.speeds train.seed direct.output . a.b.c".split()
    return [f"{rng.choice(keys)}={rng.choice(rng.choice([NUMBERS, TEXTS, MARKS]))}" for _ in range(2)]


@fuzz
def test_any_override_is_accepted_or_rejected_cleanly(scratch_directory, rng):
    note(f"{(overrides := generate_overrides(rng))!r:.2000}")
    arguments = [override for override in overrides if override.isprintable()]  # as a shell passes them
    files = READERS["recipe"][0]
    assert_read_or_named_in_error(
        lambda directory: parse_stages(
            directory / "recipe.yaml", arguments, directory, create_parser(exit_on_error=False)
        ),
        scratch_directory,
        files,
    )


def generate_codebook(rng):
    origin = json.dumps({"encoder": "a", "revision": "0", "layer": 6}).encode()
    shape, kind = rng.choice([(3, 3), (3, 3), (0, 3), (3,), (2, 3, 3)]), rng.choice("ffffeidb?")
    centroids = np.full(shape, rng.choice([1, 1, 1, np.nan]) if kind == "f" else 1, kind)
    origin = rng.choice([origin, mutate_file(".json", origin, rng)]).decode(errors="replace")
    content = safetensors.numpy.save({"centres": centroids}, {"version": "1", "origin": origin})
    return {"codebook.safetensors": rng.choice([content, content, mutate_file("", content, rng)])}


def quantize_with_codebook(directory):
    codebook = Codebook.read(directory)
    assert (type(codebook.provenance["encoder"]), type(codebook.provenance["layer"])) == (str, int)
    assert len(codebook.quantize_frames(np.ones((2, codebook.centroids.shape[1]), np.float32)).ids) == 2


@fuzz
def test_mutated_codebook_is_read_or_named_in_an_error(scratch_directory, rng):
    assert_read_or_named_in_error(quantize_with_codebook, scratch_directory, generate_codebook(rng))
