"""The kinds of hardware that have Verilog."""

from gridfold.arch.mavec import Mavec
from gridfold.arch.systolic import Systolic

Generated = Systolic | Mavec
