"""A model's nodes in order, with the shape of every value, and with whatever is constant computed."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorShapeProto, TypeProto, checker, defs, helper, numpy_helper, shape_inference

from gridfold.runtime.graph.host import UnknownOperatorError, run_node
from gridfold.runtime.graph.moves import RESHAPES, Move, moves_of
from gridfold.runtime.graph.nodes import Node
from gridfold.workload.errors import InputError

# Shape inference sees the constants up to this size: shapes, axes, pads and the like.
MAX_HINT_ELEMENTS = 64
# Larger results, such as a broadcast mask, are left for the run.
MAX_FOLDED_GROWTH = 2**24
RANDOM = ("RandomNormal", "RandomUniform", "Bernoulli", "Multinomial", "Dropout")
_KEPT_QUANTIZED = (np.int8, np.uint8, np.int32)


class Graph:
    """`shapes` lacks the values whose shape depends on data, and `dtypes` those that are not tensors.

    The constants in `missing` have a shape, but only stand-ins for data. `obstacles` say why the graph
    can be mapped but not run.
    """

    def __init__(self, outputs: Iterable[str], declared: Mapping[str, TypeProto]) -> None:
        self.outputs, self._declared = tuple(outputs), declared
        self.nodes: list[Node] = []
        self.producers: dict[str, Node] = {}
        self.moves: dict[Node, list[Move]] = {}
        self.constants: dict[str, NDArray[Any]] = {}
        self.missing: set[str] = set()
        self.obstacles: list[str] = []
        self.shapes: dict[str, tuple[int, ...]] = {}
        self.dtypes: dict[str, np.dtype[Any]] = {}
        self._types: dict[str, TypeProto] = {}
        self._fresh_names = 0

    def fresh_name(self) -> str:
        self._fresh_names += 1
        return f"gridfold::{self._fresh_names}"

    def declare(self, name: str, dtype: np.dtype[Any], shape: Iterable[int]) -> None:
        self.dtypes[name], self.shapes[name] = dtype, tuple(shape)
        kind = helper.np_dtype_to_tensor_dtype(dtype)
        self._types[name] = helper.make_tensor_type_proto(kind, self.shapes[name])

    def set_constant(self, name: str, value: NDArray[Any]) -> str:
        self.declare(name, value.dtype, value.shape)
        self.constants[name] = value
        return name

    def set_missing(self, name: str, dtype: np.dtype[Any], shape: Iterable[int]) -> None:
        """The stand-in takes no memory, and is fit to be a scale or a zero point."""
        self.set_constant(name, np.broadcast_to(np.array(dtype.kind not in "iu", dtype), tuple(shape)))
        self.missing.add(name)

    def bytes(self, name: str) -> int:
        return prod(self.shapes[name]) * self.dtypes[name].itemsize if name in self.shapes else 0

    def is_collection(self, name: str) -> bool:
        kind = self._types.get(name, self._declared.get(name))
        return bool(kind and kind.WhichOneof("value") not in (None, "tensor_type"))

    def made_by(self, name: str, *ops: str) -> Node | None:
        node = self.producers.get(name)
        return node if node and node.op in ops else None

    def add(self, node: Node) -> None:
        """Appends the node, or its results if they are constant. Quantized constants stay quantized."""
        self.infer(node)
        moves = moves_of(node, self.shapes, self.constants)
        if not self._fold(node, moves):
            self.nodes.append(node)
            self.producers.update(dict.fromkeys(node.outputs, node))
            if moves:
                self.moves[node] = moves

    def run(self, node: Node, values: Mapping[str, Any]) -> dict[str, Any]:
        """The node's results, computed on the host."""
        if moves := self.moves.get(node):
            self.require_shape(node.inputs[0], values[node.inputs[0]])
            return _moved(node, moves, values[node.inputs[0]])
        return run_node(node, values)

    def require_shape(self, name: str, value: NDArray[Any]) -> None:
        if value.shape != self.shapes[name]:
            raise InputError(
                f"{self.producers[name]} gave the shape {value.shape} on the host, "
                f"where {self.shapes[name]} was expected"
            )

    def prune(self) -> None:
        """Forgets whatever no output depends on."""
        needed, kept = set(self.outputs), []
        for node in reversed(self.nodes):
            if needed.intersection(node.outputs):
                needed.update(node.reads)
                kept.append(node)
        self.nodes = kept[::-1]
        self.constants = {name: value for name, value in self.constants.items() if name in needed}

    def readers(self) -> dict[str, list[Node]]:
        found = defaultdict(list)
        for node in self.nodes:
            for name in node.reads:
                found[name].append(node)
        return found

    def infer(self, node: Node) -> None:
        """Finds the types and shapes of the node's outputs."""
        op, version = node.op.rpartition(".")[2], node.opsets.get(node.domain, 1)
        schema = defs.get_schema(op, version, node.domain) if defs.has(op, version, node.domain) else None
        # ONNX's inference keeps a last window that starts in the padding, where runtimes drop it.
        if (
            not (schema and schema.has_type_and_shape_inference_function)
            or node.get("ceil_mode")
            or (node.op == "If" and node.input(0) in self.constants)
        ):
            types = self._try_out(node)
        else:
            types = self._inferred(node, schema) if all(name in self._types for name in node.reads) else {}
        if node.op == "ConvTranspose" and node.output in types:
            # The inference stops at the first side of `output_shape` that is shorter than the input's.
            dims = types[node.output].tensor_type.shape.dim
            missing = (node.get("output_shape") or [])[len(dims) - 2 :] if dims else []
            dims.extend(TensorShapeProto.Dimension(dim_value=side) for side in missing)
        for name, kind in types.items():
            self._types[name], tensor = kind, kind.tensor_type
            if tensor.elem_type:
                self.dtypes[name] = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
                if tensor.HasField("shape") and all(dim.HasField("dim_value") for dim in tensor.shape.dim):
                    self.shapes[name] = tuple(dim.dim_value for dim in tensor.shape.dim)
        before, after = self.shapes.get(node.input(0)), self.shapes.get(node.output)
        if after and min(after) < 0:
            raise InputError(f"{node} does not fit its input, of the shape {before}")
        if node.op in RESHAPES and before is not None and after is not None and prod(before) != prod(after):
            raise InputError(f"{node} cannot turn the shape {before} into {after}")

    def _inferred(self, node: Node, schema: defs.OpSchema) -> dict[str, TypeProto]:
        hints = {
            name: numpy_helper.from_array(value)
            for name in node.reads
            if (value := self.constants.get(name)) is not None
            and value.size <= MAX_HINT_ELEMENTS
            and name not in self.missing
        }
        types = {name: self._types[name] for name in node.reads} | {"": TypeProto()}
        try:
            return shape_inference.infer_node_outputs(
                schema, node.proto(), types, hints, opset_imports=node.opset_imports()
            )
        except (shape_inference.InferenceError, checker.ValidationError, ValueError) as error:
            shapes = ", ".join(str(self.shapes.get(name, "?")) for name in node.inputs if name)
            raise InputError(f"{node} is not valid on inputs of the shapes {shapes}: {error}") from error

    def _try_out(self, node: Node) -> dict[str, TypeProto]:
        """Runs the node on zeros. If that fails, the model's own word on its outputs is all there is."""
        if all(name in self.shapes for name in node.reads):
            zeros = {name: np.zeros(self.shapes[name], self.dtypes[name]) for name in node.reads}
            try:
                for name, value in run_node(node, zeros | self.constants).items():
                    if isinstance(value, np.ndarray):
                        self.declare(name, value.dtype, value.shape)
                return {}
            except UnknownOperatorError as error:
                self.obstacles.append(str(error))
            except InputError:
                pass
        return {name: self._declared[name] for name in node.outputs if name in self._declared}

    def _fold(self, node: Node, moves: list[Move]) -> bool:
        first = node.input(0)
        if node.op in ("Shape", "Size") and first in self.shapes:
            sizes = self.shapes[first][node.get("start") : node.get("end")]
            self.set_constant(node.output, np.array(sizes if node.op == "Shape" else prod(sizes), np.int64))
            return True
        if any(name not in self.constants for name in node.reads) or node.op.startswith(RANDOM):
            return False
        if node.op == "DequantizeLinear" and self.dtypes[first] in _KEPT_QUANTIZED:
            return False
        outputs = [name for name in node.outputs if name]
        if any(name not in self.dtypes for name in outputs):
            return False
        if sum(map(self.bytes, outputs)) > 8 * sum(map(self.bytes, node.reads)) + MAX_FOLDED_GROWTH:
            return False
        if self.missing.intersection(node.reads):
            if any(name not in self.shapes for name in outputs):
                return False
            for name in outputs:
                self.set_missing(name, self.dtypes[name], self.shapes[name])
            return True
        results = _moved(node, moves, self.constants[first]) if moves else run_node(node, self.constants)
        for name, value in results.items():
            self.set_constant(name, value)
        return True


def _moved(node: Node, moves: list[Move], array: NDArray[Any]) -> dict[str, Any]:
    return {name: move.of_array(array) for name, move in zip(node.outputs, moves, strict=True)}
