"""The compute time model, and the model revision that a run's provenance records."""

import numpy as np
import pytest

from st.evaluation.runners.compute_time import ComputeTimeModel, Workload
from st.models.checkpoint import Checkpoint


def test_duration_of_a_batched_update_is_predicted_from_its_workload():
    samples = np.random.default_rng(0).integers(1, 99, (9, 2))
    timed = [
        Workload({"rows": rows, "steps": steps}, measured_s=0.01 + rows / 1000 + steps / 50)
        for rows, steps in samples
    ]
    batched = Workload({"rows": 200, "steps": 5}, blocked_s=1)
    assert ComputeTimeModel(timed).estimate_duration_s(batched) == pytest.approx(1.31)


def test_revision_of_a_local_model_depends_on_its_weights(tmp_path):
    def get_revision(weights):
        (directory := tmp_path / weights / "snapshots/best").mkdir(parents=True)
        (directory / "model.safetensors").write_text(weights)
        return Checkpoint("best", directory).revision

    assert get_revision("old") != get_revision("new")
