"""A compiled model: stages of host work, each followed by one descriptor list. It has no addresses yet."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridfold.arch.formats import Dtype
from gridfold.runtime.graph.graph import Graph
from gridfold.runtime.graph.nodes import Node
from gridfold.runtime.graph.views import View
from gridfold.workload.numerics import Numerics
from gridfold.workload.shapes import Gemm, Shape


class Weights(NamedTuple):
    """A value that the host lays out, after it has put the channels in `order` and scaled the filters."""

    name: str
    order: NDArray[np.intp] | None = None
    factor: NDArray[Any] | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class Job:
    """One descriptor, which does the work of the model's `nodes`, or a piece of it.

    The axes of `a`, `c` and `residual` are images, groups, channels, rows and columns. Those of `b` are
    groups, filters, channels, rows and columns. With `weights`, `b` views that value and not a device's
    memory. `late_zeros` names the values that hold the zero points of a and b, where only the run knows them.
    """

    name: str
    nodes: tuple[str, ...]
    shape: Shape
    dtype: Dtype
    macs: int
    a: View
    b: View
    c: View
    residual: View | None
    weights: Weights | None
    numerics: Numerics
    late_zeros: tuple[str, str]

    @property
    def reads(self) -> list[View]:
        return [view for view in (self.a, None if self.weights else self.b, self.residual) if view]

    def numerics_for(self, values: Mapping[str, Any]) -> Numerics:
        a, b = (
            coding._replace(zero=values[name].item()) if name else coding
            for coding, name in zip(self.numerics[:2], self.late_zeros, strict=True)
        )
        return self.numerics._replace(a=a, b=b)

    def image_tensor(self, array: NDArray[Any]) -> NDArray[Any]:
        """What `a`, `c` or `residual` views, laid out as `shape.tensors` says."""
        if isinstance(self.shape, Gemm):
            return array[0, 0, :, 0].T
        return array.reshape(len(array), -1, *array.shape[3:])

    def weight_tensor(self, data: NDArray[Any]) -> NDArray[Any]:
        """The same for `b`, from all the elements of its buffer."""
        array = self.b.over(data)
        if self.weights and self.weights.order is not None:
            array = array[:, :, self.weights.order]
        if self.weights and self.weights.factor is not None:
            array = array.astype(np.float32) * self.weights.factor.astype(np.float32)[..., None, None, None]
        array = rounded(array, self.b.buffer.dtype)
        return array[0, :, :, 0, 0].T if isinstance(self.shape, Gemm) else array.reshape(-1, *array.shape[2:])


class Transfer(NamedTuple):
    """A value of the graph, and where it lies on the device. The view takes up all its buffer."""

    name: str
    view: View


class HostWork(NamedTuple):
    """What the host does for one node of the model. `bytes` are its inputs and outputs, constants apart."""

    name: str
    op: str
    bytes: int
    macs: int = 0
    reason: str = ""


@dataclass
class Stage:
    """Its parts happen in this order. `work` describes the host's."""

    nodes: list[Node] = field(default_factory=list)
    uploads: list[Transfer] = field(default_factory=list)
    jobs: list[Job] = field(default_factory=list)
    downloads: list[Transfer] = field(default_factory=list)
    work: list[HostWork] = field(default_factory=list)

    @property
    def late_reads(self) -> list[str]:
        """The host's values that its list needs."""
        weights = [job.weights.name for job in self.jobs if job.weights]
        zeros = [name for job in self.jobs for name in job.late_zeros if name]
        return [*(upload.name for upload in self.uploads), *weights, *zeros]


@dataclass(frozen=True)
class Program:
    """`constants` are written once, with the weights."""

    graph: Graph
    stages: list[Stage]
    constants: list[Transfer]

    @property
    def jobs(self) -> list[Job]:
        return [job for stage in self.stages for job in stage.jobs]

    def run_on_host(self, inputs: Mapping[str, NDArray[Any]]) -> dict[str, Any]:
        """The outputs of a program that has no jobs."""
        values = {**self.graph.constants, **inputs}
        for node in (node for stage in self.stages for node in stage.nodes):
            values |= self.graph.run(node, values)
        return {name: values[name] for name in self.graph.outputs}


def rounded(array: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    with np.errstate(over="ignore"):
        return array.astype(dtype, copy=False)
