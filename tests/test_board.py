"""The whole board's design in Verilator, reached through a pseudo-terminal."""

import os
import random

import numpy as np
import pytest
from test_hardware import expected_output

from gridfold.arch.hardware import load_hardware
from gridfold.arch.registers import Register, Status
from gridfold.mapping.solve import evaluate
from gridfold.runtime.driver import Driver, Listed
from gridfold.synth import serial_device
from gridfold.synth.protocol import ESCAPE, FLAG, MOST_WORDS
from gridfold.synth.serial_device import SerialDevice, frame, unframe
from gridfold.synth.simulated import simulated_board
from gridfold.tb.verify.mappings import random_mapping
from gridfold.tb.verify.shapes import random_shape
from gridfold.tb.verify.values import random_operands
from gridfold.workload.errors import CheckError, InputError
from gridfold.workload.shapes import Gemm

SMALL = {"rows": 4, "cols": 4, "scratchpad_kib": 16, "accumulator_kib": 8, "post_lanes": 1, "bus_bits": 32}
HW = load_hardware("ulx3s", SMALL)


@pytest.fixture
def board():
    with simulated_board(HW) as port, SerialDevice(port) as device:
        yield device


def test_frames_carry_any_bytes_and_no_damaged_one_passes():
    rng = random.Random(0)
    for _ in range(300):
        body = bytes(rng.choices([FLAG, ESCAPE, FLAG ^ 0x20, ESCAPE ^ 0x20, 0], k=rng.randrange(1, 20)))
        stuffed = bytearray(frame(body)[1:-1])
        assert FLAG not in stuffed
        assert unframe(bytes(stuffed)) == body
        stuffed[rng.randrange(len(stuffed))] ^= 1 << rng.randrange(8)
        assert unframe(bytes(stuffed)) != body


@pytest.mark.parametrize("damage", [0, 0.002])
def test_memory_holds_what_is_written_at_any_address(damage):
    rng, start = np.random.default_rng(0), 2**16 - 1000
    mirror = rng.choice(np.array([FLAG, ESCAPE, 0, 255, 0x5E], np.uint8), 4 * MOST_WORDS + 500)
    with simulated_board(HW, damage=damage) as port, SerialDevice(port) as device:
        device.write_memory(start, mirror)
        for at, size in zip(rng.integers(0, 2000, 12), range(12), strict=True):
            mirror[at : at + size] = rng.integers(0, 256, size)
            device.write_memory(start + at, mirror[at : at + size])
        assert np.array_equal(device.read_memory(start + 1, mirror.size - 2), mirror[1:-1])
        assert device.link.retries or not damage
        with pytest.raises(InputError, match="outside the board's"):
            device.read_memory(device.memory_bytes - 1, 2)


def test_a_write_whose_reply_is_lost_happens_once(board, monkeypatch):
    exchange, lost = board.link._exchange, []

    def lose_first_reply(request, words):
        reply = exchange(request, words)
        lost.append(request)
        if lost[1:]:
            return reply
        # This copy has other data, so the register tells whether it took effect.
        exchange(request[:8] + bytes(4), words)
        return None

    monkeypatch.setattr(board.link, "_exchange", lose_first_reply)
    board.write_registers([(Register.DESCRIPTOR_COUNT, 7)])
    monkeypatch.undo()
    assert lost[0] == lost[1]
    assert board.read_registers([Register.DESCRIPTOR_COUNT]) == [7]


def test_the_board_takes_the_predicted_cycles(board):
    for seed in range(12):
        rng = random.Random(seed)
        shape = random_shape(rng, max_macs=5_000)
        mapping, operands = random_mapping(rng, shape, HW), random_operands(rng, shape, HW.dtype)
        predicted = evaluate(shape, HW, mapping)
        output, measured = Driver(board, HW).run(shape, mapping, *operands, expected_cycles=predicted.cycles)
        assert np.array_equal(output, expected_output(shape, HW, mapping, *operands)), seed
        assert (measured.cycles, measured.counts) == (predicted.cycles, predicted.counts), seed


def test_an_address_past_the_memory_is_a_bus_error_and_a_wait_can_time_out(board):
    assert not board.wait_for_interrupt(5000)
    with pytest.raises(CheckError, match="answered a read with an error"):
        Driver(board, HW).run_list(board.memory_bytes, [Listed(HW, Gemm(1, 1, 1), 1000)])


def test_opening_the_port_resets_the_accelerator():
    with simulated_board(HW) as port:
        with SerialDevice(port) as device:
            device.write_registers([(Register.START, 1)])
            assert device.read_registers([Register.STATUS]) == [Status.DONE]
        with SerialDevice(port) as device:
            assert device.read_registers([Register.STATUS, Register.BUILD]) == [0, HW.identity]


def test_a_silent_or_missing_port_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(serial_device, "GREETING_SECONDS", 0.1)
    with pytest.raises(InputError, match="cannot open the serial port"):
        SerialDevice(str(tmp_path / "ttyUSB0"))
    ends = os.openpty()
    with pytest.raises(InputError, match="no gridfold board answers"):
        SerialDevice(os.ttyname(ends[1]))
    for end in ends:
        os.close(end)
