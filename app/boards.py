"""Which board the user means, and whether it holds the hardware that they described."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from gridfold.arch.generated import Generated
from gridfold.arch.registers import Register
from gridfold.synth.serial_device import SerialDevice
from gridfold.workload.errors import InputError

SIMULATED = "simulated-board"


@contextmanager
def open_board(name: str, hw: Generated) -> Iterator[SerialDevice]:
    """`name` is serial:PORT, or `SIMULATED` for the whole board's design in Verilator."""
    kind, _, port = name.partition(":")
    with ExitStack() as stack:
        if name == SIMULATED:
            from gridfold.synth.simulated import simulated_board

            port = stack.enter_context(simulated_board(hw))
        elif kind != "serial" or not port:
            raise InputError(f"the device must be serial:PORT or {SIMULATED}; got {name!r}")
        board = stack.enter_context(SerialDevice(port))
        (build,) = board.read_registers([Register.BUILD])
        advice = "Give --hw the gridfold.toml that lies beside its bitstream"
        if build != hw.identity:
            raise InputError(
                f"the board on {port} holds the build {build:#010x}, not this {hw.name} "
                f"({hw.identity:#010x}). {advice}"
            )
        if board.memory_latency != hw.memory_latency:
            raise InputError(
                f"the board on {port} has memory_latency = {board.memory_latency}, "
                f"not {hw.memory_latency}. {advice}"
            )
        yield board
