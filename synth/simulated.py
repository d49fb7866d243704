"""A board in Verilator, which the host reaches as it would a real one: through a serial port."""

import contextlib
import os
import subprocess
import tty
from collections.abc import Iterator
from importlib import resources

from gridfold.arch.generated import Generated
from gridfold.synth.protocol import BAUD
from gridfold.synth.top import BOARD_TOP, board_verilog
from gridfold.tb.build import verilog
from gridfold.tb.verilate import executable

# A slow clock makes the line fast: five cycles a bit, where 100 MHz would spend 33.
CLOCK_HZ = 5 * BAUD


@contextlib.contextmanager
def simulated_board(
    hw: Generated, *, memory_kib: int = 128, clock_hz: int = CLOCK_HZ, damage: float = 0.0, seed: int = 0
) -> Iterator[str]:
    """The path of the board's port. `damage` is the share of bytes, each way, that the line spoils."""
    files = verilog(hw) | board_verilog(hw, memory_kib * 1024, clock_hz)
    files["board.cpp"] = resources.files("gridfold.tb").joinpath("board.cpp").read_text()
    program = executable(files, BOARD_TOP)
    board_end, host_end = os.openpty()
    try:
        tty.setraw(host_end)
        os.set_blocking(board_end, False)
        command = [program, *map(str, (board_end, clock_hz / BAUD, damage, seed))]
        with subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[board_end], process_group=0):
            yield os.ttyname(host_end)
    finally:
        os.close(board_end)
        os.close(host_end)
