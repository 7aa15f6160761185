"""Builds ONNX graphs from PyTorch modules, and quantizes their linear layers to int8."""

import operator
from collections.abc import Mapping
from copy import copy
from itertools import count
from typing import Any, BinaryIO

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, fx, nn

from st.engine.backends.onnx.weight_mapping import WEIGHTS_FILE

_PAGE_BYTES = 65_536  # ONNX Runtime memory-maps page-aligned weights, and copies any others
_SILU_MIN, _SILU_ZERO_LEVEL = -0.2785, 32  # its lowest value, and the 8-bit level that represents 0 after it
_MAX_INLINE_BYTES = 1024  # larger constants go to the weights file


class GraphBuilder:
    """Builds one ONNX graph. The `add_*` methods take and return values by their ONNX names."""

    def __init__(self, weights_file: BinaryIO, fits_ranges: bool) -> None:
        """With `fits_ranges`, no int8 product can saturate, and SiLU's output has an asymmetric range."""
        self._fits_ranges = fits_ranges
        self._weights_file, self._name_counter = weights_file, count()
        self.matrices: dict[str, tuple[int, tuple[int, ...]]] = {}  # the content of `MATRICES_FILE`
        self._silu_outputs: set[str] = set()
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []

    def create_subgraph(self) -> GraphBuilder:
        """Return an empty builder that shares this one's namespace, weights file and `matrices`."""
        builder = copy(self)
        builder._nodes, builder._constants = [], []
        return builder

    def add_node(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        return self.add_multi_output_node(op_type, 1, *inputs, **attributes)[0]

    def add_multi_output_node(
        self, op_type: str, output_count: int, *inputs: str, **attributes: Any
    ) -> list[str]:
        outputs = [f"v{next(self._name_counter)}" for _ in range(output_count)]
        self._nodes.append(helper.make_node(op_type, inputs, outputs, **attributes))
        return outputs

    def add_constant(self, value: Any) -> str:
        """Add `value`, a tensor or anything that NumPy accepts, as an initializer."""
        array = np.asarray(value.numpy() if isinstance(value, Tensor) else value)
        tensor = numpy_helper.from_array(array, f"c{next(self._name_counter)}")
        if array.nbytes > _MAX_INLINE_BYTES:
            offset = self._weights_file.seek(-(-self._weights_file.tell() // _PAGE_BYTES) * _PAGE_BYTES)
            self._weights_file.write(tensor.raw_data)
            onnx.external_data_helper.set_external_data(tensor, WEIGHTS_FILE, offset, array.nbytes)
            tensor.ClearField("raw_data")
            tensor = TensorProto.FromString(tensor.SerializeToString())  # only a new message frees the data
            if array.dtype == np.int8:
                self.matrices[tensor.name] = offset, array.shape
        self._constants.append(tensor)
        return tensor.name

    def build_graph(
        self, outputs: list[str], input_types: Mapping[str, int] | None = None
    ) -> onnx.GraphProto:
        """Return the graph with float `outputs`. `input_types` maps input names to `TensorProto` types."""
        return helper.make_graph(
            self._nodes,
            f"g{next(self._name_counter)}",
            [helper.make_tensor_value_info(name, dtype, None) for name, dtype in (input_types or {}).items()],
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
            self._constants,
        )

    def add_function(self, node: fx.Node, arguments: list[Any]) -> str:
        """Add the function or tensor method that `node` calls. Tensors in `arguments` are given by name."""
        add_node, add_constant = self.add_node, self.add_constant
        x, *rest = arguments
        if node.target is operator.add:
            return add_node("Add", x, *rest)
        if node.target is operator.mul:
            (factor,) = rest
            if factor == 1:
                return x
            return add_node("Mul", x, factor if isinstance(factor, str) else add_constant(np.float32(factor)))
        if node.target == "narrow":
            axis, start, length = rest
            return add_node("Slice", x, *(add_constant([value]) for value in (start, start + length, axis)))
        if node.target is operator.matmul:
            return add_node("MatMul", x, *rest)
        if node.target == "clamp_min":
            return add_node("Clip", x, add_constant(np.float32(rest[0])))
        if node.target in ("log", "sigmoid", "tanh"):
            return add_node(str(node.target).title(), x)
        if node.target == "permute":
            return add_node("Transpose", x, perm=rest)
        if node.target is torch.cat:
            return add_node("Concat", *x, axis=rest[0])
        raise NotImplementedError(f"The function {node.target} has no ONNX conversion.")

    def add_module(self, module: nn.Module, x: str) -> str:
        """Add the nodes that compute `module(x)`, for a leaf `module` of `torch.nn`."""
        add_node, add_constant = self.add_node, self.add_constant
        match module:
            case nn.Linear():
                return self._add_quantized_linear(module, x)
            case nn.LayerNorm(weight=weight, bias=bias, eps=eps):
                parameters = add_constant(weight), add_constant(bias)
                return add_node("LayerNormalization", x, *parameters, epsilon=eps)
            case nn.RMSNorm(weight=weight, eps=eps):
                return add_node("RMSNormalization", x, add_constant(weight), epsilon=eps)
            case nn.Embedding(weight=weight):
                embeddings = add_node("Gather", add_constant(weight.half()), x)
                return add_node("Cast", embeddings, to=TensorProto.FLOAT)
            case nn.Conv1d() | nn.Conv2d():
                parameters = add_constant(module.weight), add_constant(module.bias)
                return add_node(
                    "Conv",
                    x,
                    *parameters,
                    strides=module.stride,
                    pads=module.padding * 2,
                    group=module.groups,
                )
            case nn.ZeroPad2d(padding=(left, right, top, bottom)):
                return add_node("Pad", x, add_constant([0, 0, top, left, 0, 0, bottom, right]))
            case nn.Flatten(start_dim=start_dim):
                return add_node("Reshape", x, add_constant([0] * start_dim + [-1]))
            case nn.Identity():
                return x
            case nn.GELU(approximate=approximate):
                return add_node("Gelu", x, approximate=approximate)
            case nn.GLU():
                value, gate = self.add_multi_output_node("Split", 2, x, axis=-1, num_outputs=2)
                return add_node("Mul", value, add_node("Sigmoid", gate))
            case nn.ReLU():
                return add_node("Relu", x)
            case nn.SiLU():
                self._silu_outputs.add(y := add_node("Mul", x, add_node("Sigmoid", x)))
                return y
        raise NotImplementedError(f"The module {type(module).__name__} has no ONNX conversion.")

    def _add_quantized_linear(self, linear: nn.Linear, x: str) -> str:
        """Add `linear(x)` in int8, with a scale for each output channel and one for each row of `x`.

        A per-tensor activation scale is less accurate, and would make a row's result depend on its batch.
        """
        add_node, add_constant = self.add_node, self.add_constant
        weight, weight_scale = quantize_weight(linear.weight, bounds_pairs=self._fits_ranges)
        if self._fits_ranges and x in self._silu_outputs:  # nearly all of its range is positive
            zero_level = _SILU_ZERO_LEVEL
            min_peak = add_constant(np.float32(-_SILU_MIN * (255 - zero_level) / zero_level))
            row_max = add_node("Max", add_node("ReduceMax", x, add_constant([-1])), min_peak)
        else:
            zero_level = 128
            row_max = add_node("ReduceMax", add_node("Abs", x), add_constant([-1]))  # [rows, 1]
        one, zero_point, levels = (
            add_constant(np.float32(1)),
            add_constant(np.uint8(zero_level)),
            255 - zero_level,
        )
        # A row of zeros is quantized to arbitrary values, which its `row_max` of 0 then cancels.
        normalized = add_node("Div", x, row_max)
        quantized = add_node("QuantizeLinear", normalized, add_constant(np.float32(1 / levels)), zero_point)
        inputs = (quantized, add_constant(weight), one, add_constant(weight_scale / levels), zero_point)
        y = add_node("Mul", add_node("MatMulIntegerToFloat", *inputs, domain="com.microsoft"), row_max)
        return (
            y
            if linear.bias is None or not linear.bias.any()
            else add_node("Add", y, add_constant(linear.bias))
        )


def quantize_weight(weight: Tensor, bounds_pairs: bool) -> tuple[Tensor, Tensor]:
    """Return the [out_features, in_features] `weight` as a transposed int8 matrix, and each output's scale.

    Without VNNI, x86 adds the products of two adjacent inputs, of up to 255 each, in 16 bits. `bounds_pairs`
    keeps the sum of each such pair of weights within 128, so that the fast signed kernel is always exact.
    """
    peak = weight.abs().amax(1)
    if bounds_pairs:
        pairs = weight[:, : weight.shape[1] // 2 * 2].unflatten(1, (-1, 2))
        peak = peak.maximum((pairs[..., 0] + pairs[..., 1]).abs().amax(1))
    scale = peak.clamp(min=1e-12) / 127  # rounding adds at most 1 to a pair
    return (weight / scale[:, None]).round().char().T.contiguous(), scale
