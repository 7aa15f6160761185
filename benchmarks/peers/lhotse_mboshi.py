"""Mboshi in Lhotse: cuts for each split, Whisper's log-mel features, and their training statistics.

python -m benchmarks.peers.lhotse_mboshi CORPUS OUTPUT MODE STORAGE JOBS
"""

import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch
from lhotse import CutSet, MonoCut, Recording, SupervisionSegment, WhisperFbank
from lhotse.features.io import get_writer


def create_cut(audio_path: Path) -> MonoCut:
    """Return a cut of the whole recording `audio_path`, with its transcript and French translation."""
    cut = Recording.from_file(audio_path).to_cut()
    supervision = SupervisionSegment(
        cut.id,
        cut.recording_id,
        0,
        cut.duration,
        text=audio_path.with_suffix(".mb").read_text().strip(),
        language="mdw",
        speaker=audio_path.name.partition("_")[0],
        custom={"translated_text": {"fr": audio_path.with_suffix(".fr").read_text().strip()}},
    )
    cut.supervisions = [supervision]
    return cut


def prepare_corpus(corpus: Path, output: Path, mode: str, storage: str, jobs: int) -> None:
    """Write the cuts, features and statistics of `corpus` to `output`.

    `mode` is "batch", or the workers' start method. Lhotse's is "spawn", but "fork" avoids importing it
    again.
    """
    torch.set_num_threads(1)
    context = multiprocessing.get_context("spawn" if mode == "spawn" else "fork")
    with ProcessPoolExecutor(jobs, context) as pool:
        for split in ("train", "dev"):
            files = sorted(file for file in (corpus / split).iterdir() if file.suffix in (".wav", ".opus"))
            cuts = CutSet.from_cuts(pool.map(create_cut, files, chunksize=100))
            storage_options = {"storage_path": output / split, "storage_type": get_writer(storage)}
            if mode == "batch":
                cuts = cuts.compute_and_store_features_batch(
                    WhisperFbank(), num_workers=jobs, **storage_options
                )
            else:
                cuts = cuts.compute_and_store_features(
                    WhisperFbank(), num_jobs=jobs, executor=pool, progress_bar=False, **storage_options
                )
            cuts.to_file(output / f"cuts_{split}.jsonl")
            if split == "train":
                cuts.compute_global_feature_stats(output / "statistics.pkl")


if __name__ == "__main__":
    corpus, output, mode, storage, jobs = sys.argv[1:]
    prepare_corpus(Path(corpus), Path(output), mode, storage, int(jobs))
