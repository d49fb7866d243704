"""From elements as memory holds them to operands as the arithmetic takes them."""

from amaranth import Cat, Const, Module, Value

from gridfold.arch.formats import INTEGER_BITS, Format
from gridfold.arch.generated import Generated
from gridfold.rtl.floats import widen_bf16, widen_fp16
from gridfold.rtl.layer import LayerRegisters
from gridfold.rtl.parts import lanes, wire


def to_operands(
    m: Module, hw: Generated, layer: LayerRegisters, elements: Value, count: int, tensor: str
) -> Value:
    """`Shell.operand_bits` for each of `count` lanes: an FP32 number, or an integer less its zero point."""
    is_signed, zero = layer[f"{tensor}_signed"], layer[f"{tensor}_zero"]

    def convert(each: Format, element: Value) -> Value:
        if each.name == "int8":
            # The zero point is coded as the elements are, so flipping both signs leaves their difference.
            minuend, subtrahend = (Cat(byte[:7], byte[7] ^ is_signed) for byte in (element, zero))
            return Cat((minuend - subtrahend)[:INTEGER_BITS], Const(0, hw.operand_bits - INTEGER_BITS))
        return {"fp16": widen_fp16, "bf16": widen_bf16}[each.name](m, element) if each.bytes == 2 else element

    def vector(each: Format) -> Value:
        return Cat(convert(each, element) for element in lanes(elements, 8 * each.bytes)[:count])

    return wire(m, layer.by_format(vector), f"{tensor}_operands")
