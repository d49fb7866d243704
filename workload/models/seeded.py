"""Layers with seeded weights, as a float graph or in the QDQ form of onnxruntime's quantizer.

No data is ever run to calibrate them. Each tensor carries a sample of the values that it should hold
for normally distributed inputs. That sets its quantization range, and the next layer's weight scale and
bias, which normalize it as a folded batch norm would.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto

from gridfold.workload.models.writer import Quantization, Writer

Sample = NDArray[np.float64]
Activation = Literal["relu", "relu6"] | None

SAMPLE_SIZE = 4096
CEILINGS = {"relu": np.inf, "relu6": 6.0}
WEIGHT_LIMIT = 127
WEIGHT_DEVIATION = WEIGHT_LIMIT / 3**0.5  # of a uniform distribution
CHANNEL_GAINS = (0.8, 1.2)
BIAS_DEVIATION = 0.2
# In deviations. A ReLU that cuts less than half steadies the scale of a deep network.
LIFT_BEFORE_RELU = 0.5
HEADROOM = 1.15


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple[int, ...]
    sample: Sample
    parameters: tuple[str, str] | None = None  # The scale and zero point that it last passed through.
    scale: float = 1.0


class Network:
    def __init__(self, name: str, dtype: str, seed: int, weights: bool) -> None:
        self.writer = Writer(name)
        self.quantized = dtype == "int8"
        self.real = np.float16 if dtype == "fp16" else np.float32
        self._weights = np.random.default_rng(seed) if weights else None
        self._statistics = np.random.default_rng(0)  # Scales depend on neither the seed nor the weights.
        normal = self._statistics.standard_normal(SAMPLE_SIZE)
        self._normal = (normal - normal.mean()) / normal.std()

    def input(self, name: str, *shape: int) -> Tensor:
        self.writer.input(self.writer.reserve(name), self.real, shape)
        return self.rounded(name, Tensor(name, shape, self.normal()))

    def finish(self, name: str, x: Tensor) -> ModelProto:
        """`x` is the last node's result."""
        self.writer.graph.node[-1].output[0] = self.writer.reserve(name)
        self.writer.output(name, self.real, x.shape)
        return self.writer.model

    def normal(self, deviation: float = 1.0, mean: float = 0.0) -> Sample:
        return mean + deviation * self._normal

    def shuffled(self, sample: Sample) -> Sample:
        return self._statistics.permutation(sample)

    def conv(
        self,
        name: str,
        x: Tensor,
        filters: int,
        kernel: int = 1,
        stride: int = 1,
        *,
        pad: int | None = None,
        groups: int = 1,
        then: Activation = None,
        gain: float = 1.0,
    ) -> Tensor:
        batch, channels, side, _ = x.shape
        pad = kernel // 2 if pad is None else pad
        out = (side + 2 * pad - kernel) // stride + 1
        w, bias, sample = self._affine(name, x, (filters, channels // groups, kernel, kernel), 0, then, gain)
        y = self.writer.node("Conv", name, x.name, w, bias, group=groups, **window(kernel, stride, pad))
        return self.rounded(name, Tensor(y, (batch, filters, out, out), sample), then)

    def gemm(self, name: str, x: Tensor, width: int, then: Activation = None) -> Tensor:
        w, bias, sample = self._affine(name, x, (width, x.shape[1]), 0, then, 1.0)
        y = self.writer.node("Gemm", name, x.name, w, bias, transB=1)
        return self.rounded(name, Tensor(y, (x.shape[0], width), sample), then)

    def linear(self, name: str, x: Tensor, width: int, gain: float = 1.0) -> Tensor:
        """Along the last axis. The bias is added before the result is quantized."""
        w, bias, sample = self._affine(name, x, (x.shape[-1], width), 1, None, gain)
        y = self.writer.node("Add", f"{name}_add_bias", self.writer.node("MatMul", name, x.name, w), bias)
        return self.rounded(name, Tensor(y, (*x.shape[:-1], width), sample))

    def add(self, name: str, a: Tensor, b: Tensor, then: Activation = None) -> Tensor:
        y = self.writer.node("Add", name, a.name, b.name)
        return self.rounded(name, Tensor(y, a.shape, a.sample + self.shuffled(b.sample)), then)

    def computed(
        self,
        op: str,
        name: str,
        inputs: Sequence[str],
        shape: Sequence[int],
        sample: Sample,
        **attributes: Any,
    ) -> Tensor:
        return self.rounded(
            name, Tensor(self.writer.node(op, name, *inputs, **attributes), (*shape,), sample)
        )

    def moved(
        self, op: str, name: str, x: Tensor, shape: Sequence[int], *more: str, **attributes: Any
    ) -> Tensor:
        """An operator that only picks among its input's values, and so keeps their quantization."""
        y = replace(x, name=self.writer.node(op, name, x.name, *more, **attributes), shape=tuple(shape))
        return self._through_integers(name, y)

    def reshape(self, name: str, x: Tensor, *shape: int) -> Tensor:
        return self.moved("Reshape", name, x, shape, self.writer.constant(f"{name}_shape", shape, np.int64))

    def transpose(self, name: str, x: Tensor, *order: int) -> Tensor:
        return self.moved("Transpose", name, x, [x.shape[axis] for axis in order], perm=order)

    def parameter(self, name: str, shape: tuple[int, ...], deviation: float, mean: float = 0.0) -> str:
        """A learnt float tensor."""
        return self._learnt(name, self.real, shape, lambda rng: rng.normal(mean, deviation, shape))

    def rounded(self, name: str, x: Tensor, then: Activation = None) -> Tensor:
        """Applies the activation, and quantizes. A range that starts at zero is itself a ReLU."""
        if then:
            x = replace(x, sample=x.sample.clip(0, CEILINGS[then]))
        if self.quantized:
            low = HEADROOM * min(x.sample.min(), 0)
            high = min(HEADROOM * max(x.sample.max(), 0), CEILINGS[then or "relu"])
            scale = np.float32((high - low) / 255)
            zero = np.array(-128 - round(low / scale), np.int8)
            parameters = self.writer.parameters(name, Quantization(np.array(scale), zero))
            return self._through_integers(name, replace(x, parameters=parameters, scale=float(scale)))
        if then == "relu6":
            ends = [self.writer.constant(f"{name}_clip_{end}", end, self.real) for end in (0, 6)]
            return replace(x, name=self.writer.node("Clip", f"relu6_{name}", x.name, *ends))
        return replace(x, name=self.writer.node("Relu", f"relu_{name}", x.name)) if then else x

    def _through_integers(self, name: str, x: Tensor) -> Tensor:
        if x.parameters is None:
            return x
        integers = self.writer.node("QuantizeLinear", f"quantize_{name}", x.name, *x.parameters)
        return replace(
            x, name=self.writer.node("DequantizeLinear", f"dequantize_{name}", integers, *x.parameters)
        )

    def _affine(
        self, name: str, x: Tensor, shape: tuple[int, ...], axis: int, then: Activation, gain: float
    ) -> tuple[str, str, Sample]:
        """Weights with their filters along `axis` and a bias, for a result whose deviation is `gain`."""
        filters = shape[axis]
        others = tuple(other for other in range(len(shape)) if other != axis)
        step = gain / (x.sample.std() * WEIGHT_DEVIATION * (prod(shape) / filters) ** 0.5)
        scale = (step * self._statistics.uniform(*CHANNEL_GAINS, filters)).astype(np.float32)
        lift = gain * LIFT_BEFORE_RELU if then else 0.0
        sample = self.normal(gain * (1 + BIAS_DEVIATION**2) ** 0.5, lift)
        levels = np.zeros(0, np.int8) if self._weights is None else _uniform_levels(self._weights, shape)

        def bias(rng: np.random.Generator) -> Sample:
            offset = x.sample.mean() * scale * levels.sum(others, np.int32)
            return rng.normal(lift, gain * BIAS_DEVIATION, filters) - offset

        if not self.quantized:
            spread = np.expand_dims(scale, others)
            w = self._learnt(f"{name}_weight", self.real, shape, lambda _: levels * spread)
            return w, self._learnt(f"{name}_bias", self.real, (filters,), bias), sample
        bias_scale = scale * np.float32(x.scale)
        w = self._learnt(f"{name}_weight", np.int8, shape, lambda _: levels)
        b = self._learnt(f"{name}_bias", np.int32, (filters,), lambda rng: np.rint(bias(rng) / bias_scale))
        return (
            self.writer.dequantize(w, Quantization(scale, np.zeros(filters, np.int8), axis)),
            self.writer.dequantize(b, Quantization(bias_scale, np.zeros(filters, np.int32), 0)),
            sample,
        )

    def _learnt(
        self,
        name: str,
        dtype: type,
        shape: tuple[int, ...],
        draw: Callable[[np.random.Generator], NDArray[Any]],
    ) -> str:
        if self._weights is None:
            return self.writer.absent(name, dtype, shape)
        return self.writer.constant(name, draw(self._weights), dtype)


def window(kernel: int, stride: int, pad: int) -> dict[str, Any]:
    return {"kernel_shape": [kernel] * 2, "strides": [stride] * 2, "pads": [pad] * 4}


def _uniform_levels(rng: np.random.Generator, shape: tuple[int, ...]) -> NDArray[np.int8]:
    """Eight weights from each random word, which is several times quicker than `rng.integers`."""
    levels = rng.bit_generator.random_raw(-(-prod(shape) // 8)).view(np.int8)[: prod(shape)]
    return levels.clip(-WEIGHT_LIMIT, WEIGHT_LIMIT, out=levels).reshape(shape)
