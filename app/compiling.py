"""Compiles a model for some hardware, and chooses that hardware if the user has not."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike, NDArray
from onnx import ModelProto

from gridfold.arch.formats import FORMATS, Dtype
from gridfold.arch.hardware import Hardware, generated
from gridfold.arch.modelled import Modelled
from gridfold.hardware import HardwareSource, Overrides, resolve_hardware
from gridfold.mapping.generated.plan import flows_for
from gridfold.model_inputs import changed_batch, given_inputs, input_types, input_value
from gridfold.models import Compiled, Model
from gridfold.result import HostResult, Role
from gridfold.runtime.device import MAX_MEMORY_BYTES
from gridfold.runtime.graph.graph import Graph
from gridfold.runtime.graph.importer import TensorType, import_graph, setting_inputs
from gridfold.runtime.graph.partition import partition
from gridfold.runtime.graph.products import KINDS, macs_of, product_of
from gridfold.runtime.graph.program import Program
from gridfold.workload.errors import InputError
from gridfold.workload.load import MAX_LAYERS, matches, require_match
from gridfold.workload.models.files import absent_tensors, weight_file
from gridfold.workload.models.load import BUILT_IN, load_model
from gridfold.workload.setting import ALONE, Setting, WeightStrides
from gridfold.workload.shapes import Gemm, Layer, Workload

# A format with no more than this share of a model's MACs is not worth a multiplier of its own.
MINOR_SHARE = 0.01


def compile_model(
    model: Model,
    hw: HardwareSource | None = None,
    overrides: Overrides | None = None,
    *,
    dtype: Dtype | None = None,
    given: Mapping[str, ArrayLike] | None = None,
    seed: int = 0,
) -> Compiled:
    """`given` has the user's inputs, if any, for a run. If it is None, the model is only to be mapped."""
    is_free = hw is None and not {"dtype", "formats"} & set(overrides or {})
    if is_free and dtype:
        is_free, overrides = False, {**(overrides or {}), "dtype": dtype}
    hardware = resolve_hardware(hw, overrides)
    hardware = generated(hardware).running(dtype) if dtype else hardware
    proto, model = _load(model, hardware, seed, to_run=given is not None)
    graph, inputs, settings, notes = _import(proto, model, given, seed)
    del proto

    wanted = _macs_by_format(graph)
    if is_free and wanted:
        major = [name for name, macs in wanted.most_common() if macs > MINOR_SHARE * wanted.total()]
        keys = {"dtype": major[0]} | ({"formats": major} if major[1:] else {})
        hardware = resolve_hardware(hw, {**(overrides or {}), **keys})
    held: list[Dtype] = (
        list(FORMATS) if isinstance(hardware, Modelled) else [each.name for each in hardware.held_formats]
    )
    formats: list[Dtype] = [dtype] if dtype else held
    if formats == ["int8"] and wanted and "int8" not in wanted:
        advice = "`gridfold quantize` makes an int8 model of it, or `--set dtype=fp32` a build for floats"
        problem = f"{model.name} is a float model, and this {hardware.name} runs int8"
        if given is not None:
            raise InputError(f"{problem}: {advice}")
        notes.append(f"{problem}, so only its shapes are mapped; {advice}.")
        formats = list(FORMATS)
    else:
        notes += _format_notes(wanted, formats, hardware)

    program = partition(graph, formats, _reader(hardware), _chooser(model, graph))
    if len(program.jobs) > MAX_LAYERS:
        raise InputError(f"{model.name} has {len(program.jobs):,} layers; the limit is {MAX_LAYERS:,}")
    layers, roles, host = _listing(program, hardware, held, _chooser(model, graph))
    if model.layers is not None:
        notes += ["The nodes that were not selected ran on the host, and are not listed."] * (
            given is not None
        )
    if isinstance(hardware, Modelled):
        notes.append("On model-only hardware, convolutions and matrix products are mapped one by one.")
    elif used := Counter[Dtype](role.dtype for role in roles if role.dtype):
        hardware = hardware.running(used.most_common(1)[0][0])
    workload = Workload(model.name, tuple(layers), tuple(notes))
    return Compiled(hardware, workload, tuple(roles), tuple(host), program, inputs, settings)


def _load(model: Model, hw: Hardware, seed: int, *, to_run: bool) -> tuple[ModelProto, Model]:
    """Also gives what is left of the request: a built-in network has its sizes already."""
    source = model.source
    if isinstance(source, str) and source.lower() in BUILT_IN:
        dtype = "int8" if isinstance(hw, Modelled) else hw.dtype
        proto = load_model(source, dtype=dtype, batch=model.batch, seq=model.seq, seed=seed, weights=to_run)
        return proto, replace(model, batch=None, seq=None)
    try:
        proto = load_model(source)
    except InputError:
        if to_run:
            raise
        proto = load_model(source, weights=False)  # The weights may be too large or damaged.
    if to_run and (absent := absent_tensors(proto)):
        file = weight_file(absent[0], Path(source if isinstance(source, str | Path) else ""))
        raise InputError(f"{model.name} lacks its weights, which belong in {file}; it can only be mapped")
    return proto, model


def _import(
    proto: ModelProto, model: Model, given: Mapping[str, ArrayLike] | None, seed: int
) -> tuple[Graph, dict[str, TensorType], dict[str, NDArray[Any]], list[str]]:
    arrays = given_inputs(proto, given or {})
    inputs, notes = input_types(proto, model, arrays)
    to_bind = setting_inputs(proto) & set(inputs) if given is not None else ()
    settings = {name: input_value(name, inputs[name], arrays, seed) for name in to_bind}
    fixed = changed_batch(proto, model)
    refusal = f"{model.name} is fixed to a batch of {fixed}; export it with a symbolic one"
    try:
        graph = import_graph(proto, inputs, settings)
    except InputError as error:
        raise InputError(f"{refusal}: {error}" if fixed else str(error)) from error
    # A Reshape to the old batch could fold the new one into another axis, and so mix its samples.
    targets = [
        graph.constants.get(node.input(1), ())
        for node in graph.nodes
        if node.op == node.origin.op == "Reshape"
    ]
    if fixed and any(fixed in target[:1] for target in targets):
        raise InputError(refusal)
    if given is not None:
        if graph.obstacles:
            raise InputError(graph.obstacles[0])
        if large := [name for name in graph.shapes if graph.bytes(name) > MAX_MEMORY_BYTES]:
            raise InputError(
                f"{large[0]} has the shape {graph.shapes[large[0]]}, and a run's limit is "
                f"{MAX_MEMORY_BYTES / 2**30:g} GiB; `gridfold map` takes larger models"
            )
    return graph, inputs, settings, notes


def _macs_by_format(graph: Graph) -> Counter[Dtype]:
    macs = Counter[Dtype]()
    for node in graph.nodes:
        if node.op in KINDS and not isinstance(product := product_of(graph, node, list(FORMATS)), str):
            macs[product.dtype] += macs_of(graph, node)
    return macs


def _format_notes(wanted: Counter[Dtype], formats: list[Dtype], hw: Hardware) -> list[str]:
    floats = [name for name in ("fp32", "fp16", "bf16") if name in formats]
    notes = []
    for name in wanted:
        if name == "int8" and name not in formats:
            notes.append(
                f"This {hw.name} is not running int8, so quantized layers run in {floats[0]} where they can, "
                "and the host converts. `--set dtype=int8` makes a build for them."
            )
        elif name not in formats and floats and floats[0] != "fp32":
            notes.append(f"The model's {name} weights and activations are rounded to {floats[0]}.")
    return notes


def _reader(hw: Hardware) -> Callable[[WeightStrides], bool]:
    return lambda b: isinstance(hw, Modelled) or bool(flows_for(Gemm(2, 2, 2, Setting(b=b)), hw))


def _chooser(model: Model, graph: Graph) -> Callable[[str], bool]:
    require_match([node.origin.name for node in graph.nodes if node.op in KINDS], model.layers)
    return lambda name: matches(name, model.layers)


def _listing(
    program: Program, hw: Hardware, held: list[Dtype], is_chosen: Callable[[str], bool]
) -> tuple[list[Layer], list[Role], list[HostResult]]:
    """Model-only hardware has no lists and no post-ops, so it gets the bare products."""
    layers, roles, host, is_bare = [], [], [], isinstance(hw, Modelled)
    for index, stage in enumerate(program.stages):
        for work in stage.work:
            if is_chosen(work.name) and (work.macs or not is_bare):
                host.append(HostResult(*work, position=len(layers)))
        for job in stage.jobs:
            if not is_bare:
                layers.append(Layer(job.name, job.shape))
                roles.append(Role(job.nodes, job.dtype if job.dtype in held else None, index, not job.macs))
            elif job.macs:
                layers.append(Layer(job.name, replace(job.shape, setting=ALONE)))
                roles.append(Role(job.nodes[:1]))
    return layers, roles, host
