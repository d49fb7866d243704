"""Shares a graph between the accelerator and the host, in as few descriptor lists as its order allows."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np
from onnx import TensorProto, helper

from gridfold.arch.formats import Dtype
from gridfold.runtime.graph.expansions import Expansion
from gridfold.runtime.graph.fusion import HELPED, Fused, Fuser
from gridfold.runtime.graph.graph import Graph
from gridfold.runtime.graph.nodes import Node, Origin
from gridfold.runtime.graph.placement import CanRead, Placement
from gridfold.runtime.graph.products import KINDS, macs_of, product_of
from gridfold.runtime.graph.program import HostWork, Job, Program, Stage, Transfer
from gridfold.runtime.graph.quantized import Arranger, source_of
from gridfold.runtime.graph.transposer import reading, transposer
from gridfold.runtime.graph.views import Buffer
from gridfold.workload.errors import InputError

COPY_REASON = "a descriptor cannot read it as it lies"


def partition(
    graph: Graph, formats: Sequence[Dtype], can_read: CanRead, is_chosen: Callable[[str], bool]
) -> Program:
    """Layers run in `formats`. Those whose names are not chosen stay on the host. This adds to the graph."""
    return _Partition(graph, formats, can_read, is_chosen).program()


class _Partition:
    """Everything runs in the first stage that has its inputs."""

    def __init__(
        self, graph: Graph, formats: Sequence[Dtype], can_read: CanRead, is_chosen: Callable[[str], bool]
    ) -> None:
        self.graph, self.formats, self.is_chosen = graph, formats, is_chosen
        self.fuser, self.placement = Fuser(graph, formats), Placement(graph, can_read)
        # Each layer by its last node, where all its operands are sure to exist.
        self.layers: dict[Node, Fused] = {}
        self.reasons: dict[Node, str] = {}
        self.stages: defaultdict[int, Stage] = defaultdict(Stage)
        # The first stage in which the host can have a value, and in which a list can read a buffer.
        self.on_host: defaultdict[str, int] = defaultdict(int)
        self.on_device: dict[Buffer, int] = {}
        self.results: list[Transfer] = []
        self.host_nodes: list[Node] = []
        self.names: set[str] = set()

    def program(self) -> Program:
        nodes = list(self.graph.nodes)
        # Backwards, so that of two layers whose results are added, the later takes the addition.
        for node in reversed(nodes):
            if node.op in KINDS and self.is_chosen(node.origin.name):
                product = product_of(self.graph, node, self.formats)
                if isinstance(product, str):
                    self.reasons[node] = product
                else:
                    self._claim(self.fuser.layer(product))
        for node in nodes:
            if node.op in HELPED and node not in self.fuser.taken and self.is_chosen(node.origin.name):
                self._find_helper(node)
            if node in self.layers:
                self._add_layer(self.layers[node])
            elif node not in self.fuser.taken:
                self._add_host_node(node)
        constants = self._schedule_uploads()
        self._schedule_host()
        return Program(self.graph, [self.stages[index] for index in sorted(self.stages)], constants)

    def _claim(self, fused: Fused) -> None:
        self.fuser.taken.update(fused.nodes)
        self.layers[fused.nodes[-1]] = fused

    def _find_helper(self, node: Node) -> None:
        """Only what is on the device already is worth a layer of its own."""
        for value in node.inputs[:2]:
            view = self.placement.views.get(quant.name if (quant := source_of(self.graph, value)) else value)
            if view and (fused := self.fuser.helper(node, value, view)):
                self._claim(fused)
                return

    def _add_layer(self, fused: Fused) -> None:
        graph, node, scale = self.graph, fused.product.node, fused.product.scale
        if is_raw := not fused.post and scale is not None:
            fused = replace(fused, output=graph.fresh_name())
            graph.declare(fused.output, np.dtype(np.int32), graph.shapes[node.output])
        name = f"{node.origin.name}:{node.op}" if node.origin.name in self.names else node.origin.name
        self.names.add(name)
        if helper := transposer(self.placement, fused.product):
            self._place(f"{name}:Transpose", helper)
            fused = reading(self.placement, fused, self.placement.views[helper.output])
        self._place(name, fused)
        if is_raw and scale is not None:
            self._dequantize(node, fused.output, scale)

    def _place(self, name: str, fused: Fused) -> None:
        try:
            jobs = self.placement.jobs(name, fused)
        except InputError as error:
            raise InputError(f"{fused.product.node}: {error}") from error
        stage = max(map(self._first_stage, jobs))
        self.stages[stage].jobs += jobs
        self.results.append(Transfer(fused.output, self.placement.views[fused.output]))
        self.on_device[self.results[-1].view.buffer], self.on_host[fused.output] = stage, stage + 1

    def _first_stage(self, job: Job) -> int:
        uploads = self.placement.uploads
        stages = [
            self.on_host[uploads[view.buffer].name] if view.buffer in uploads else self.on_device[view.buffer]
            for view in job.reads
        ]
        return max(*stages, *(self.on_host[name] for name in (*job.late_zeros, *(job.weights or ())[:1])))

    def _dequantize(self, node: Node, sums: str, scale: np.ndarray) -> None:
        """Gives the node's float output from its raw sums."""
        graph, first = self.graph, len(self.graph.nodes)
        to, dtype = Expansion(Arranger(graph), node), graph.dtypes[node.output]
        real = to.emit("Cast", sums, to=TensorProto.FLOAT)
        real = to.emit("Mul", real, np.asarray(scale), output=node.output if dtype == np.float32 else "")
        if real != node.output:
            to.emit("Cast", real, to=helper.np_dtype_to_tensor_dtype(dtype), output=node.output)
        for added in graph.nodes[first:]:
            self._add_host_node(added)

    def _add_host_node(self, node: Node) -> None:
        """It will run only if the host turns out to need its results."""
        self.host_nodes.append(node)
        stage = max((self.on_host[name] for name in node.reads), default=0)
        self.on_host.update(dict.fromkeys(node.outputs, stage))
        if source := self.placement.views.get(node.input(0)):
            for name, move in zip(node.outputs, self.graph.moves.get(node, ()), strict=False):
                if view := move.of_view(source):
                    self.placement.views[name] = view

    def _schedule_uploads(self) -> list[Transfer]:
        """Each goes just ahead of the first list that reads it. Returns those of constants."""
        waiting, constants = dict(self.placement.uploads), []
        for _, stage in sorted(self.stages.items()):
            for view in (view for job in stage.jobs for view in job.reads):
                if upload := waiting.pop(view.buffer, None):
                    (constants if upload.name in self.graph.constants else stage.uploads).append(upload)
        return constants

    def _schedule_host(self) -> None:
        needed = {*self.graph.outputs, *(name for stage in self.stages.values() for name in stage.late_reads)}
        for node in reversed(self.host_nodes):
            if needed.intersection(node.outputs):
                needed.update(node.reads)
                self.stages[self.on_host[node.output]].nodes.insert(0, node)
        for result in self.results:
            if result.name in needed:
                self.stages[self.on_device[result.view.buffer]].downloads.append(result)
        shared = {node.origin for node in self.fuser.taken}
        for stage in self.stages.values():
            stage.work = [*self._node_work(stage.nodes, shared), *self._copy_work(stage)]

    def _node_work(self, nodes: list[Node], shared: set[Origin]) -> Iterable[HostWork]:
        """Of a node that the accelerator has a share in, it names the host's part."""
        graph, parts = self.graph, defaultdict[Origin, list[Node]](list)
        for node in nodes:
            parts[node.origin].append(node)
        for origin, own in parts.items():
            if not (ops := [node.op for node in own if not (node.derived and node in graph.moves)]):
                continue
            outer = {name for node in own for name in node.reads} ^ {
                name for node in own for name in node.outputs
            }
            yield HostWork(
                origin.name,
                "+".join(dict.fromkeys(ops)) if origin in shared else origin.op,
                sum(graph.bytes(name) for name in outer if name not in graph.constants),
                sum(macs_of(graph, node) for node in own),
                next((self.reasons[node] for node in own if node in self.reasons), ""),
            )

    def _copy_work(self, stage: Stage) -> Iterable[HostWork]:
        """The values that go from the device to the host only to come back in another layout."""
        for name in dict.fromkeys(stage.late_reads):
            if name in self.placement.views:
                label = self.graph.producers[name].origin.name
                yield HostWork(f"{label}:Copy", "Copy", 2 * self.graph.bytes(name), reason=COPY_REASON)
