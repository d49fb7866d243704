"""Vendor blocks that take the place of generic modules, with the same ports and latency."""

import re
from collections.abc import Mapping

from gridfold.arch.formats import INTEGER_BITS
from gridfold.arch.generated import Generated

_MULTIPLIER = re.compile(r"(gridfold_multiplier_(\d+))\.v")
_DSP_BITS = 18


def with_ecp5_primitives(hw: Generated, verilog: Mapping[str, str]) -> dict[str, str]:
    """Yosys would infer the multipliers, but leave their registers outside the DSP blocks."""
    files = dict(verilog)
    for found in filter(None, map(_MULTIPLIER.fullmatch, verilog)):
        bits = int(found[2])
        files[found[0]] = _ecp5_multiplier(
            found[1], bits, hw.multiplier_stages if bits == INTEGER_BITS else 0
        )
    return files


def _ecp5_multiplier(module: str, bits: int, stages: int) -> str:
    """`valid` zeroes an operand rather than driving an enable, of which neighbouring blocks share too few."""
    # Operands lie in the block's top bits, since zeros below them need no wires and a sign above would.
    spare = _DSP_BITS - bits
    zero = "1'b0"
    inputs = {
        pin: [zero] * spare + [f"{source}[{n}]" for n in range(bits)]
        for pin, source in (("A", "a_valid"), ("B", "b"))
    } | {"C": [zero] * _DSP_BITS}
    pins = [" ".join(f".{pin}{n}({net})," for n, net in enumerate(nets)) for pin, nets in inputs.items()]
    pins.append(" ".join(f".P{2 * spare + n}(product0[{n}])," for n in range(2 * bits)))
    connections = "\n    ".join(pins)
    staged = "".join(
        f"  reg [{2 * bits - 1}:0] product{stage + 1} = 0;\n"
        f"  always @(posedge clk) product{stage + 1} <= product{stage};\n"
        for stage in range(stages)
    )
    return f"""module {module}(
  input clk, rst, valid, input [{bits - 1}:0] a, b, output [{2 * bits - 1}:0] product, output gated
);
  wire [{bits - 1}:0] a_valid = valid ? a : {bits}'d0;
  reg was_valid = 0, a_any = 0, b_any = 0;
  always @(posedge clk) {{was_valid, a_any, b_any}} <= {{valid, |a, |b}};
  assign gated = was_valid & ~(a_any & b_any);
  wire [{2 * bits - 1}:0] product0;
{staged}  assign product = product{stages};
  MULT18X18D #(.REG_INPUTA_CLK("CLK0"), .REG_INPUTB_CLK("CLK0"), .REG_OUTPUT_CLK("CLK0")) block (
    {connections}
    .SIGNEDA(1'b1), .SIGNEDB(1'b1), .SOURCEA(1'b0), .SOURCEB(1'b0), .CLK0(clk), .CE0(1'b1), .RST0(1'b0)
  );
endmodule
"""
