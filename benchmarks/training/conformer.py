"""Compares a Conformer recognizer's training step with ESPnet's, on the same batches."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from statistics import median

import torch

from benchmarks.machine import CORE_COUNT
from benchmarks.markdown import print_header, print_row
from benchmarks.peers.environment import describe_pinned_versions
from benchmarks.peers.library import PeerLibrary
from benchmarks.timing import time_calls
from benchmarks.training.corpus import prepare_temporary_corpus
from st.engine.hardware import has_fast_bf16
from st.training.config import TrainingConfig
from st.training.data.dataset import TrainingDataset
from st.training.data.sampling import sample_batches
from st.training.distributed import init_distributed
from st.training.modules.losses import LossAccumulator
from st.training.modules.trainable_model import TrainableModel
from st.training.trainer import Trainer

SIZES = {
    "Small": {"width": 144, "hidden_size": 384, "encoder_layers": 6, "decoder_layers": 2, "kernel": 15},
    "MuST-C's": {"width": 256, "hidden_size": 2048, "encoder_layers": 12, "decoder_layers": 6, "kernel": 31},
}
STEP_COUNTS, ROUND_COUNT = {"Small": 12, "MuST-C's": 2}, 3


def time_st_step(config: TrainingConfig, step_count: int, batches_path: Path) -> tuple[float, float]:
    """Return the median seconds of a training step, and the trainable parameters in millions.

    The `step_count` batches are also saved to `batches_path` for the peer.
    """
    dataset = TrainingDataset(config.data, config)
    model = TrainableModel(config, dataset, config.output)
    collator = model.create_collator(dataset)
    batches = [collator.collate_batch(indices) for indices in sample_batches(dataset, config, 1)[:step_count]]
    torch.save([(*batch.source, *batch.targets["asr"].tokens) for batch in batches], batches_path)
    with init_distributed(config) as context:
        trainer = Trainer(config, model, dataset, dataset, context, config.output)

        def run_steps(_: object) -> None:
            for index, batch in enumerate(batches):
                trainer.train_step([(batch, [index])], 0.05, LossAccumulator())

        times_s = time_calls(run_steps, [None] * ROUND_COUNT, None).times_s
    parameter_count = sum(p.numel() for p in model.loss_module.parameters() if p.requires_grad)
    return median(times_s) / step_count, parameter_count / 1e6


def run_benchmark(options: Namespace) -> None:
    print("Batches of 60 s, seen once first; medians of 3 rounds. ESPnet's trainer has no bf16 on a CPU.\n")
    print_header(
        "Size",
        "Precision",
        "Parameters: theirs, ours",
        describe_pinned_versions("espnet"),
        "st, AdamW",
        "st, Muon",
    )
    with prepare_temporary_corpus(options.mboshi) as data_directory:
        common_options = {
            "task": ("asr",),
            "speeds": (1.0,),
            "keep_silence": True,
            "letter_ctc": 0,
            "device": "cpu",
        }
        batches_path = data_directory / "batches.pt"
        for name, size in SIZES.items():
            config = TrainingConfig(
                data=(data_directory / "train.jsonl",),
                output=data_directory / "model",
                **common_options,
                **size,
            )
            arguments = {
                "batches_path": str(batches_path),
                "threads": CORE_COUNT,
                "vocabulary_size": 1002,
                **size,
            }
            for precision in ("fp32", "bf16") if has_fast_bf16("cpu") else ("fp32",):
                st_results = [
                    time_st_step(
                        replace(config, precision=precision, optimizer=optimizer),
                        STEP_COUNTS[name],
                        batches_path,
                    )
                    for optimizer in ("adamw", "muon")
                ]
                peer = PeerLibrary("espnet", arguments | {"precision": precision}, None)
                peer_result = peer.time_setting({}, [None] * ROUND_COUNT)
                peer_s = median(peer_result.times_s) / STEP_COUNTS[name]
                step_cells = (f"{step_s:.3f} s ({peer_s / step_s:.2f}x)" for step_s, _ in st_results)
                print_row(
                    name,
                    precision,
                    f"{peer_result.outputs[0]:.1f} M, {st_results[0][1]:.1f} M",
                    f"{peer_s:.3f} s",
                    *step_cells,
                )
