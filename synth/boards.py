"""The boards that gridfold builds for, and what their FPGAs hold."""

from typing import NamedTuple


class Resources(NamedTuple):
    """A RAM is a block of the family's smallest kind: 18 Kibit, or 4 Kibit on the iCE40."""

    luts: int
    ffs: int
    dsps: int
    brams: int

    def excess(self, capacity: "Resources") -> list[str]:
        return [
            f"{used:,} {name} of {held:,}"
            for name, used, held in zip(RESOURCE_NAMES, self, capacity, strict=True)
            if used > held
        ]


RESOURCE_NAMES = ("LUTs", "flip-flops", "DSPs", "block RAMs")


class Board(NamedTuple):
    """`platform` is a class in `amaranth_boards`, and `loader` the board's name in openFPGALoader."""

    name: str
    platform: str
    capacity: Resources
    loader: str


_ECP5_85 = Resources(83640, 83640, 156, 208)
BOARDS = {
    board.name: board
    for board in (
        # The 12F is the 25F's die, and nextpnr uses all of it.
        Board("ulx3s-12f", "ulx3s:ULX3S_12F_Platform", Resources(24288, 24288, 28, 56), "ulx3s"),
        Board("ulx3s-45f", "ulx3s:ULX3S_45F_Platform", Resources(43848, 43848, 72, 108), "ulx3s"),
        Board("ulx3s-85f", "ulx3s:ULX3S_85F_Platform", _ECP5_85, "ulx3s"),
        Board("ecp5-evn", "ecp5_5g_evn:ECP55GEVNPlatform", _ECP5_85, "ecp5_evn"),
    )
}
DEFAULT_BOARD = "ulx3s-85f"
ARTY = Board("arty-a7-100", "arty_a7:ArtyA7_100Platform", Resources(63400, 126800, 240, 270), "arty_a7_100t")
TARGETS = ("ecp5", "xc7", "ice40")

# Integer systolic arrays are pipelined for the first clock. Other builds have slower adders or routers.
FAST_MHZ, SLOW_MHZ = 100, 25
MHZ_RANGE = (20, 200)
