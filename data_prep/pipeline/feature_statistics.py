"""Computes the mean and variance of each mel bin over the training rows."""

import json
import logging
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from data_prep.utils.output_directory import OutputDirectory
from data_prep.utils.paths import ST_VERSION
from data_prep.utils.task_runner import TaskRunner
from st.audio.features import LOG_MEL_KIND, MEL_BINS
from st.manifest import Features, read_manifest
from st.utils.hashing import hash_file
from st.utils.output_files import write_output
from st.utils.stage_cache import compute_key

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _FeatureStatistics:
    """The content of feature_statistics.json, which is also its stage record."""

    kind: str
    frames: int
    mean: list[float]
    variance: list[float]


def save_feature_statistics(
    training_manifests: Sequence[Path], output: OutputDirectory, runner: TaskRunner
) -> None:
    """Write feature_statistics.json, unless `training_manifests` have no log-mel features."""
    cache = output.get_stage_cache(_FeatureStatistics)
    key = compute_key(["feature statistics", ST_VERSION, list(map(hash_file, training_manifests))])
    output.claim_cache_entry(key)
    if not (statistics := cache.get(key)):
        if not (statistics := _compute_statistics(training_manifests, runner)):
            log.warning("No training row has audio, so there are no feature statistics.")
            return
        cache.put(key, statistics)
    write_output(output.claim_file("feature_statistics.json"), json.dumps(asdict(statistics)) + "\n")


def _compute_statistics(manifests: Sequence[Path], runner: TaskRunner) -> _FeatureStatistics | None:
    """Return the statistics of the log-mel features in `manifests`, or None if they have none."""
    # The inner dict is an ordered set: each clip counts once, and the sums are reproducible.
    features_by_shard: dict[str, dict[Features, None]] = defaultdict(dict)
    for row in (row for manifest in manifests for row in read_manifest(manifest)):
        if row.features and row.features.kind == LOG_MEL_KIND:
            features_by_shard[row.features.path][row.features] = None
    if not features_by_shard:
        return None
    task_arguments = [(shard_features,) for shard_features in features_by_shard.values()]
    shard_moments = runner.run_tasks("Summing features", _sum_moments, task_arguments)
    frame_counts, sums, square_sums = np.sum(shard_moments, axis=0)
    mean = sums / frame_counts
    variance = (square_sums / frame_counts - mean**2).clip(min=0)
    return _FeatureStatistics(LOG_MEL_KIND, int(frame_counts[0]), mean.tolist(), variance.tolist())


def _sum_moments(shard_features: Collection[Features]) -> np.ndarray:
    """Return the frame count, sum and sum of squares of `shard_features`, with shape [3, MEL_BINS]."""
    moments = np.zeros((3, MEL_BINS))
    for features in shard_features:
        frames = features.load().astype(np.float64)
        moments[0] += len(frames)
        moments[1] += frames.sum(0)
        moments[2] += np.einsum("fb,fb->b", frames, frames)
    return moments
