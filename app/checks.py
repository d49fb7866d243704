"""Compares a run with numpy's result and with the prediction."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridfold.golden.inexact import table_sums
from gridfold.golden.ordered import float64_misses, ordered_sums
from gridfold.golden.post import decoded, float_post, integer_post
from gridfold.golden.reference import reference
from gridfold.mapping.cost import Counts
from gridfold.mapping.generated.order import summation_order
from gridfold.mapping.generated.plan import Plan
from gridfold.result import Deviation
from gridfold.runtime.staging import Operands
from gridfold.tensors import first_index
from gridfold.workload.errors import InputError
from gridfold.workload.shapes import Shape

INT32 = np.iinfo(np.int32)


def golden_output(
    name: str, shape: Shape, plan: Plan, given: Operands, products: NDArray[Any] | None = None
) -> NDArray[Any]:
    """What a layer must give for its operands. `name` is the result's, for a sum that overflows."""
    a, b, post = given.numerics
    sums = golden_sums(shape, plan, decoded(given.a, a), decoded(given.b, b), products)
    if plan.hw.format.is_float:
        return float_post(shape, sums, post, given.residual, given.a.dtype) if post else sums
    require_int32(name, sums + post.bias.reshape(-1, *[1] * (sums.ndim - 2)) if post else sums)
    return integer_post(shape, sums, post, given.residual) if post else sums


def require_int32(name: str, expected: NDArray[np.int64]) -> None:
    """The hardware's sums wrap, which is harmless as long as each final one fits."""
    if (outside := (expected < INT32.min) | (expected > INT32.max)).any():
        index = first_index(outside)
        raise InputError(f"{name}{list(index)} would be {expected[index]:,}, which overflows the int32 sums")


def golden_sums(
    shape: Shape, plan: Plan, a: NDArray[Any], b: NDArray[Any], products: NDArray[Any] | None = None
) -> NDArray[Any]:
    """What the array must give. `products` is the table of the user's own multiplier."""
    if plan.hw.format.is_float:
        return ordered_sums(shape, a, b, summation_order(plan))
    return (
        reference(shape, a, b) if products is None else table_sums(shape, a, b, products, plan.schedule.flow)
    )


def deviation(got: NDArray[Any], exact: NDArray[Any]) -> Deviation:
    difference = got.astype(np.float64) - exact
    rms, exact_rms = (np.sqrt(np.mean(np.square(each, dtype=np.float64))) for each in (difference, exact))
    return Deviation(float(rms), float(exact_rms), float(abs(difference).max()))


def output_fault(name: str, got: NDArray[Any], expected: NDArray[Any]) -> str | None:
    """Floats must match bit for bit, except that any NaN equals any NaN."""
    if got.dtype.kind in "iu":
        wrong = got != expected
    else:
        bits = f"u{got.itemsize}"
        wrong = (got.view(bits) != expected.view(bits)) & ~(np.isnan(got) & np.isnan(expected))
    return _first_wrong(name, got, wrong, lambda index: f"expected {expected[index]!s}")


def rounding_fault(
    name: str, shape: Shape, a: NDArray[Any], b: NDArray[Any], got: NDArray[Any]
) -> str | None:
    """The check of floats that knows nothing of the mapping."""
    wrong = float64_misses(shape, a, b, got)
    return _first_wrong(name, got, wrong, lambda _: "further from the float64 result than rounding allows")


def _first_wrong(
    name: str, got: NDArray[Any], wrong: NDArray[np.bool_], why: Callable[[tuple[int, ...]], str]
) -> str | None:
    if not wrong.any():
        return None
    index = first_index(wrong)
    return (
        f"output mismatch at {name}{list(index)}: got {got[index]!s}, {why(index)} "
        f"({wrong.sum():,} of {wrong.size:,} elements are wrong)"
    )


def counter_fault(measured: Counts, predicted: Counts) -> str | None:
    got, expected = _flatten(measured), _flatten(predicted)
    differences = [
        f"{counter} measured {got.get(counter, 0):,}, predicted {expected.get(counter, 0):,}"
        for counter in expected | got
        if got.get(counter, 0) != expected.get(counter, 0)
    ]
    return f"counter mismatch: {'; '.join(differences)}" if differences else None


def _flatten(counts: Counts) -> dict[str, int]:
    return {
        f"{level}.{tensor}.{access}": count
        for level, tensors in counts.items()
        for tensor, accesses in tensors.items()
        for access, count in accesses.items()
    }
