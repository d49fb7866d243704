"""Number formats. Integers sum in int32, and floats in FP32."""

from dataclasses import dataclass
from typing import Literal

Dtype = Literal["int8", "fp16", "bf16", "fp32"]


@dataclass(frozen=True)
class Format:
    """Energies are Horowitz's, in pJ: the multiply, and the 32-bit add that follows it."""

    name: Dtype
    bytes: int
    numpy_name: str
    multiply_pj: float
    add_pj: float

    @property
    def is_float(self) -> bool:
        return self.name != "int8"


# A descriptor names a format by its place here. Horowitz has no bf16, which is priced as fp16.
FORMATS: dict[Dtype, Format] = {
    "int8": Format("int8", 1, "int8", 0.2, 0.1),
    "fp16": Format("fp16", 2, "float16", 1.1, 0.9),
    "bf16": Format("bf16", 2, "bfloat16", 1.1, 0.9),
    "fp32": Format("fp32", 4, "float32", 3.7, 0.9),
}
SUM_BYTES = 4
# Of a byte less its zero point.
INTEGER_BITS = 9
# -0.0: adding it changes no float, not even a zero.
FLOAT_IDENTITY = 0x8000_0000

# Cycles from operands to result.
FLOAT_MULTIPLY = 4
FLOAT_ADD = 3
