"""Runs one layer at a time in a small memory, while the host holds the tensors between layers."""

from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridfold.arch.descriptor import DESCRIPTOR_BYTES
from gridfold.mapping.cost import Cost
from gridfold.mapping.generated.plan import Plan
from gridfold.mapping.generated.volume import round_up
from gridfold.runtime import lowering
from gridfold.runtime.driver import Driver, Listed
from gridfold.runtime.post_fields import parameter_bytes
from gridfold.workload.numerics import RAW, Numerics
from gridfold.workload.shapes import Gemm, Shape


class Operands(NamedTuple):
    """Laid out as `shape.tensors` says. A residual lies as the result does."""

    a: NDArray[Any]
    b: NDArray[Any]
    residual: NDArray[Any] | None = None
    numerics: Numerics = RAW


class Stager:
    """The last `reserve` bytes of the memory keep weights for later inferences, for as many layers as fit.

    Nothing else may write to that memory while it is in use.
    """

    def __init__(self, memory_bytes: int, reserve: int) -> None:
        self.memory_bytes = memory_bytes
        self.room = self._reserve_used = (memory_bytes - reserve) // lowering.ALIGNMENT * lowering.ALIGNMENT
        self._kept: dict[bytes, int] = {}
        # The weights that the last layer left behind the descriptor.
        self._passing = b""

    def fits(self, shape: Shape, plan: Plan, given: Operands) -> bool:
        sizes = [len(self._constants(shape, plan, given)[0]), given.a.nbytes]
        sizes += [_result_bytes(shape, plan)] * (1 + shape.setting.residual)
        return DESCRIPTOR_BYTES + sum(map(_aligned, sizes)) <= self.room

    def run(
        self, driver: Driver, shape: Shape, plan: Plan, given: Operands, expected_cycles: int
    ) -> tuple[NDArray[Any], Cost]:
        write, size = driver.device.write_memory, _result_bytes(shape, plan)
        constants, parameters_at = self._constants(shape, plan, given)
        b = self._load(driver, constants)
        a = DESCRIPTOR_BYTES + len(self._passing)
        c = a + _aligned(given.a.nbytes)
        at = lowering.Addresses(a, b, c, parameters=b + parameters_at, residual=c + _aligned(size))
        write(0, np.frombuffer(lowering.descriptor(plan, at, given.numerics), np.uint8))
        write(at.a, lowering.input_bytes(shape, given.a))
        if given.residual is not None:
            write(at.residual, lowering.input_bytes(shape, given.residual))
        (cost,) = driver.run_list(0, [Listed(plan.hw, shape, expected_cycles)])
        data, post = driver.device.read_memory(at.c, size), given.numerics.post
        if not post:
            return lowering.output_tensor(shape, plan.hw, data), cost
        integers = np.uint8 if post.result.unsigned else np.int8
        results = data.view(given.a.dtype if plan.hw.format.is_float else integers)
        if isinstance(shape, Gemm):
            return results.reshape(shape.result_size), cost
        images, filters, *pixels = shape.result_size
        return results.reshape(images, *pixels, filters).transpose(0, 3, 1, 2), cost

    @staticmethod
    def _constants(shape: Shape, plan: Plan, given: Operands) -> tuple[bytes, int]:
        """The weights and then the post-ops' parameters, and where those start."""
        post = given.numerics.post
        weights = _padded(lowering.weight_bytes(shape, plan, given.b))
        return weights + (_padded(parameter_bytes(plan, post)) if post else b""), len(weights)

    def _load(self, driver: Driver, constants: bytes) -> int:
        """Their address. They are written only if they are not there yet."""
        data, passed, self._passing = np.frombuffer(constants, np.uint8), self._passing, b""
        if constants not in self._kept and self._reserve_used + data.size <= self.memory_bytes:
            driver.device.write_memory(self._reserve_used, data)
            self._kept[constants], self._reserve_used = self._reserve_used, self._reserve_used + data.size
        if constants in self._kept:
            return self._kept[constants]
        if constants != passed:
            driver.device.write_memory(DESCRIPTOR_BYTES, data)
        self._passing = constants
        return DESCRIPTOR_BYTES


def _aligned(size: int) -> int:
    return round_up(size, lowering.ALIGNMENT)


def _padded(data: NDArray[np.uint8]) -> bytes:
    return data.tobytes().ljust(_aligned(data.size), b"\0")


def _result_bytes(shape: Shape, plan: Plan) -> int:
    return prod(shape.result_size) * plan.result_element
