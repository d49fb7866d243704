"""The certificate's file format: the mappings, their costs, and the trees that exclude everything else."""

import math
from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import Struct

from gridfold.arch.hardware import Hardware
from gridfold.mapping.cost import Solution
from gridfold.mapping.problem import Goal
from gridfold.mapping.space import NO_CUT, Tree
from gridfold.workload.errors import InputError
from gridfold.workload.shapes import Layer

# A tree is replayed through its space, so this changes whenever a space's points or bounds do.
FORMAT = 1

# The dimensions along which a box is cut; or a leaf's bound; or None for a leaf with no legal mapping.
Node = list[int] | float | None


class Proof(Struct, kw_only=True, forbid_unknown_fields=True):
    """`tree` lists the boxes one generation after another, starting with the roots."""

    name: str
    shape: dict[str, Any]
    mapping: dict[str, Any]
    cost: dict[str, Any]
    optimal: bool
    gap: float
    tree: list[list[Node]] = []


class Certificate(Struct, kw_only=True, forbid_unknown_fields=True):
    format: int
    hw: dict[str, Any]
    goal: Goal
    layers: list[Proof]


class _Versioned(Struct):
    format: int


def encode(hw: Hardware, goal: Goal, solved: Iterable[tuple[Layer, Solution]]) -> bytes:
    """One proof for each distinct shape. The solutions must have kept their trees."""
    proofs = {}
    for layer, solution in solved:
        if solution.tree is None or solution.gap is None:
            raise InputError("only a search that was asked to certify gives a certificate")
        if layer.shape not in proofs:
            proofs[layer.shape] = Proof(
                name=layer.name,
                shape=layer.shape.to_json(),
                mapping=solution.mapping.to_json(),
                cost=solution.cost.to_json(),
                optimal=solution.optimal,
                gap=solution.gap,
                tree=_nodes(solution.tree),
            )
    certificate = Certificate(format=FORMAT, hw=msgspec.to_builtins(hw), goal=goal, layers=[*proofs.values()])
    return msgspec.json.encode(certificate) + b"\n"


def decode(text: str | bytes) -> Certificate:
    try:
        if (version := msgspec.json.decode(text, type=_Versioned).format) != FORMAT:
            raise InputError(f"the certificate has format {version}, and this gridfold reads format {FORMAT}")
        return msgspec.json.decode(text, type=Certificate)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"not a certificate: {error}") from error


def _nodes(tree: Tree) -> list[list[Node]]:
    def node(cuts: list[int], bound: float) -> Node:
        if cuts[0] != NO_CUT:
            return [cut for cut in cuts if cut != NO_CUT]
        return bound if bound < math.inf else None

    return [
        list(map(node, cuts.T.tolist(), bounds.tolist()))
        for cuts, bounds in zip(tree.cuts, tree.bounds, strict=True)
    ]
