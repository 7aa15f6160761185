"""Converts a `Transformer` to an int8 ONNX model.

Each child module is traced, and split into stages at every call to its `Attention`. A stage is
position-wise, so it runs once for a whole packed batch, and the backend computes attention between stages.
All stages are branches of one graph, selected by an input, so that they share one thread pool.
`torch.onnx.export` can produce neither these splits nor the per-row quantization.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper
from torch import fx, nn

from st.engine.backends.onnx.session import (
    FLOAT_INPUTS,
    INTEGER_INPUT,
    MODEL_FILE,
    MODULES_FILE,
    PROBE_FILE,
    STAGE_INPUT,
    TABLES_FILE,
    ModulePlan,
)
from st.engine.backends.onnx.weight_mapping import MATRICES_FILE, WEIGHTS_FILE
from st.engine.loading.onnx_graph import GraphBuilder
from st.engine.loading.smoothing import smooth_activations
from st.engine.loading.torch_backend import build_tables
from st.models.family import Model
from st.models.weights import load_transformer

# These modules run for every token, so their stages get one whole half of the dispatch tree.
_DECODER_MODULES = ("target", "decoder", "head", "predictor", "joint")
_ATTENTION_METHODS = ("self_attention", "cross_attention", "depthwise_conv")


def export_model(model: Model, directory: Path) -> None:
    """Write the files that `StagedSession` and `OnnxBackend` load for `model` into `directory`."""
    transformer = load_transformer(model)
    smooth_activations(model, transformer)
    fits_ranges = model.architecture.conv_subsampling is not None  # its accuracy is measured only for these
    with (directory / WEIGHTS_FILE).open("wb") as weights_file:
        root = GraphBuilder(weights_file, fits_ranges)
        stages, plans, first_decoder_stage = _build_attention_stages(root), {}, 0
        for name, module in transformer.named_children():  # the decoder's modules come last
            plans[name] = _trace_module(module, root, stages)
            if name not in _DECODER_MODULES:
                first_decoder_stage = len(stages)
        outputs = _add_dispatch_tree(root, stages, first_index=0, split=first_decoder_stage)
    input_types = dict.fromkeys(FLOAT_INPUTS, TensorProto.FLOAT)
    input_types |= dict.fromkeys((INTEGER_INPUT, STAGE_INPUT), TensorProto.INT64)
    _save_graph(root.build_graph(outputs, input_types), directory / MODEL_FILE)
    if not fits_ranges:
        _save_graph(_build_saturation_probe(root.create_subgraph()), directory / PROBE_FILE)
    (directory / MODULES_FILE).write_text(json.dumps(plans))
    (directory / MATRICES_FILE).write_text(json.dumps(root.matrices))
    np.savez(directory / TABLES_FILE, allow_pickle=False, **build_tables(model, transformer))


def _save_graph(graph: onnx.GraphProto, path: Path) -> None:
    opsets = [helper.make_opsetid("", 23), helper.make_opsetid("com.microsoft", 1)]
    path.write_bytes(helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString())


def _trace_module(module: nn.Module, root: GraphBuilder, stages: list[onnx.GraphProto]) -> ModulePlan:
    """Append the stages of `module` to `stages`, and return the plan for running them.

    Two values cross each stage boundary: the residual stream, and the attention's input or output.
    """
    builder = root.create_subgraph()
    value_names: dict[fx.Node, str] = {}
    float_inputs = iter(FLOAT_INPUTS)
    plan = ModulePlan(first=len(stages), inputs=[], attention=[])
    for node in list(fx.symbolic_trace(module).graph.nodes):
        if node.op == "placeholder":
            if node.target != "attention":
                is_integer = node.target in ("tokens", "positions")
                value_names[node] = INTEGER_INPUT if is_integer else next(float_inputs)
                plan["inputs"].append(value_names[node])
            continue
        arguments: list[Any] = list(fx.node.map_arg(node.args, value_names.get))
        if node.op == "output":
            stages.append(_build_stage(builder, arguments[0]))
        elif node.target in _ATTENTION_METHODS:
            _, layer, projections = arguments
            (residual,) = (value for value in value_names if any(user > node for user in value.users))
            stages.append(_build_stage(builder, value_names[residual], projections))
            plan["attention"].append((str(node.target), layer))
            builder, value_names = root.create_subgraph(), {residual: FLOAT_INPUTS[0], node: FLOAT_INPUTS[1]}
        elif node.op == "get_attr":
            value_names[node] = builder.add_constant(module.get_buffer(str(node.target)))
        elif node.op == "call_module":
            value_names[node] = builder.add_module(module.get_submodule(str(node.target)), *arguments)
        else:
            value_names[node] = builder.add_function(node, arguments)
    return plan


def _build_attention_stages(root: GraphBuilder) -> list[onnx.GraphProto]:
    """Build the stages of `StagedSession.attend_dense`, `compute_logits` and `attend_logits`."""

    def add_logits(builder: GraphBuilder) -> str:
        return builder.add_node("FusedMatMul", "a", "b", domain="com.microsoft", transB=1)

    def build_context_stage(builder: GraphBuilder, logits: str, values: str) -> onnx.GraphProto:
        weights = builder.add_node("Softmax", logits)
        return _build_stage(builder, builder.add_node("MatMul", weights, values), weights)

    whole, first_half, second_half = (root.create_subgraph() for _ in range(3))
    return [
        build_context_stage(whole, add_logits(whole), "c"),
        _build_stage(first_half, add_logits(first_half)),
        build_context_stage(second_half, "a", "b"),
    ]


def _build_saturation_probe(builder: GraphBuilder) -> onnx.GraphProto:
    """Build a graph of one int8 matmul, with which the session tests the CPU's arithmetic."""
    sums = builder.add_node("Cast", builder.add_node("MatMulInteger", "a", "b"), to=TensorProto.FLOAT)
    return builder.build_graph([sums], {"a": TensorProto.UINT8, "b": TensorProto.INT8})


def _build_stage(
    builder: GraphBuilder, first_output: str, second_output: str | None = None
) -> onnx.GraphProto:
    """Finish a stage. ONNX requires all branches to have the same output count, and to compute each one."""
    if first_output in FLOAT_INPUTS:
        first_output = builder.add_node("Identity", first_output)
    second_output = second_output or builder.add_node("Identity", builder.add_constant(np.float32(0)))
    return builder.build_graph([first_output, second_output])


def _add_dispatch_tree(
    builder: GraphBuilder, stages: list[onnx.GraphProto], first_index: int, split: int
) -> list[str]:
    """Add a binary tree of If nodes that runs the stage in `STAGE_INPUT`, and return its output names.

    `first_index` is the index of `stages[0]`. The root separates `stages[:split]` from the rest.
    """

    def build_branch(branch_stages: list[onnx.GraphProto], index: int) -> onnx.GraphProto:
        if len(branch_stages) == 1:
            return branch_stages[0]
        subgraph = builder.create_subgraph()
        outputs = _add_dispatch_tree(subgraph, branch_stages, index, len(branch_stages) // 2)
        return subgraph.build_graph(outputs)

    is_lower = builder.add_node("Less", STAGE_INPUT, builder.add_constant(first_index + split))
    lower = build_branch(stages[:split], first_index)
    upper = build_branch(stages[split:], first_index + split)
    return builder.add_multi_output_node("If", 2, is_lower, then_branch=lower, else_branch=upper)
