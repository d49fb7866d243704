"""The board's end of the serial line: bits to bytes, and bytes to checked frames of words."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.cdc import FFSynchronizer
from amaranth.lib.crc.catalog import CRC32_ISO_HDLC
from amaranth.lib.wiring import In, Out

from gridfold.rtl.parts import fires, register
from gridfold.synth.protocol import BAUD, ESCAPE, ESCAPE_XOR, FLAG

_PHASE_BITS = 12
# A start bit, eight of data and a stop bit.
_BITS = 10


def _bit_clock(m: Module, clock_hz: float, running: Signal, *, lead: float) -> Signal:
    """Pulses once a bit while `running`, first after 1 - `lead` bits. The clock need be no multiple of it."""
    step = round(BAUD / clock_hz * 2**_PHASE_BITS)
    phase = Signal(_PHASE_BITS + 1)
    m.d.sync += phase.eq(Mux(running, phase[:-1] + step, int(lead * 2**_PHASE_BITS) + step))
    tick = Signal()
    m.d.comb += tick.eq(running & phase[-1])
    return tick


def _crc() -> Any:
    return CRC32_ISO_HDLC().create()


class Receiver(wiring.Component):
    """Samples each bit in its middle. The stop bit is not checked, since the frame's CRC will be."""

    line: Signal
    o: stream.Interface

    def __init__(self, clock_hz: float) -> None:
        self.clock_hz = clock_hz
        super().__init__({"line": In(1), "o": Out(stream.Signature(8, always_ready=True))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        level, running, left = Signal(init=1), Signal(), Signal(range(_BITS))
        m.submodules.synchronizer = FFSynchronizer(self.line, level, init=1)
        tick = _bit_clock(m, self.clock_hz, running, lead=0.5)
        m.d.sync += self.o.valid.eq(tick & (left == 0))
        with m.If(~running):
            m.d.sync += [running.eq(~level), left.eq(_BITS - 1)]
        with m.Elif(tick & (left == 0)):
            m.d.sync += running.eq(0)
        with m.Elif(tick):
            m.d.sync += [self.o.payload.eq(Cat(self.o.payload[1:], level)), left.eq(left - 1)]
        return m


class Transmitter(wiring.Component):
    i: stream.Interface
    line: Signal

    def __init__(self, clock_hz: float) -> None:
        self.clock_hz = clock_hz
        super().__init__({"i": In(stream.Signature(8)), "line": Out(1, init=1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        running, left, bits = Signal(), Signal(range(_BITS)), Signal(9, init=1)
        tick = _bit_clock(m, self.clock_hz, running, lead=0)
        m.d.comb += self.i.ready.eq(~running)
        m.d.sync += self.line.eq(bits[0])
        with m.If(fires(self.i)):
            m.d.sync += [running.eq(1), left.eq(_BITS - 1), bits.eq(Cat(0, self.i.payload))]
        with m.Elif(tick):
            m.d.sync += [running.eq(left != 0), left.eq(left - 1), bits.eq(Cat(bits[1:], 1))]
        return m


class Deframer(wiring.Component):
    """Gives a frame's words and CRC. `ends` pulses at each flag, with `intact` if the CRC matched."""

    i: stream.Interface
    o: stream.Interface
    ends: Signal
    intact: Signal

    def __init__(self) -> None:
        octets, words = (stream.Signature(bits, always_ready=True) for bits in (8, 32))
        super().__init__({"i": In(octets), "o": Out(words), "ends": Out(1), "intact": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.checksum = crc = _crc()
        byte, escaped, count = self.i.payload, Signal(), Signal(2)
        m.d.sync += [self.ends.eq(0), crc.valid.eq(0), self.intact.eq(crc.match_detected)]
        with m.If(self.i.valid):
            m.d.sync += [escaped.eq(byte == ESCAPE), self.ends.eq(byte == FLAG)]
            m.d.sync += crc.valid.eq((byte != ESCAPE) & (byte != FLAG))
            m.d.sync += crc.data.eq(byte ^ Mux(escaped, ESCAPE_XOR, 0))
        m.d.comb += crc.start.eq(self.ends)
        m.d.sync += self.o.valid.eq(crc.valid & (count == 3))
        with m.If(self.ends):
            m.d.sync += count.eq(0)
        with m.Elif(crc.valid):
            m.d.sync += [self.o.payload.eq(Cat(self.o.payload[8:], crc.data)), count.eq(count + 1)]
        return m


class Framer(wiring.Component):
    """Sends a flag, words up to the `last`, their CRC and another flag."""

    i: stream.Interface
    o: stream.Interface

    def __init__(self) -> None:
        word = data.StructLayout({"data": 32, "last": 1})
        super().__init__({"i": In(stream.Signature(word)), "o": Out(stream.Signature(8))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.checksum = crc = _crc()
        word, count, last, is_crc = Signal(32), Signal(2), Signal(), Signal()
        byte = word[:8]
        is_special = register(m, (byte == FLAG) | (byte == ESCAPE), "is_special")
        m.d.sync += [crc.data.eq(byte), crc.start.eq(0), crc.valid.eq(0)]

        def send(value: Any, then: str) -> None:
            with m.If(~self.o.valid):
                m.d.sync += [self.o.valid.eq(1), self.o.payload.eq(value)]
                m.next = then

        with m.If(self.o.ready):
            m.d.sync += self.o.valid.eq(0)
        with m.FSM():
            with m.State("idle"), m.If(self.i.valid):
                m.d.sync += crc.start.eq(1)
                send(FLAG, "take")
            with m.State("take"):
                m.d.comb += self.i.ready.eq(1)
                m.d.sync += [word.eq(self.i.payload.data), last.eq(self.i.payload.last), is_crc.eq(0)]
                with m.If(self.i.valid):
                    m.next = "inspect"
            with m.State("inspect"):
                m.d.sync += crc.valid.eq(1)
                m.next = "send"
            with m.State("send"):
                with m.If(is_special):
                    send(ESCAPE, "escaped")
                with m.Else():
                    send(byte, "advance")
            with m.State("escaped"):
                send(byte ^ ESCAPE_XOR, "advance")
            with m.State("advance"):
                m.d.sync += [word.eq(word[8:]), count.eq(count + 1)]
                with m.If(count != 3):
                    m.next = "inspect"
                with m.Elif(is_crc):
                    m.next = "close"
                with m.Elif(last):
                    m.d.sync += [word.eq(crc.crc), is_crc.eq(1)]
                    m.next = "inspect"
                with m.Else():
                    m.next = "take"
            with m.State("close"):
                send(FLAG, "idle")
        return m
