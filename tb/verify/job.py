"""A case made real: its layers' plans, the memory before them, and what the memory and counters must show."""

from collections import Counter
from collections.abc import Callable, Sequence
from math import prod
from random import Random
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridfold.arch.descriptor import DESCRIPTOR_BYTES
from gridfold.arch.generated import Generated
from gridfold.arch.registers import BUS_BEATS
from gridfold.golden.inexact import table_sums
from gridfold.golden.ordered import ordered_sums
from gridfold.golden.post import decoded, float_post, integer_post
from gridfold.golden.reference import reference
from gridfold.mapping.generated.model import plan_counts
from gridfold.mapping.generated.notation import to_mapping, to_plan
from gridfold.mapping.generated.order import summation_order
from gridfold.mapping.generated.plan import Plan, flows_for
from gridfold.mapping.generated.volume import round_up
from gridfold.mapping.generated.walk import walk
from gridfold.runtime import lowering
from gridfold.runtime.post_fields import parameter_bytes
from gridfold.tb.verify.cases import Aim, Layer
from gridfold.tb.verify.mappings import random_plan
from gridfold.tb.verify.shapes import as_conv, with_setting
from gridfold.tb.verify.values import (
    aimed,
    cancelling,
    opposed,
    random_numerics,
    random_operands,
    random_tensor,
)
from gridfold.workload.errors import CheckError, InputError
from gridfold.workload.numerics import Coding
from gridfold.workload.setting import Strides
from gridfold.workload.shapes import Conv
from gridfold.workload.spec import parse_conv, parse_gemm

Bytes = NDArray[np.uint8]
MOST_MACS = 2**26
MEMORY_BYTES = 2**26
_TRIES = 200


class Model(NamedTuple):
    """What the hardware is held to. `products` is the table of the user's own multiplier, if any.

    With `exact_cycles`, a layer on a memory without noise must take just the cycles that were predicted.
    """

    hw: Generated
    exact_cycles: bool = True
    products: NDArray[np.int32] | None = None


def layer_shape(layer: Layer) -> Conv:
    kind, _, sizes = layer.shape.partition(":")
    shape = as_conv(parse_gemm(sizes)) if kind == "gemm" else parse_conv(sizes)
    if max(shape.macs, *map(prod, shape.tensors.values())) > MOST_MACS:
        raise InputError(f"a case's layer may have {MOST_MACS:,} MACs; `gridfold run` takes {layer.shape}")
    return shape


def plan_layer(rng: Random, layer: Layer, build: Generated) -> tuple[Conv, Plan]:
    """Mostly of a few steps, since each step costs time on the bus and adds little."""
    hw, bare = build.running(layer.dtype), layer_shape(layer)
    pool, residual = layer.post and layer.pool, layer.post and layer.residual and not layer.pool
    for _ in range(_TRIES):
        shape = with_setting(rng, bare, post=layer.post, pool=pool, residual=residual, strided=layer.strided)
        if layer.flow in flows_for(shape, hw):
            break
    else:
        raise InputError(f"{hw.name} cannot run {layer.shape} with {hw.flow_key} {layer.flow}")
    most_steps = rng.choice((2, 8, 8, 24, 24, 100))
    while prod((plan := random_plan(rng, shape, hw, [layer.flow])).trips.values()) > most_steps:
        most_steps += 1 + most_steps // 8
    if layer.aim:
        plan = max((random_plan(rng, shape, hw, [layer.flow]) for _ in range(_TRIES)), key=_MERITS[layer.aim])
    return shape, to_plan(shape, hw, to_mapping(shape, plan))


def _shift_reach(plan: Plan) -> int:
    taps, depth = plan.block.kernel_cols, plan.schedule.fold.depth
    run = plan.block.channels * taps
    return max(start % taps + min(depth, run - start) for start in range(0, run, depth))


def _raggedness(plan: Plan) -> int:
    return (plan.block.images > 1) * sum(
        1 < plan.sizes[axis][1] < plan.sizes[axis][0] for axis in ("rows", "cols")
    )


_MERITS: dict[Aim, Callable[[Plan], int]] = {
    "large_blocks": lambda plan: plan.block.cols,
    "ragged_images": _raggedness,
    "far_shift": _shift_reach,
}


class _Strided:
    """A tensor whose elements lie `steps` apart, from `offset` elements past an address."""

    def __init__(self, values: NDArray[Any], steps: tuple[int, ...], offset: int = 0) -> None:
        self.values, self.steps, self.offset = values, steps, offset
        last = sum((size - 1) * step for size, step in zip(values.shape, steps, strict=True))
        self.span = (offset + last + 1) * values.itemsize

    def view(self, memory: Bytes, address: int) -> NDArray[Any]:
        values = self.values
        steps = [step * values.itemsize for step in self.steps]
        return np.ndarray(values.shape, values.dtype, memory, address + self.offset * values.itemsize, steps)


def _image(values: NDArray[Any], groups: int, strides: Strides | None) -> _Strided:
    assert strides
    steps = (strides.images, strides.groups, 1, strides.rows, strides.cols)
    return _Strided(values.reshape(len(values), groups, -1, *values.shape[2:]), steps, strides.offset)


class Planned:
    """A layer with its values. `tensors` has the names of `lowering.Addresses`, and `c` is the result."""

    def __init__(
        self,
        rng: Random,
        shape: Conv,
        plan: Plan,
        extreme: bool,
        zero_points: bool,
        products: NDArray[np.int32] | None = None,
    ) -> None:
        self.shape, self.plan = shape, plan
        hw, setting, groups = plan.hw, shape.setting, shape.groups
        numerics = self.numerics = random_numerics(rng, shape, hw.format.is_float, zero_points)

        def coded(values: NDArray[Any], coding: Coding) -> NDArray[Any]:
            return values.view(np.uint8) if coding.unsigned else values

        x, w = map(coded, random_operands(rng, shape, hw.dtype, extreme), numerics[:2])
        if hw.dtype == "fp32" and shape.r == shape.s == 1 and rng.random() < 0.5:
            opposed(rng, shape, x, w)
        self.tensors = {"a": _image(x, groups, setting.a)}
        if b := setting.b:
            weights = w.reshape(groups, shape.k // groups, -1)
            weights[:] = weights if b.groups else weights[0]
            self.tensors["b"] = _Strided(weights, (b.groups, b.filters, b.channels), b.offset)
        else:
            self.tensors["b"] = _Strided(lowering.weight_bytes(shape, plan, w), (1,))

        result: NDArray[Any]
        if hw.format.is_float:
            result = ordered_sums(shape, x, w, summation_order(plan))
        else:
            x, w = decoded(x, numerics.a), decoded(w, numerics.b)
            exact = products is None
            result = (
                reference(shape, x, w) if exact else table_sums(shape, x, w, products, plan.schedule.flow)
            )
            result = result.astype(np.int32)
        if post := numerics.post:
            residual = None
            if setting.residual:
                residual = coded(random_tensor(rng, shape.result_size, hw.dtype, extreme), post.residual)
            if hw.format.is_float:
                sums = result.view(np.float32)
                post.bias[:] = cancelling(rng, post.bias, sums[0, :, -1, -1])
                if residual is not None:
                    residual = cancelling(rng, residual, float_post(shape, sums, post, None, x.dtype))
                result = float_post(shape, sums, post, residual, x.dtype)
            else:
                if rng.random() < 0.4:
                    post = aimed(rng, post, result[0, :, -1, -1])
                    self.numerics = numerics._replace(post=post)
                result = integer_post(shape, result, post, residual)
            self.tensors["parameters"] = _Strided(parameter_bytes(plan, post), (1,))
            if residual is not None:
                self.tensors["residual"] = _image(residual, groups, setting.c)
        self.tensors["c"] = _image(result, groups, setting.c)

        self.counters = {"_".join(access): count for access, count in plan_counts(plan).items()}
        self.counters |= walk(plan)._asdict() | {"macs": plan.macs}
        if not setting.pool and plan.stack == 1:  # Those two do MACs of their own at a block's edges.
            live = reference(shape, (x != 0).astype(np.int8), (w != 0).astype(np.int8)).sum()
            self.counters["gated_macs"] = shape.macs - int(live)

    @classmethod
    def of(cls, layer: Layer, model: Model) -> "Planned":
        rng = Random(layer.seed)
        return cls(rng, *plan_layer(rng, layer, model.hw), layer.extreme, layer.zero_points, model.products)


class Job:
    """The layers' tensors and descriptors in any order, with random guard bytes in every gap.

    Addresses here count from the image's start. An output starts as the complement of its right value.
    """

    def __init__(self, rng: Random, layers: list[Planned]) -> None:
        self.layers = layers
        spans = {(n, name): t.span for n, layer in enumerate(layers) for name, t in layer.tensors.items()}
        spans[0, "list"] = len(layers) * DESCRIPTOR_BYTES
        self._at, self.size = {}, lowering.ALIGNMENT
        for key in rng.sample(list(spans), len(spans)):
            self._at[key] = self.size
            self.size += round_up(spans[key], lowering.ALIGNMENT) + lowering.ALIGNMENT * rng.randint(1, 3)
        if self.size > MEMORY_BYTES:
            raise InputError(f"the case takes {self.size:,} bytes, and the bench has {MEMORY_BYTES:,}")
        self.list_address = self._at[0, "list"]
        self.last_output_byte = max(self._at[n, "c"] + spans[n, "c"] for n in range(len(layers))) - 1
        self._tensors = np.frombuffer(rng.randbytes(self.size), np.uint8).copy()
        for n, layer in enumerate(layers):
            for name, tensor in layer.tensors.items():
                tensor.view(self._tensors, self._at[n, name])[...] = tensor.values
            _bits(self._output(self._tensors, n))[...] = ~_bits(layer.tensors["c"].values)

    def image(self, origin: int) -> Bytes:
        """The memory before the job, when it starts `origin` bytes into the window."""
        image = self._tensors.copy()
        for n, layer in enumerate(self.layers):
            at = lowering.Addresses(**{name: origin + self._at[n, name] for name in layer.tensors})
            descriptor = lowering.descriptor(layer.plan, at, layer.numerics)
            self.descriptor(image, n)[:] = np.frombuffer(descriptor, np.uint8)
        return image

    def descriptor(self, image: Bytes, index: int) -> Bytes:
        return image[self.list_address + index * DESCRIPTOR_BYTES :][:DESCRIPTOR_BYTES]

    def counters(self, layers: int) -> Counter[str]:
        """The predicted totals of the first `layers`."""
        totals = Counter[str]()
        for layer in self.layers[:layers]:
            totals.update(layer.counters)
        return totals

    def beats(self, layers: int, accesses: Sequence[str] = BUS_BEATS) -> int:
        return sum(self.counters(layers)[f"{access}_beats"] for access in accesses)

    def check(self, before: Bytes, after: Bytes, *, ended: int, begun: int, trusted: bool = True) -> None:
        """The first `ended` layers must be right, and nothing may be written but the outputs of the first
        `begun`. What the ones between have written must be right too, if they are `trusted`.
        """
        after = after.copy()
        for n, layer in enumerate(self.layers[:begun]):
            got, expected, unwritten = (
                self._output(after, n),
                layer.tensors["c"].values,
                self._output(before, n),
            )
            wrong = (_bits(got) != _bits(expected)) & ~((got != got) & (expected != expected))
            missing = _bits(got) == _bits(unwritten)
            if (wrong := wrong if n < ended else wrong & ~missing & trusted).any():
                index = tuple(np.argwhere(wrong)[0].tolist())
                place = [index[0], index[1] * got.shape[2] + index[2], *index[3:]]
                found = "was never written" if missing[index] else f"is {got[index]}"
                raise CheckError(
                    f"wrong output: y{place} of layer {n} {found}, and should be {expected[index]}"
                    f" ({wrong.sum():,} of {wrong.size:,} elements are wrong)"
                )
            got[...] = unwritten
        if (strays := np.flatnonzero(after != before)).size:
            below = [(at, key) for key, at in self._at.items() if at <= strays[0]]
            at, (n, name) = max(below, default=(0, (0, "image")))
            raise CheckError(
                f"stray write: {strays.size:,} bytes outside the output changed, the first"
                f" {strays[0] - at:,} bytes after the start of layer {n}'s {name}"
            )

    def _output(self, memory: Bytes, index: int) -> NDArray[Any]:
        return self.layers[index].tensors["c"].view(memory, self._at[index, "c"])


def _bits(values: NDArray[Any]) -> NDArray[Any]:
    return values.view(f"u{values.itemsize}")
