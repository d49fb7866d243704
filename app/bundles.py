"""Lays a workload out for `gen --workload`. Expected outputs come from the golden models."""

from collections.abc import Mapping
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridfold import checks
from gridfold.arch.descriptor import DESCRIPTOR_BYTES
from gridfold.arch.generated import Generated
from gridfold.arch.hardware import generated
from gridfold.gen.bundle import DescriptorList, Region, bundle
from gridfold.mapping.generated.notation import to_plan
from gridfold.models import Model
from gridfold.planning import MappingOptions, naming, solve
from gridfold.runtime import lowering
from gridfold.runtime.staging import Operands
from gridfold.tensors import operands, own_format
from gridfold.workload.errors import InputError
from gridfold.workload.shapes import Gemm, Workload

# The image is also written as C and as hex, which take seven times its size.
MAX_WINDOW_BYTES = 64 * 2**20


def workload_files(
    workload: Model | Workload,
    hw: Generated,
    top: str,
    given: Mapping[str, ArrayLike],
    seed: int,
    options: MappingOptions,
    products: NDArray[Any] | None = None,
) -> dict[str, str | bytes]:
    """`products` is the table of the user's own multiplier."""
    if seed < 0:
        raise InputError(f"the seed must not be negative; got {seed}")
    if isinstance(workload, Model):
        return bundle(hw, top, workload.name, *_model(workload, hw, given, seed, options, products))
    return bundle(hw, top, workload.name, *_layers(workload, hw, given, seed, options, products))


def _require_size(size: int) -> None:
    if size > MAX_WINDOW_BYTES:
        raise InputError(
            f"the workload takes {size:,} bytes or more, and an export's limit is {MAX_WINDOW_BYTES:,}"
        )


def _layout(name: str, dtype: np.dtype[Any], shape: Any, strides: Any) -> dict[str, Any]:
    return {"name": name, "dtype": dtype.name, "shape": list(shape), "strides": strides and list(strides)}


def _layers(
    workload: Workload,
    hw: Generated,
    given: Mapping[str, ArrayLike],
    seed: int,
    options: MappingOptions,
    products: NDArray[Any] | None,
) -> tuple[bytes, int, list[DescriptorList]]:
    """One list, with a descriptor for each layer."""
    if given and len(workload.layers) > 1:
        raise InputError(f"inputs are for one layer, but {len(workload.layers)} are selected")
    _require_size(sum(prod(size) for layer in workload.layers for size in layer.shape.tensors.values()))
    result = solve(workload, hw, **options | {"dtype": options.get("dtype") or own_format(hw, given)})
    hw, descriptors = generated(result.hw), b""
    listed = DescriptorList(0, len(result.layers), sum(row.cycles for row in result.layers))
    end = listed.count * DESCRIPTOR_BYTES
    for row in result.layers:
        with naming(row.layer):
            shape, plan = row.layer.shape, to_plan(row.layer.shape, hw, row.solution.mapping)
            at, end = lowering.place(plan, end)
            _require_size(end)
            a_name, b_name, c_name = (
                f"{row.layer.name}." * (listed.count > 1) + name for name in shape.tensors
            )
            a, b = operands(row.layer, given, seed, hw.format)
            c = checks.golden_output(c_name, shape, plan, Operands(a, b), products)

        def region(
            address: int, name: str, tensor: NDArray[Any], is_matrix: bool = isinstance(shape, Gemm)
        ) -> Region:
            stored = np.ascontiguousarray(tensor if is_matrix else tensor.transpose(0, 2, 3, 1))
            viewed = stored if is_matrix else stored.transpose(0, 3, 1, 2)
            strides = [stride // stored.itemsize for stride in viewed.strides]
            return Region(address, stored.tobytes(), _layout(name, tensor.dtype, tensor.shape, strides))

        descriptors += lowering.descriptor(plan, at)
        weights = Region(at.b, lowering.weight_bytes(shape, plan, b).tobytes(), {"name": b_name})
        listed.inputs += [region(at.a, a_name, a), weights]
        listed.outputs.append(region(at.c, c_name, c if hw.format.is_float else c.astype("<i4")))
    return descriptors, end, [listed]


def _model(
    model: Model,
    hw: Generated,
    given: Mapping[str, ArrayLike],
    seed: int,
    options: MappingOptions,
    products: NDArray[Any] | None,
) -> tuple[bytes, int, list[DescriptorList]]:
    """What the host computes between two lists is among the later one's inputs."""
    from gridfold.compiling import compile_model
    from gridfold.model_runs import ModelRun
    from gridfold.runtime.by_job import JobRunner

    compiled = compile_model(model, hw, dtype=options.get("dtype"), given=given, seed=seed)
    if not compiled.program.jobs:
        raise InputError(f"no node of {model.name} runs on the accelerator, so there is nothing to export")
    inputs = compiled.input_values(given, seed)
    run = ModelRun(compiled, solve(compiled, **options))
    image, rows = run.image, dict(zip(compiled.program.jobs, run.plan.layers, strict=True))
    _require_size(image.size)
    stages = {stage.jobs[0]: stage for stage in compiled.program.stages if stage.jobs}
    lists: list[DescriptorList] = []

    def compute(job: Any, own: Operands) -> NDArray[Any]:
        with naming(rows[job].layer):
            return checks.golden_output("y", job.shape, image.plans[job], own, products)

    def layout(name: str, view: Any) -> dict[str, Any]:
        return _layout(name, view.buffer.dtype, view.shape, view.strides if view.is_strided else None)

    def list_ended(jobs: Any, writes: Any, buffers: Any) -> None:
        stage, first = stages[jobs[0]], sum(each.count for each in lists)
        named = {image.addresses[view.buffer]: layout(name, view) for name, view in stage.uploads}
        sent = [
            Region(at, data.tobytes(), named.get(at)) for at, data in writes if data is not image.constants
        ]
        left = [
            Region(image.addresses[view.buffer], buffers[view.buffer].tobytes(), layout(name, view))
            for name, view in stage.downloads
        ]
        cycles = sum(rows[job].cycles for job in jobs)
        lists.append(DescriptorList(first * DESCRIPTOR_BYTES, len(jobs), cycles, sent, left))

    JobRunner(hw, image, compute, list_ended).outputs(inputs)
    return image.constants.tobytes(), image.size, lists
