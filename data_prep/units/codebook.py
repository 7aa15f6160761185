"""The k-means centroids of an encoder's frames. A frame's unit is the index of the nearest centroid."""

import json
import warnings
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from pydantic import BaseModel
from scipy.cluster.vq import kmeans2, vq

from st.errors import DataError, Setting
from st.manifest import MAX_UNITS, Units
from st.utils.output_files import write_output

CODEBOOK_FILE = "codebook.safetensors"

_CENTROIDS_KEY, _PROVENANCE_KEY = "centres", "origin"  # in that file
_KMEANS_ITERATIONS = 25


class _Provenance(BaseModel, extra="allow"):
    """The provenance fields that are needed to encode new speech."""

    encoder: str
    revision: str
    layer: int


@dataclass(frozen=True)
class Codebook:
    centroids: np.ndarray  # [units, d_model]
    provenance: dict[str, Any]  # the "encoder", its "revision" and "layer", and all other inputs of k-means

    @classmethod
    def fit_kmeans(cls, frames: np.ndarray, size: int, seed: int, provenance: dict[str, Any]) -> Codebook:
        """Cluster `frames`, [count, d_model], into `size` units. Raises `DataError` if there are too few."""
        if len(frames) < size:
            raise DataError(
                t"The speech has only {len(frames)} frames: give more, or a lower {Setting('size')}."
            )
        with warnings.catch_warnings(action="ignore"):  # an empty cluster is only an unused unit
            return cls(kmeans2(frames, size, _KMEANS_ITERATIONS, minit="points", seed=seed)[0], provenance)

    @classmethod
    def read(cls, path: Path) -> Codebook:
        """Read the codebook file `path`, or the one in that directory. Raises `DataError` if invalid."""
        path = path / CODEBOOK_FILE if path.is_dir() else path
        with suppress(OSError, LookupError, TypeError, ValueError, safetensors.SafetensorError):
            with safetensors.safe_open(path, "numpy") as file:
                if file.metadata()["version"] != "1":
                    raise DataError(f"{path} was written by a later release of st: upgrade.")
                centroids = file.get_tensor(_CENTROIDS_KEY)
                provenance = _Provenance.model_validate_json(file.metadata()[_PROVENANCE_KEY])
            has_valid_shape = centroids.ndim == 2 and centroids.size and len(centroids) <= MAX_UNITS
            if has_valid_shape and centroids.dtype.kind == "f" and np.isfinite(centroids).all():
                return cls(centroids, provenance.model_dump())
        raise DataError(f"{path} is no codebook: give the directory that `st units` made.")

    def save(self, directory: Path) -> None:
        metadata = {"version": "1", _PROVENANCE_KEY: json.dumps(self.provenance)}
        write_output(
            directory / CODEBOOK_FILE, safetensors.numpy.save({_CENTROIDS_KEY: self.centroids}, metadata)
        )

    @cached_property
    def name(self) -> str:
        """A hash of the centroids, by which manifests and models identify this codebook."""
        return sha256(self.centroids.tobytes()).hexdigest()[:12]

    def quantize_frames(self, frames: np.ndarray) -> Units:
        """Return the unit of each of `frames`, [count, d_model]."""
        if frames.shape[1] != self.centroids.shape[1]:
            raise DataError(f"This {CODEBOOK_FILE} does not fit its encoder: make it again with `st units`.")
        return Units(self.name, len(self.centroids), tuple(vq(frames, self.centroids)[0].tolist()))
