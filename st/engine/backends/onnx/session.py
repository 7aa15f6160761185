"""Runs a model's int8 export in ONNX Runtime. `st.engine.loading.conversion` explains its stages."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
import onnxruntime

from st.engine.backends.onnx.weight_mapping import MappedMatrices

MODEL_FILE = "model.onnx"
PROBE_FILE = "product.onnx"  # one int8 matmul, for `_has_saturating_matmul`; absent if none can saturate
MODULES_FILE = "parts.json"  # the `ModulePlan` of each child module of the `Transformer`
TABLES_FILE = "tables.npz"

# All stages share these graph inputs.
FLOAT_INPUTS = ("a", "b", "c")
INTEGER_INPUT = "integers"
STAGE_INPUT = "stage"  # the index of the stage to run
# The first stages are the matmuls of attention. `StagedSession` has a method for each.
ATTENTION_STAGE, LOGITS_STAGE, CONTEXT_STAGE = range(3)

_MIN_SPLIT_ROWS = 4  # for each thread; fewer are limited by reading the weights
_PROVIDERS = ["CPUExecutionProvider"]
# ONNX Runtime requires every input, including those that the selected stage does not read.
_DUMMY_INPUTS = dict.fromkeys(FLOAT_INPUTS, np.zeros(1, np.float32)) | {INTEGER_INPUT: np.zeros(1, np.int64)}


class ModulePlan(TypedDict):
    """How to run one exported module, whose stages are consecutive."""

    first: int  # the index of its first stage
    inputs: list[str]  # the graph input for each tensor argument
    attention: list[tuple[str, int]]  # the `Attention` method and the layer to call before each later stage


class StagedSession:
    """An inference session on the export in `directory`.

    With `splits_rows`, a pass that runs alone gives half of each stage's rows to a second thread. An intra-op
    thread would do the same, but would also slow down two concurrent passes on two cores by a quarter.
    """

    def __init__(self, directory: Path, intra_op_threads: int, splits_rows: bool) -> None:
        self._second_thread = ThreadPoolExecutor(1, "st-rows") if splits_rows else None
        self._running_passes: list[None] = []  # an entry for each, as `append` and `pop` are atomic
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = intra_op_threads
        options.enable_mem_pattern = False  # the shapes differ in every call
        # A short spin lets idle intra-op threads release their cores to the scheduler's workers.
        options.add_session_config_entry("session.intra_op.spin_duration_us", "25")
        options.log_severity_level = 3
        # Unsigned weights are exact on every CPU, but slower.
        if (directory / PROBE_FILE).exists() and _has_saturating_matmul(directory):
            options.add_session_config_entry("session.x64quantprecision", "1")
        self._matrices = MappedMatrices(directory)
        with self._matrices.supply_to(options):
            self._session = onnxruntime.InferenceSession(directory / MODEL_FILE, options, _PROVIDERS)
        self._plans: dict[str, ModulePlan] = json.loads((directory / MODULES_FILE).read_bytes())
        self._output_names = [output.name for output in self._session.get_outputs()]

    def run_module(self, name: str, *arguments: Any) -> np.ndarray:
        """Call the `Transformer`'s child module `name`. Any `Attention` is the last of `arguments`."""
        plan = self._plans[name]
        stage, run_stage = plan["first"], self._run_split_stage if name == "encoder" else self._run_stage
        self._running_passes.append(None)
        try:
            x, projections = run_stage(stage, dict(zip(plan["inputs"], arguments, strict=False)))
            for method, layer in plan["attention"]:
                stage += 1
                context = getattr(arguments[-1], method)(layer, projections)
                x, projections = run_stage(stage, {"a": x, "b": context})
        finally:
            self._running_passes.pop()
        return x

    def attend_dense(
        self, query: np.ndarray, keys: np.ndarray, values: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return `weights @ values` and `weights`, which are `softmax(query @ keys.mT)`."""
        return self._run_stage(ATTENTION_STAGE, {"a": query, "b": keys, "c": values})

    def compute_logits(self, query: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """Return `query @ keys.mT`."""
        return self._run_stage(LOGITS_STAGE, {"a": query, "b": keys})[0]

    def attend_logits(self, logits: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return `weights @ values` and `weights`, which are `softmax(logits)`."""
        return self._run_stage(CONTEXT_STAGE, {"a": logits, "b": values})

    def _run_split_stage(self, stage: int, inputs: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Run a position-wise stage, on two threads if that is allowed. The result is the same either way."""
        half = len(inputs["a"]) // 2
        if not self._second_thread or len(self._running_passes) > 1 or half < _MIN_SPLIT_ROWS:
            return self._run_stage(stage, inputs)
        future = self._second_thread.submit(
            self._run_stage, stage, {name: x[half:] for name, x in inputs.items()}
        )
        first, second = (
            self._run_stage(stage, {name: x[:half] for name, x in inputs.items()}),
            future.result(),
        )
        # The second output of a module's last stage is a scalar placeholder.
        return np.concatenate([first[0], second[0]]), np.vstack([first[1], second[1]])

    def _run_stage(self, stage: int, inputs: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        feed = {**_DUMMY_INPUTS, **inputs, STAGE_INPUT: np.array(stage)}
        return self._session.run(self._output_names, feed)


def _has_saturating_matmul(directory: Path) -> bool:
    """Return whether an int8 matmul of the largest values overflows on this CPU.

    x86 CPUs without VNNI add pairs of 8-bit products in 16 bits.
    """
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    probe = onnxruntime.InferenceSession(directory / PROBE_FILE, options, _PROVIDERS)
    (sums,) = probe.run(None, {"a": np.full((8, 64), 255, np.uint8), "b": np.full((64, 64), 127, np.int8)})
    return bool((sums != 64 * 255 * 127).any())
