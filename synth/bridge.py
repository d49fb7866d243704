"""Turns the host's requests on the serial line into accesses of one word."""

from typing import Any

from amaranth import Module, Signal
from amaranth.lib import data, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from gridfold.rtl.parts import register
from gridfold.synth.protocol import FRAME_WORDS, HEADER_BITS, Space
from gridfold.synth.uart import Deframer, Framer, Receiver, Transmitter

# `start` and `done` are pulses, at least a cycle apart. The request stands from one to the other.
ACCESS = wiring.Signature(
    {"start": Out(1), "writes": Out(1), "address": Out(32), "data": Out(32), "done": In(1), "answer": In(32)}
)


class Bridge(wiring.Component):
    """Has an `ACCESS` port for each `Space`. It does not listen while it carries out a request."""

    rx: Signal
    tx: Signal
    busy: Signal
    spaces: Any

    def __init__(self, clock_hz: float) -> None:
        self.clock_hz = clock_hz
        super().__init__({"rx": In(1), "tx": Out(1), "busy": Out(1), "spaces": Out(ACCESS).array(len(Space))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.receiver = receiver = Receiver(self.clock_hz)
        m.submodules.deframer = request = Deframer()
        m.submodules.framer = reply = Framer()
        m.submodules.transmitter = transmitter = Transmitter(self.clock_hz)
        wiring.connect(m, receiver.o, request.i)
        wiring.connect(m, reply.o, transmitter.i)
        m.d.comb += [receiver.line.eq(self.rx), self.tx.eq(transmitter.line)]

        m.submodules.frame = frame = Memory(shape=32, depth=FRAME_WORDS, init=[])
        write, read = frame.write_port(), frame.read_port()
        stored = register(m, read.data, "stored")
        header: Any = Signal(data.StructLayout(HEADER_BITS), reset_less=True)
        address, answer = Signal(32, reset_less=True), Signal(32, reset_less=True)
        left, last_sequence = Signal.like(header.words), Signal.like(header.sequence)
        finished = register(m, left == 0, "finished")
        repeats = register(m, header.sequence == last_sequence, "repeats")
        done = Signal()
        m.d.sync += done.eq(0)
        for port in self.spaces:
            m.d.sync += port.start.eq(0)
            m.d.comb += [port.writes.eq(header.writes), port.address.eq(address), port.data.eq(stored)]
            with m.If(port.done):
                m.d.sync += [done.eq(1), answer.eq(port.answer)]
        m.d.comb += write.data.eq(request.o.payload)

        with m.FSM() as fsm:
            with m.State("listen"):
                m.d.comb += write.en.eq(request.o.valid)
                with m.If(request.o.valid):
                    m.d.sync += write.addr.eq(write.addr + 1)
                    with m.If(write.addr == 0):
                        m.d.sync += header.eq(request.o.payload)
                    with m.If(write.addr == 1):
                        m.d.sync += address.eq(request.o.payload)
                with m.If(request.ends):
                    m.d.sync += [write.addr.eq(0), read.addr.eq(2), left.eq(header.words)]
                    with m.If(request.intact):
                        m.next = "begin"
            with m.State("begin"):
                m.d.sync += last_sequence.eq(header.sequence)
                with m.If(header.writes & ~repeats):
                    m.next = "settle"
                with m.Else():
                    m.next = "header"
            with m.State("header"):
                m.d.comb += [reply.i.valid.eq(1), reply.i.payload.data.eq(header)]
                m.d.comb += reply.i.payload.last.eq(header.writes)
                with m.If(reply.i.ready & header.writes):
                    m.next = "skip"
                with m.Elif(reply.i.ready):
                    m.next = "start"
            with m.State("start"):
                m.d.sync += [port.start.eq(header.space == space) for space, port in enumerate(self.spaces)]
                m.d.sync += left.eq(left - 1)
                m.next = "access"
            with m.State("access"), m.If(done):
                m.d.sync += [address.eq(address + 4), read.addr.eq(read.addr + 1)]
                with m.If(~header.writes):
                    m.next = "answer"
                with m.Elif(finished):
                    m.next = "header"
                with m.Else():
                    m.next = "settle"
            with m.State("settle"):
                m.next = "start"
            with m.State("answer"):
                m.d.comb += [reply.i.valid.eq(1), reply.i.payload.data.eq(answer)]
                m.d.comb += reply.i.payload.last.eq(finished)
                with m.If(reply.i.ready & finished):
                    m.next = "skip"
                with m.Elif(reply.i.ready):
                    m.next = "start"
            # A frame that began unheard must not be taken for a whole one.
            with m.State("skip"), m.If(request.ends):
                m.next = "listen"
        m.d.sync += self.busy.eq(~fsm.ongoing("listen") & ~fsm.ongoing("skip"))
        return m
