"""The bench and its memory, driven by a small probe in place of the accelerator."""

import os
import select
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from gridfold.arch.systolic import Systolic
from gridfold.runtime.device import MAX_MEMORY_BYTES
from gridfold.tb import simulator
from gridfold.tb.protocol import PERIOD_NS
from gridfold.tb.simulator import Simulator
from gridfold.workload.errors import CheckError, GridfoldError, InputError

PROBE = Path(__file__).with_name("bus_probe.sv")
SILENT, REFUSED, FINISH, LOOP, DISPLAY = (4 * index for index in range(100, 105))
OKAY, SLVERR, DECERR = 0, 2, 3


def probe(latency=10, waves=None):
    hw = Systolic(rows=1, cols=1, bus_bits=32, memory_latency=latency)
    return Simulator(hw, sources={PROBE.name: PROBE.read_text()}, waves=waves)


def start(device, *, read_at=0, reads=0, write_at=0, writes=0, beats=1, strobes=15, ready_from=0):
    settings = [read_at, reads, write_at, beats, strobes, ready_from, writes]
    device.write_registers([(4 + 4 * index, value) for index, value in enumerate(settings)] + [(0, 1)])


def run(device, **settings):
    start(device, **settings)
    assert device.wait_for_interrupt(2000)


def logged(device, first, count):
    return device.read_registers(range(4 * first, 4 * (first + count), 4))


def edges(entries):
    return [entry & 0xFFFF for entry in entries]


@pytest.fixture(scope="module")
def device():
    with probe() as live:
        yield live


@pytest.mark.parametrize("latency", [1, 10, 1000])
def test_reads_arrive_in_order_after_the_latency(latency):
    words = np.arange(100, 112, dtype="<u4")
    with probe(latency) as device:
        device.write_memory(256, words.view(np.uint8))
        run(device, read_at=256, reads=3, beats=4)
        beats = logged(device, 0, 12)
        assert edges(beats) == list(range(latency, latency + 12))
        assert [beat >> 16 for beat in beats] == [0, 0, 0, 1] * 3
        assert logged(device, 64, 12) == words.tolist()


def test_a_stalled_read_beat_waits(device):
    device.write_memory(0, np.array([7, 8], "<u4").view(np.uint8))
    run(device, reads=1, beats=2, ready_from=25)
    assert edges(logged(device, 0, 2)) == [25, 26]
    assert logged(device, 64, 2) == [7, 8]


def test_writes_follow_their_address_and_yield_to_reads(device):
    run(device, reads=1, write_at=512, writes=1, beats=12)
    assert edges(logged(device, 0, 12)) == list(range(10, 22))
    assert logged(device, 128, 12) == [*range(1, 10), 22, 23, 24]
    assert logged(device, 192, 1) == [24 + 10]


def test_strobes_choose_the_bytes_written(device):
    device.write_memory(1024, np.full(8, 0xEE, np.uint8))
    run(device, write_at=1024, writes=1, strobes=0b0101)
    assert device.read_memory(1024, 8).tobytes().hex() == "11ee33eeeeeeeeee"


@pytest.mark.parametrize(
    ("address", "response"),
    [
        (MAX_MEMORY_BYTES - 8, OKAY),
        (MAX_MEMORY_BYTES, DECERR),
        (2**32 - 4, DECERR),
        (4092, SLVERR),
        (2, SLVERR),
    ],
)
def test_responses(device, address, response):
    run(device, read_at=address, reads=1, write_at=address, writes=1, beats=2)
    assert [entry >> 17 for entry in logged(device, 0, 2) + logged(device, 192, 1)] == [response] * 3


def test_the_host_cannot_reach_past_the_memory(device):
    with pytest.raises(InputError, match="outside"):
        device.read_memory(MAX_MEMORY_BYTES - 1, 2)


def test_a_wait_ends_at_its_budget_and_can_be_resumed(device):
    heard = []
    start(device, reads=1, ready_from=5000)
    assert not device.wait_for_interrupt(4999, heard.append)
    assert heard == sorted(heard)
    assert heard[-1] == 4999
    assert device.wait_for_interrupt(1)


@pytest.mark.parametrize(
    ("register", "message"),
    [
        (SILENT, "s_axil_awready stayed low"),
        (REFUSED, "answered with SLVERR"),
        (FINISH, r"(?s)ended early.*bus_probe.sv:\d+: Verilog \$finish"),
    ],
)
def test_misbehaving_verilog_is_an_error(register, message):
    with probe() as device, pytest.raises(CheckError, match=message):
        device.write_registers([(register, 1)])


def test_an_endless_loop_is_an_error(monkeypatch):
    with probe() as device:
        device.read_registers([0])
        monkeypatch.setattr(simulator, "REPLY_SECONDS", 0.2)
        with pytest.raises(CheckError, match="stood still"):
            device.write_registers([(LOOP, 1)])
        with pytest.raises(GridfoldError, match="closed"):
            device.read_registers([0])


def test_only_what_the_verilog_prints_is_passed_on(caplog):
    with probe() as device:
        device.write_registers([(DISPLAY, 42)])
    assert caplog.messages == ["the probe got 42"]


def test_verilog_that_does_not_compile_gets_verilators_message():
    with pytest.raises(InputError, match=r"broken.v:1:.*syntax error"):
        Simulator(Systolic(rows=1, cols=1), sources={"broken.v": "module gridfold(; endmodule\n"})


def test_a_busy_simulator_dies_with_its_host():
    host = f"""
import os, sys
sys.path.insert(0, {str(PROBE.parent)!r})
from test_simulator import LOOP, probe
device = probe()
device.read_registers([0])
device._connection.send(("write", [(LOOP, 1)]))
print(device._process.pid, flush=True)
sys.stdin.read()
"""
    with subprocess.Popen(
        [sys.executable, "-c", host], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        orphan = int(process.stdout.readline())
        ended = os.pidfd_open(orphan)
        process.kill()
    if not select.select([ended], [], [], 60)[0]:
        os.kill(orphan, signal.SIGKILL)
        pytest.fail("the simulator outlived its host")


def test_waves_are_written_as_fst(tmp_path):
    waves = tmp_path / "two words.fst"
    with probe(waves=waves) as device:
        run(device, reads=1)
    header = waves.read_bytes()[:25]
    end_time = int.from_bytes(header[17:25], "big")
    assert header[:9] == b"\x00" + (329).to_bytes(8, "big")  # The header block's type and length.
    assert end_time > 10 * PERIOD_NS
