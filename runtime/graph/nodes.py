"""An ONNX node in a form that is easy to read and to rewrite."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

from onnx import AttributeProto, GraphProto, NodeProto, OperatorSetIdProto, helper

# The operator set of the nodes that gridfold itself adds.
OWN_OPSETS = {"": 21}


class Origin(NamedTuple):
    """A node of the user's model. No two have the same name."""

    name: str
    op: str


@dataclass(frozen=True, eq=False)
class Node:
    """`op` starts with its domain, unless that is ONNX's own. A `derived` node does part of its origin."""

    op: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: Mapping[str, AttributeProto]
    opsets: Mapping[str, int]
    origin: Origin
    derived: bool = False

    @property
    def domain(self) -> str:
        return self.op.rpartition(".")[0]

    @property
    def output(self) -> str:
        return self.outputs[0]

    def input(self, index: int) -> str:
        """Empty for an optional input that is left out."""
        return self.inputs[index] if index < len(self.inputs) else ""

    def get(self, attribute: str, default: Any = None) -> Any:
        if attribute not in self.attributes:
            return default
        value = helper.get_attribute_value(self.attributes[attribute])
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    @cached_property
    def reads(self) -> tuple[str, ...]:
        """Its inputs, and what its subgraphs take from outside."""
        outer = (name for each in self.attributes.values() if each.HasField("g") for name in _free(each.g))
        return tuple(name for name in dict.fromkeys([*self.inputs, *outer]) if name)

    def rewired(self, first_input: str, *outputs: str) -> Self:
        return replace(self, inputs=(first_input, *self.inputs[1:]), outputs=outputs)

    def having(self, **attributes: Any) -> Self:
        return replace(self, attributes={**self.attributes, **attribute_protos(attributes)})

    def proto(self) -> NodeProto:
        domain, _, op = self.op.rpartition(".")
        return NodeProto(
            op_type=op,
            domain=domain,
            input=self.inputs,
            output=self.outputs,
            attribute=self.attributes.values(),
        )

    def opset_imports(self) -> list[OperatorSetIdProto]:
        return [helper.make_opsetid(domain, version) for domain, version in self.opsets.items()]

    def __str__(self) -> str:
        return f"node {self.origin.name} ({self.origin.op})"


def attribute_protos(values: Mapping[str, Any]) -> dict[str, AttributeProto]:
    return {key: helper.make_attribute(key, value) for key, value in values.items() if value is not None}


def _free(graph: GraphProto) -> Iterator[str]:
    own = {each.name for each in (*graph.input, *graph.initializer)}
    own.update(name for node in graph.node for name in node.output)
    used = [each.name for each in graph.output]
    for node in graph.node:
        used += node.input
        used += (name for each in node.attribute if each.HasField("g") for name in _free(each.g))
    return (name for name in used if name not in own)
