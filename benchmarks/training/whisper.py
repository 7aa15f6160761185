"""Fine-tunes Whisper tiny on the same clips with `st train` and with transformers' trainer."""

import json
import random
import subprocess
from argparse import Namespace
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.machine import CORE_COUNT, get_script_path
from benchmarks.markdown import print_header, print_row
from benchmarks.peers.environment import describe_pinned_versions
from benchmarks.peers.library import PeerLibrary, format_setting
from benchmarks.training.corpus import prepare_temporary_corpus
from st.manifest import read_manifest, write_manifest
from st.text.normalization import strip_case_and_punctuation
from st.training.config import TrainingConfig
from st.training.data.dataset import TrainingDataset
from st.training.data.sampling import sample_batches

SEEDS = (1, 2, 3)  # with so few batches, their order affects the loss
PEER_SETTINGS = [
    {"bf16": True, "fused": True},
    {"bf16": True, "fused": False},
    {"bf16": False, "fused": True},
]
CLIP_COUNT, HELD_OUT_COUNT, LEARNING_RATE, BATCH_S = 240, 48, 1e-4, 28
NO_AUGMENTATION = "--speeds=1 --keep-silence --gain=0 --frequency-masks=0 --time-masks=0 --label-smoothing=0"


def fine_tune_with_st(data_directory: Path, seed: int) -> dict[str, Any]:
    """Run `st train` into the subdirectory `seed` of `data_directory`, and return its training.json."""
    output_directory = data_directory / str(seed)
    command = [
        get_script_path("st"),
        "train",
        data_directory / "train_subset.jsonl",
        f"--valid={data_directory / 'valid_subset.jsonl'}",
        f"--output={output_directory}",
        "--device=cpu",
        "--start-from=tiny",
        f"--seed={seed}",
        "--plain=fr",
        "--epochs=1",
        f"--learning-rate={LEARNING_RATE}",
        f"--batch-seconds={BATCH_S}",
        *NO_AUGMENTATION.split(),
    ]
    subprocess.run(command, check=True, capture_output=True)
    return json.loads((output_directory / "training.json").read_bytes())


def run_benchmark(options: Namespace) -> None:
    with prepare_temporary_corpus(options.mboshi) as data_directory:
        rows = random.Random(0).sample(
            list(read_manifest(data_directory / "train.jsonl")), CLIP_COUNT + HELD_OUT_COUNT
        )
        write_manifest(data_directory / "train_subset.jsonl", rows[:CLIP_COUNT])
        write_manifest(data_directory / "valid_subset.jsonl", rows[-1:])
        overrides = {"speeds": (1.0,), "keep_silence": True, "batch_seconds": BATCH_S}
        config = TrainingConfig(
            data=(data_directory / "train_subset.jsonl",), output=data_directory, **overrides
        )
        update_count = len(sample_batches(TrainingDataset(config.data, config), config, 1))
        clips = [
            (row.audio.path, strip_case_and_punctuation(row.get_text("fr"))) for row in rows if row.audio
        ]
        arguments = {
            "clips": clips[:CLIP_COUNT],
            "held_out": clips[CLIP_COUNT:],
            "batch_size": round(CLIP_COUNT / update_count),
        }
        peer = PeerLibrary(
            "transformers_trainer", arguments | {"learning_rate": LEARNING_RATE, "threads": CORE_COUNT}, 1
        )
        setting = peer.find_fastest_setting(PEER_SETTINGS, [1])
        st_s = median(fine_tune_with_st(data_directory, seed)["history"][0]["seconds"] for seed in SEEDS)
        peer_result, *st_results = peer.time_setting(
            setting, [0, *(str(data_directory / str(seed)) for seed in SEEDS)]
        ).outputs

    print(f"One epoch of {CLIP_COUNT} clips in about {update_count} updates. Features are made first.")
    print(f"transformers computes every loss, on {HELD_OUT_COUNT} other clips, padded to 30 s.\n")
    print_header("Trainer", "Clips a second", "Loss")
    name = f"{describe_pinned_versions('transformers')} ({format_setting(setting)})"
    peer_s = peer_result["seconds"]
    print_row(name, f"{CLIP_COUNT / peer_s:.1f}", f"{peer_result['loss']:.2f}")
    losses = ", ".join(f"{result['loss']:.2f}" for result in st_results)
    print_row(f"st, {len(SEEDS)} seeds", f"{CLIP_COUNT / st_s:.1f} ({peer_s / st_s:.1f}x)", losses)
