"""Turns the bench's log of MAVeC's messages into a listing for people."""

import re
import struct
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from gridfold.arch.formats import INTEGER_BITS
from gridfold.arch.mavec import QUAD, SITE_M, TILE
from gridfold.arch.messages import HOP_BITS, TO_THE_EDGE, Opcode, decode
from gridfold.tb.protocol import PERIOD_NS

MOST_MESSAGES = 2_000_000
_SIDES = {"quad": QUAD, "tile": TILE, "site_m": SITE_M, "site_o": 1}
_NAMES = {opcode.value: opcode.name for opcode in Opcode}
_COLUMNS = "{:>9} {:>4} {:>4}  {:<9}  {:<15}  {:<11}  {:<14}  {}"


def write_listing(log: Iterable[str], path: Path) -> None:
    """A line for each message at each site that it reaches. Cycles count from the simulator's start."""
    with path.open("w", encoding="utf-8") as listing:
        print(_COLUMNS.format("cycle", "row", "col", "link", "opcode", "to", "value", "next"), file=listing)
        for number, line in enumerate(log):
            if number == MOST_MESSAGES:
                print(f"The listing stops at {MOST_MESSAGES:,} messages.", file=listing)
            elif line.endswith("\n"):  # A simulator that was killed leaves its last line unfinished.
                print(_describe(*line.split()).rstrip(), file=listing)


def _describe(time: str, site: str, link: str, is_float: str, bits: str) -> str:
    message = decode(int(bits, 16))
    opcode, value = message["opcode"], message["value"]
    if is_float == "1":
        number = f"{struct.unpack('<f', value.to_bytes(4, 'little'))[0]:.9g}"
    else:
        # Operands are narrower than sums.
        is_operand = link == "multicast" or opcode == Opcode.PROGRAM
        sign = 1 << (INTEGER_BITS if is_operand else 32) - 1
        number = str((value + sign) % (2 * sign) - sign)
    onward = f"{_NAMES.get(message['next_opcode'], '?')} to {_route(message['next_destination'])}"
    return _COLUMNS.format(
        int(time) // PERIOD_NS,
        *_place(site),
        link,
        _NAMES.get(opcode, "?"),
        "column" if link == "multicast" else _route(message["destination"]),
        number,
        onward if message["next_opcode"] else "",
    )


def _route(destination: int) -> str:
    right, down = divmod(destination, 1 << HOP_BITS)
    if right == TO_THE_EDGE:
        return "edge"
    return ",".join(f"{way}+{hops}" for way, hops in (("right", right), ("down", down)) if hops) or "here"


@cache
def _place(site: str) -> tuple[int, int]:
    """The row and column of the site with this instance path."""
    steps = re.findall(r"\.(quad|tile|site_m|site_o)_(\d+)_(\d+)", site)
    return sum(_SIDES[level] * int(row) for level, row, _ in steps), sum(
        _SIDES[level] * int(col) for level, _, col in steps
    )
