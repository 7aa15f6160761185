"""Estimates how long a live update would take if its stream had the machine to itself.

Most updates run in batches, where they cannot be timed individually. Some run alone and are timed. A linear
model, fitted to those by non-negative least squares, predicts the others' times from their model requests.
"""

import time
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.optimize import nnls

from st.engine.requests import BlockingCall, Job, ModelRequest


@dataclass
class Workload:
    """The work that one update requested."""

    counts: Counter[Hashable] = field(default_factory=Counter)  # calls and rows, by model and request type
    blocked_s: float = 0.0  # spent in blocking calls, such as those to a remote translator
    measured_s: float | None = None  # excluding `blocked_s`; None if the update ran in a batch

    def record_requests[T](self, job: Job[T]) -> Job[T]:
        """Run `job` unchanged, adding its requests and those of its child jobs to this workload."""
        response: Any = None
        while True:
            try:
                request = job.send(response)
            except StopIteration as stop:
                return stop.value
            if isinstance(request, BlockingCall):
                start_s = time.perf_counter()
                response = yield request
                self.blocked_s += time.perf_counter() - start_s
            elif isinstance(request, ModelRequest):
                kind = request.runner, type(request)
                self.counts.update({(*kind, "calls"): 1, (*kind, "rows"): request.row_count})
                response = yield request
            else:
                response = yield [self.record_requests(child) for child in request]


class ComputeTimeModel:
    """A linear model of an update's duration, fitted to those of `workloads` that were timed."""

    def __init__(self, workloads: Sequence[Workload]) -> None:
        timed = [workload for workload in workloads if workload.measured_s is not None]
        self._feature_keys = list({key for workload in timed for key in workload.counts})
        self._coefficients = np.zeros(1 + len(self._feature_keys))
        if timed:
            features = [self._get_features(workload) for workload in timed]
            self._coefficients, _ = nnls(features, [workload.measured_s for workload in timed])

    def estimate_duration_s(self, workload: Workload) -> float:
        """Return the measured or else the predicted time of `workload`, plus its blocked time."""
        compute_s = workload.measured_s
        if compute_s is None:
            compute_s = float(self._coefficients @ self._get_features(workload))
        return compute_s + workload.blocked_s

    def _get_features(self, workload: Workload) -> list[int]:
        """Return the counts of `workload`, after a 1 for the intercept."""
        return [1, *(workload.counts[key] for key in self._feature_keys)]
