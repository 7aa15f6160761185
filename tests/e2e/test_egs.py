"""Every recipe that trains runs from corpus to report at a reduced size, and its models learn."""

import pytest

from tests.support.commands import call_st
from tests.support.corpora import format_tsv, write_files
from tests.support.phrases import (
    EGS_DIRECTORY,
    SMALL_MODEL_OPTIONS,
    SPLIT_SIZES,
    load_clips,
    read_results,
    read_training_record,
    run_recipe,
)
from tests.support.whispers import (
    create_small_whisper,
    generate_french_with_transformers,
    has_pretrained_embeddings,
)

SIZE_OPTIONS = {key: value for key, value in SMALL_MODEL_OPTIONS.items() if key != "threads"}
SIZE_OVERRIDES = [
    f"train.{key}={value}" for key, value in (SIZE_OPTIONS | {"letter_layer": 1, "kernel": 7}).items()
]


def assert_models_learned(output_directory, models, systems):
    """Check the validation accuracy of `models` and the chrF of `systems`, both separated by spaces."""
    records = {
        file.parent.name: read_training_record(file.parent)
        for file in output_directory.glob("**/training.json")
    }
    accuracies = {name: records[name]["result"]["accuracy"] for name in models.split()}
    assert min(accuracies.values()) > 0.85, accuracies
    scores = {name: read_results(output_directory)[name]["chrf"] for name in systems.split()}
    assert min(scores.values()) > 60, scores  # a constant output scores under 40


def load_all_clips():
    return [(split, row, samples) for split in SPLIT_SIZES for row, samples in load_clips(split)]


def test_tiny_recipe_exceeds_50_bleu_and_skips_finished_stages(tmp_path):
    epoch_overrides = "compare.live=", "direct.epochs=1"
    run_recipe("tiny", tmp_path, *epoch_overrides)
    assert min(read_results(tmp_path)[name]["bleu"] for name in ("cascade", "direct")) > 50
    second_log = run_recipe("tiny", tmp_path, *epoch_overrides)
    assert second_log.count("is up to date") == 7
    assert "Epoch" not in second_log
    assert "Running" not in second_log


def test_mboshi_recipe_trains_all_its_systems(tmp_path):
    files = {}
    for split, row, samples in load_all_clips():
        name = f"{split.replace('test', 'dev')}/anna_{row.id}"
        files |= {f"{name}.wav": samples, f"{name}.mb": row.transcript, f"{name}.fr": row.get_text("fr")}
    corpus = write_files(tmp_path / "corpus", files)
    data_overrides = [f"corpus={corpus}", "prepare.hold_out=", "prepare.filters=none"]
    size_overrides = [
        f"{group}.{key}={value}" for group in ("new", "speech", "text") for key, value in SIZE_OPTIONS.items()
    ]
    epoch_overrides = [
        "recogniser.epochs=16",
        "recogniser.dropout=0",
        "translator.epochs=8",
        "translator.dropout=0",
        "direct.epochs=8",
        "started.epochs=4",
    ]
    epoch_overrides += ["hierarchical.encoder_layers=3", "hierarchical.letter_layer=2"]
    whisper_options = {
        "start_from": create_small_whisper(tmp_path / "small"),
        "task": "st",
        "optimizer": "muon",
    }
    whisper_options |= {
        key: SMALL_MODEL_OPTIONS[key] for key in ("learning_rate", "batch_seconds", "speeds", "precision")
    }
    whisper_options |= {"epochs": 14, "frequency_masks": 0, "time_masks": 0}
    run_recipe(
        "mboshi",
        tmp_path,
        *data_overrides,
        *size_overrides,
        *epoch_overrides,
        *(f"whisper.{key}={value}" for key, value in whisper_options.items()),
    )
    systems = "direct transfer hierarchical multi-decoder whisper"
    assert_models_learned(tmp_path, f"recogniser translator {systems}", f"cascade {systems}")


def test_must_c_recipe_trains_all_its_systems(tmp_path):
    files = {}
    for split, name in (("train", "train"), ("valid", "dev"), ("test", "tst-COMMON")):
        directory, clips = f"de-en/data/{name}", load_clips(split)
        files |= {f"{directory}/wav/{row.id}.wav": samples for row, samples in clips}
        spans = (
            f"- {{duration: {row.audio.duration_s}, offset: 0, wav: {row.id}.wav}}\n" for row, _ in clips
        )
        files[f"{directory}/txt/{name}.yaml"] = "".join(spans)
        files |= {
            f"{directory}/txt/{name}.{lang}": format_tsv(*([row.get_text(lang)] for row, _ in clips))
            for lang in ("de", "en")
        }
    data_overrides = [
        f"corpus={write_files(tmp_path, files) / 'de-en'}",
        "source=de",
        "target=en",
        "all.plain=de",
    ]
    training_overrides = [
        *SIZE_OVERRIDES,
        "prepare.filters=none",
        "prepare.vocabulary_size=120",
        "direct.epochs=2",
        "recogniser.epochs=14",
    ]
    run_recipe("must_c", tmp_path, *data_overrides, *training_overrides)
    systems = "direct hierarchical"
    assert_models_learned(tmp_path, f"recogniser restorer translator {systems}", f"cascade {systems}")


def test_covost2_recipe_trains_all_its_systems(tmp_path):
    clips = load_all_clips()
    translations = (
        (f"{row.id}.wav", row.get_text("en"), split.replace("valid", "dev")) for split, row, _ in clips
    )
    files = {f"clips/{row.id}.wav": samples for _, row, samples in clips}
    files["covost_v2.de_en.tsv"] = format_tsv(("path", "translation", "split"), *translations)
    transcripts = ((row.speaker, f"{row.id}.wav", row.transcript) for _, row, _ in clips)
    files["validated.tsv"] = format_tsv(("client_id", "path", "sentence"), *transcripts)
    corpus = f"corpus={write_files(tmp_path / 'de', files)}"
    epoch_overrides = [
        "direct.epochs=3",
        "multi-decoder.epochs=3",
        "train.warm_up=0.1",
        "recogniser.epochs=16",
    ]
    run_recipe("covost2", tmp_path, corpus, *SIZE_OVERRIDES, *epoch_overrides, "prepare.filters=none")
    systems = "direct multi-decoder"
    assert_models_learned(tmp_path, f"recogniser translator {systems}", f"cascade {systems}")


def test_own_data_recipe_fine_tunes_with_lora(tmp_path):
    """With LoRA, Whisper learns a new target language, and transformers can load the result."""
    counts = {"train": 63, "valid": 9, "test": 9}
    clips = [
        (split, row, samples)
        for split, row, samples in load_all_clips()
        if int(row.id[len(split) :]) < counts[split]
    ]
    rows = ((f"{row.id}.wav", row.transcript, row.get_text("fr"), split) for split, row, _ in clips)
    files = {f"{row.id}.wav": samples for _, row, samples in clips}
    write_files(
        tmp_path, files | {"calls.tsv": format_tsv(("audio", "transcript", "translation", "split"), *rows)}
    )
    overrides = [
        f"corpus={tmp_path / 'calls.tsv'}",
        "source=de",
        "target=fr",
        "model=tiny",
        "mt=google-t5/t5-small",
    ]
    training_overrides = {
        "epochs": 3,
        "batch_seconds": 6,
        "batch_tokens": 30,
        "speeds": 1,
        "learning_rate": 0.002,
    }
    overrides += [
        "hold_out=",
        "prepare.filters=none",
        *(f"all.{key}={value}" for key, value in training_overrides.items()),
    ]
    run_recipe("own_data", tmp_path / "exp", *overrides, "all.average=1")
    assert_models_learned(tmp_path / "exp", "direct translator", "cascade direct")
    (row, samples), model_directory = load_clips()[0], tmp_path / "exp/direct"
    assert generate_french_with_transformers(model_directory, samples) == row.get_text("fr")
    assert has_pretrained_embeddings(model_directory)


@pytest.mark.parametrize(
    ("override", "expected_message"),
    [
        ("train.epoch=1", "did you mean 'epochs'"),
        ("all.widht=8", "did you mean 'width'"),
        ("trian.epochs=1", "did you mean 'train'"),
        ("speech=1", "as in speech.KEY=VALUE"),
        ("direct.dropout=2", "--dropout cannot be 2"),
        ("direct.epochs=many", "invalid int value: 'many'"),
    ],
)
def test_invalid_override_stops_the_recipe_before_any_stage(override, expected_message, tmp_path):
    result = call_st("run", EGS_DIRECTORY / "tiny/recipe.yaml", override, "--output", tmp_path)
    assert (result.returncode, expected_message in result.stderr, list(tmp_path.iterdir())) == (1, True, [])
