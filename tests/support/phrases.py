"""A synthetic speech corpus that a small model learns in seconds, and functions to train such models."""

import json
import random
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

from st.audio.samples import Clip
from st.audio.spans import read_spans
from st.manifest import Row, read_manifest, write_manifest
from tests.support.commands import call_st
from tests.support.corpora import use_thread_workers
from tests.support.paths import ROOT

NUMBERS = [("Zwei", "two", "deux"), ("Sieben", "seven", "sept"), ("Hundert", "hundred", "cent")]
NOUNS = [("Äpfel", "Apples", "pommes"), ("Fische", "Fish", "poissons"), ("Lampen", "Lamps", "lampes")]
SPLIT_SIZES = {"train": 108, "valid": 18, "test": 9}
SMALL_MODEL_OPTIONS = {
    "width": 48,
    "heads": 2,
    "hidden_size": 96,
    "encoder_layers": 2,
    "text_layers": 1,
    "decoder_layers": 1,
    "vocabulary_size": 120,
    "speeds": 1,
    "batch_seconds": 12,
    "batch_tokens": 40,
    "learning_rate": 0.008,
    "dropout": 0,
    "subword_sampling": 0,
    "frequency_masks": 0,
    "time_masks": 0,
    "epochs": 8,
    "average": 2,
    "threads": 1,
    "precision": "fp32",
    "device": "cpu",
}

EGS_DIRECTORY = ROOT / "egs"
SINGLE_CORE_OVERRIDES = [
    "train.threads=1",
    "compare.threads=1",
    "compare.precision=fp32",
    "compare.device=cpu",
]

_corpus_root = TemporaryDirectory()


def generate_rows(split, source="de"):
    """Yield the rows of `split`, cycling through the nine phrases. English has the reverse word order."""
    phrases = list(product(NUMBERS, NOUNS))
    for index in range(SPLIT_SIZES[split]):
        number, noun = phrases[index % len(phrases)]
        texts = {
            "de": f"{number[0]} {noun[0]}.",
            "en": f"{noun[1]}, {number[1]}!",
            "fr": f"{number[2]} {noun[2]}",
        }
        transcript = texts.pop(source)
        yield Row(id=f"{split}{index}", split=split, source=source, transcript=transcript, translations=texts)


def get_speech_corpus(source="de"):
    """Return a directory of manifests, synthesized once per process, with a random voice for each row."""
    text_directory = Path(_corpus_root.name, f"text-{source}")
    speech_directory = Path(_corpus_root.name, f"speech-{source}")
    if not speech_directory.exists():
        text_directory.mkdir()
        for split in SPLIT_SIZES:
            write_manifest(text_directory / f"{split}.jsonl", generate_rows(split, source))
        call_st_checked("synthesise", text_directory, "--output", speech_directory)
    return speech_directory


def load_clips(split="test", source="de"):
    """Return the rows of `split` with their samples, in a fixed random order."""
    rows = list(read_manifest(get_speech_corpus(source) / f"{split}.jsonl"))
    random.Random(0).shuffle(rows)
    return [(row, next(read_spans([row.audio]))) for row in rows]


def format_flags(**settings):
    """Convert `settings` to options. A list repeats its option, and None omits it."""
    pairs = (
        (name.replace("_", "-"), value)
        for name, values in settings.items()
        for value in (values if type(values) is list else [values])
    )
    return [f"--{key}" if value is True else f"--{key}={value}" for key, value in pairs if value is not None]


def call_st_checked(*arguments):
    """Run `st` in this process, and assert that it succeeds."""
    result = call_st(*arguments)
    assert result.returncode == 0, result.stderr
    return result


def build_train_command(output_directory, data=None, **settings):
    """Return the arguments that train a small model on `data`, by default the speech corpus."""
    return [
        "train",
        *(data or [get_speech_corpus()]),
        "--output",
        output_directory,
        *format_flags(**SMALL_MODEL_OPTIONS | {"target": "en"} | settings),
    ]


def train_small_model(output_directory, data=None, **settings):
    call_st_checked(*build_train_command(output_directory, data, **settings))
    return output_directory


def run_recipe(name, output_directory, *overrides):
    """Run all stages of the recipe `name` in this process, and return their standard error."""
    with use_thread_workers():
        return call_st_checked(
            "run",
            EGS_DIRECTORY / name / "recipe.yaml",
            *overrides,
            *SINGLE_CORE_OVERRIDES,
            "--output",
            output_directory,
        ).stderr


def read_results(directory):
    """Return the entries of results.json, by system name."""
    return {
        system["name"]: system for system in json.loads((directory / "results.json").read_text())["systems"]
    }


def load_weights(directory):
    from safetensors.torch import load_file  # conftest.py imports this module, and most tests need no torch

    return load_file(directory / "model.safetensors")


def read_training_record(directory):
    return json.loads((directory / "training.json").read_text())


def assert_translates_test_clips(system, target="en", source="de", detect=False, normalize=str):
    """Assert that at least seven of the nine test clips are translated exactly, after `normalize`.

    Results vary between CPUs, and chance would get one right. With `detect`, the source language is not
    given.
    """
    given_source = None if detect else source
    outputs = (
        (row, system.translate(Clip(samples), target, given_source).text)
        for row, samples in load_clips(source=source)
    )
    errors = [
        (text, row.get_text(target)) for row, text in outputs if text != normalize(row.get_text(target))
    ]
    assert len(errors) <= 2, errors
