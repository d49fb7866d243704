"""Each kind of fault: how it is injected, and how the accelerator must end."""

from collections.abc import Awaitable, Callable, Sequence, Set
from functools import partial

import cocotb
import numpy as np

from gridfold.arch import messages
from gridfold.arch.descriptor import BIT_OFFSETS, DESCRIPTOR_BYTES, FIELDS, NEVER_ZERO
from gridfold.arch.formats import FORMATS
from gridfold.arch.registers import BUS_BEATS, COUNTER_OFFSETS, FAULTS, Register, Status
from gridfold.arch.shell import FLOWS
from gridfold.arch.timing import WATCHDOG
from gridfold.runtime.lowering import ALIGNMENT
from gridfold.tb.verify.cases import CHANNELS, NEED_TWO_LAYERS, Channel, FaultKind, Noise
from gridfold.tb.verify.job import Bytes
from gridfold.tb.verify.registers import require_reset_values
from gridfold.tb.verify.trial import PAGE, Trial
from gridfold.workload.errors import CheckError, InputError

SLVERR, DECERR = 2, 3
_FIELD_BITS = {field.name: field.bits for field in FIELDS}
_HOLDS_THE_END = 1 << CHANNELS.index("b")
# More than a register write takes, or the way from a write response to the next fetch.
_RACE_CYCLES = 10
# Beyond the queue of those that await their beats: its output register, and the one being counted off.
_BURSTS_IN_REGISTERS = 2
_FROZEN_WAITS = dict(
    zip(CHANNELS, ("read_address", "read_data", "write_address", "write_data", "write_response"), strict=True)
)


async def _ends(trial: Trial, fault: Status, *, ended: int = 0, begun: int | None = None) -> None:
    trial.require_status(await trial.interrupt(after_strike=True), Status.DONE | fault)
    begun = trial.count if begun is None else begun
    trial.check_memory(ended=ended, begun=begun, trusted=fault != Status.FABRIC_ERROR)
    if fault != Status.FABRIC_ERROR:
        await trial.check_work(ended=ended, begun=begun)
    await trial.acknowledge()


def _any_beat(trial: Trial, accesses: Sequence[str] = BUS_BEATS) -> int:
    """From 1. The ends of a layer are where races lie."""
    rng, layer = trial.rng, trial.rng.randrange(trial.count)
    first, last = trial.job.beats(layer, accesses) + 1, trial.job.beats(layer + 1, accesses)
    anywhere = (rng.randint(first, last) for _ in range(5))
    return rng.choice((first, last, max(last - rng.randrange(8), first), *anywhere))


async def _bus_error(trial: Trial, access: str, response: int) -> None:
    beat = _any_beat(trial, [access])
    ended = sum(trial.job.beats(n + 1, [access]) < beat for n in range(trial.count))
    await trial.prepare()
    trial.rig.set_memory(**{f"bad_{access}": beat}, error=response)
    await trial.start()
    await _ends(trial, Status[f"{access.upper()}_ERROR"], ended=ended, begun=ended + 1)
    if trial.exact_cycles and trial.rig.bench.goes_on.value:
        raise CheckError("stray burst: it began more than two cycles after an error response")


async def _outside_window(trial: Trial) -> None:
    last = trial.job.last_output_byte // ALIGNMENT
    reach = ALIGNMENT * trial.rng.choice((last, trial.rng.randint(1, last)))
    trial.place(-reach % PAGE + PAGE * trial.rng.getrandbits(trial.rng.randint(1, 19)), reach)
    await trial.prepare()
    await trial.start()
    await _ends(trial, Status.OUTSIDE_WINDOW)


def _flip(descriptor: Bytes, offset: int, bits: int) -> None:
    whole = int.from_bytes(descriptor.tobytes(), "little") ^ bits << offset
    descriptor[:] = np.frombuffer(whole.to_bytes(DESCRIPTOR_BYTES, "little"), np.uint8)


def _set_field(descriptor: Bytes, name: str, value: int, entry: int = 0) -> None:
    """Keeps the checksum right."""
    bits = _FIELD_BITS[name]
    offset = BIT_OFFSETS[name] + entry * bits
    change = ((int.from_bytes(descriptor.tobytes(), "little") >> offset) ^ value) % (1 << bits)
    _flip(descriptor, offset, change)
    in_words = change << offset % 32
    _flip(descriptor, 8 * DESCRIPTOR_BYTES - 32, (in_words ^ in_words >> 32) % 2**32)


def _damage(trial: Trial, descriptor: Bytes) -> None:
    if trial.rng.random() < 0.8:
        _flip(descriptor, trial.rng.randrange(8 * DESCRIPTOR_BYTES), 1)
    else:
        descriptor[:] = trial.rng.choice((0, 255))


def _make_unrunnable(trial: Trial, descriptor: Bytes) -> None:
    hw, rng = trial.hw, trial.rng
    held = {
        "flow": [FLOWS.index(flow) for flow in hw.flows],
        "dtype": [list(FORMATS).index(each.name) for each in hw.held_formats],
    }
    name = rng.choice([rng.choice(NEVER_ZERO), *held])
    others = [n for n in range(1 << _FIELD_BITS[name]) if n not in held[name]] if name in held else [0]
    _set_field(descriptor, name, rng.choice(others))


def _deadlock(trial: Trial, descriptor: Bytes) -> None:
    _set_field(descriptor, trial.rng.choice(("a_slots", "b_slots")), 0)


async def _bad_descriptor(trial: Trial, spoil: Callable[[Trial, Bytes], None], fault: Status) -> None:
    index = trial.rng.randrange(trial.count)
    spoil(trial, trial.job.descriptor(trial.image, index))
    await trial.prepare()
    await trial.start()
    if fault == Status.STALLED:
        await trial.interrupt()
        if "ring" not in (waits := await trial.rig.waits()):
            raise CheckError(f"wrong status: WAITING shows {sorted(waits)} for a ring with no slot")
    await _ends(trial, fault, ended=index, begun=index)
    if trial.rig.beats > trial.job.beats(index) + DESCRIPTOR_BYTES // trial.hw.bus_bytes:
        raise CheckError("stray read: a bad descriptor's loads reached the bus")


async def _misaligned(trial: Trial) -> None:
    trial.address += 1 << trial.rng.randrange(ALIGNMENT.bit_length() - 1)
    await trial.prepare()
    await trial.start()
    await _ends(trial, Status.BAD_DESCRIPTOR, begun=0)


async def _senseless(trial: Trial, spoil: Callable[[Trial, Bytes], None], may_run_for_ever: bool) -> None:
    """The descriptor passes its checks and asks for nonsense. It may write anywhere in the window,
    but must keep the bus's rules, end cleanly, and leave nothing behind for the next job.
    """
    rig = trial.rig
    trial.place(0, -(-trial.job.size // PAGE) * PAGE)
    rig.memory[: trial.reach] = 0
    spoil(trial, trial.job.descriptor(trial.image, 0))
    await trial.prepare()
    await trial.start()
    if may_run_for_ever:
        await rig.wait(2 * WATCHDOG)
        await rig.write((Register.ABORT, 1))
    status = await trial.interrupt(after_strike=True)
    causes = [fault for fault in FAULTS if fault in status] or [Status(0)]
    trial.require_status(status, Status.DONE | causes[0])
    await trial.acknowledge()


def _scramble(trial: Trial, descriptor: Bytes) -> None:
    rng = trial.rng
    for field in rng.sample(FIELDS, rng.choice((1, 4, 16))):
        value = rng.getrandbits(rng.choice((1, 3, 6, 32)))
        _set_field(descriptor, field.name, value, rng.randrange(field.entries))


def _skew(trial: Trial, descriptor: Bytes) -> None:
    """The residual's beats no longer match the output's: the store gets too many, or waits for more."""
    shift, whole = trial.rng.randrange(1, trial.hw.bus_bytes), int.from_bytes(descriptor.tobytes(), "little")
    changes = trial.rng.choice(({"residual_offset": shift}, {"c_start": shift, "residual_offset": -shift}))
    for name, change in changes.items():
        _set_field(descriptor, name, (whole >> BIT_OFFSETS[name]) + change)


async def _until_struck(trial: Trial, **memory: int) -> None:
    await trial.prepare(_any_beat(trial))
    trial.rig.set_memory(**memory)
    await trial.start()
    if not await trial.rig.wait(trial.patience):
        await trial.interrupt()
    await trial.rig.sleep(trial.rng.choice((0, trial.rng.randrange(8), trial.rng.randrange(60))))


async def _start_while_busy(trial: Trial) -> None:
    rig, rng = trial.rig, trial.rng
    await _until_struck(trial, frozen=_HOLDS_THE_END)
    await rig.write(
        *((each, rng.getrandbits(32)) for each in (Register.WINDOW_BASE, Register.WINDOW_LAST)),
        *((each, rng.getrandbits(32)) for each in (Register.DESCRIPTOR_ADDRESS, Register.DESCRIPTOR_COUNT)),
        (Register.ABORT, 0),
        (Register.START, 1),
    )
    trial.require_status(await rig.status(), Status.BUSY | Status.START_IGNORED)
    rig.set_memory(frozen=0)
    await trial.finish(await trial.interrupt(after_strike=True), Status.DONE | Status.START_IGNORED)


async def _abort(trial: Trial) -> None:
    await _until_struck(trial)
    await trial.rig.write((Register.ABORT, 1))
    is_late = trial.rig.is_quiet and trial.rig.beats == trial.beats
    status = await trial.interrupt(after_strike=True)
    if is_late and Status.ABORTED not in status:
        await trial.finish(status, Status.DONE)
    else:
        await _ends(trial, Status.ABORTED)


async def _abort_between_layers(trial: Trial) -> None:
    """A layer's last write response is held back, and then races the abort."""
    rig, rng, noise = trial.rig, trial.rng, trial.case.noise or Noise(latency=trial.hw.memory_latency)
    ended = rng.randrange(1, trial.count)
    await trial.prepare(trial.job.beats(ended))
    rig.set_memory(frozen=_HOLDS_THE_END)
    await trial.start()
    await rig.wait(trial.patience)
    await rig.sleep(noise.latency + noise.jitter + _RACE_CYCLES)

    async def thaw(delay: int) -> None:
        await rig.sleep(delay)
        rig.set_memory(frozen=0)

    thawing = cocotb.start_soon(thaw(rng.randrange(_RACE_CYCLES)))
    await rig.sleep(rng.randrange(_RACE_CYCLES))
    await rig.write((Register.ABORT, 1))
    await thawing
    await _ends(trial, Status.ABORTED, ended=ended, begun=ended + 1)


async def _require_waits(trial: Trial, expected: set[str], possible: Set[str] = frozenset()) -> set[str]:
    """What WAITING shows once no data has moved for longer than the watchdog, which must not bite."""
    rig = trial.rig
    for _ in range(2 + trial.patience // (WATCHDOG // 4)):
        beats = rig.beats
        await rig.sleep(WATCHDOG // 4)
        if rig.beats == beats:
            await rig.sleep(WATCHDOG + trial.cycles)
            if rig.beats == beats:
                break
    trial.require_status(await rig.status(), Status.BUSY)
    if not expected <= (waits := await rig.waits()) <= expected | possible:
        raise CheckError(f"wrong status: WAITING shows {sorted(waits)}, not {sorted(expected)}")
    return waits


async def _abort_while_held(trial: Trial) -> None:
    """The second layer has run, and waits for the host to look at the first. That is no stall."""
    await trial.prepare()
    await trial.start(Status.DONE | Status.LAYER_DONE)
    await _require_waits(trial, {"host"})
    await trial.rig.write((Register.ABORT, 1), (Register.INTERRUPT_ENABLE, Status.DONE))
    await _ends(trial, Status.ABORTED, ended=2, begun=2)


async def _reset(trial: Trial) -> None:
    await _until_struck(trial)
    trial.rig.require_rules()
    await trial.rig.reset()
    await require_reset_values(trial.rig, trial.hw)
    trial.check_memory(ended=0, begun=trial.count)
    await trial.acknowledge()


async def _frozen_bus(trial: Trial) -> None:
    """A slow memory is no fault, however slow. The registers must tell what the accelerator waits for.

    One read channel stops at the descriptor, and the other at the first operand. The write channels all
    stop at the first result, and thaw one by one.
    """
    rig, rng = trial.rig, trial.rng

    def freeze(beat: int, *channels: Channel) -> set[str]:
        rig.bench.strike_beat.value = beat
        rig.set_memory(frozen=sum(1 << CHANNELS.index(channel) for channel in channels))
        return {_FROZEN_WAITS[channel] for channel in channels}

    reads: list[Channel] = rng.sample(CHANNELS[:2], 2)
    writes: list[Channel] = [*rng.sample(CHANNELS[2:4], 2), "b"]
    await trial.prepare(0)
    frozen = freeze(0, reads[0])
    await trial.start()
    await _require_waits(trial, frozen | {"read_data", "fetch"})
    frozen = freeze(DESCRIPTOR_BYTES // trial.hw.bus_bytes, reads[1])
    # The store learns of a block with the last step of its reduction.
    sums = {"sums"} if trial.job.layers[0].plan.depth_trips == 1 else set()
    await _require_waits(trial, frozen | sums | {"read_data", "operands"}, {"ring", "sums"})
    backed_up = {"ring", "accumulator", "sums", "write_address", "write_data"}
    waits = await _require_waits(trial, freeze(0, *writes), backed_up)
    await _require_waits(trial, freeze(0, *writes[1:]), backed_up)
    await _require_waits(trial, freeze(0, *writes[2:]))
    rig.set_memory(frozen=0)
    await trial.finish(await trial.interrupt(after_strike=True), Status.DONE)
    for cause in ("control", "load", "store" if "accumulator" in waits else "drain"):
        if (stalled := (await rig.read(COUNTER_OFFSETS[f"stall_{cause}"]))[0]) < WATCHDOG:
            raise CheckError(f"wrong counter: stall_{cause} is {stalled:,}, after {WATCHDOG:,} such cycles")


async def _withheld_responses(trial: Trial) -> None:
    """First all reads go unanswered, then the post-ops' alone, and then the writes.

    The loader must have all its bursts in flight, and the writes must stop before their count overflows.
    """
    rig, hw, backed_up = trial.rig, trial.hw, {"ring", "accumulator", "sums"}
    await trial.prepare(DESCRIPTOR_BYTES // hw.bus_bytes)
    rig.set_memory(frozen=1 << CHANNELS.index("r"), starves=1)
    await trial.start()
    await _require_waits(trial, {"read_data", "operands"}, backed_up)
    most, asked = hw.reads_in_flight + _BURSTS_IN_REGISTERS, int(rig.bench.memory.loads_open.value)
    if trial.exact_cycles and trial.job.layers[0].plan.block.cols >= most != asked:
        raise CheckError(f"wrong bursts: the loader has {asked} in flight, not {most}")
    rig.set_memory(frozen=_HOLDS_THE_END)
    await _require_waits(trial, {"read_data", "side", "write_response"}, backed_up)
    rig.set_memory(starves=0)
    await _require_waits(trial, {"write_response"}, backed_up)
    trial.rig.set_memory(frozen=0)
    await trial.finish(await trial.interrupt(after_strike=True), Status.DONE)


async def _bad_message(trial: Trial) -> None:
    """Forced on to the array's west edge: an opcode that means nothing there, or a route off the array."""
    rig, rng, hw = trial.rig, trial.rng, trial.hw
    opcodes = range(max(messages.Opcode) + 1, 1 << messages.FIELD_BITS["opcode"])
    opcode, down = rng.choice((*opcodes, messages.Opcode.COMMIT, messages.Opcode.COMMIT_MULTIPLY)), 0
    if rng.random() < 0.3:
        opcode, down = messages.Opcode.ADD, 1
    destination = messages.destination(right=rng.randrange(min(hw.cols, messages.TO_THE_EDGE)), down=down)
    await trial.prepare(_any_beat(trial))
    rig.set_memory(frozen=_HOLDS_THE_END)
    rig.bench.message.value = messages.encode(
        opcode=opcode, destination=destination, value=rng.getrandbits(32)
    )
    await trial.start()
    await rig.wait(trial.patience)
    await rig.sleep(hw.fabric_latency("reserved") + hw.rows)
    rig.set_memory(frozen=0)
    await _ends(trial, Status.FABRIC_ERROR)


INJECTORS: dict[FaultKind, Callable[[Trial], Awaitable[None]]] = {
    "read_slverr": partial(_bus_error, access="read", response=SLVERR),
    "read_decerr": partial(_bus_error, access="read", response=DECERR),
    "write_slverr": partial(_bus_error, access="write", response=SLVERR),
    "write_decerr": partial(_bus_error, access="write", response=DECERR),
    "outside_window": _outside_window,
    "damaged_descriptor": partial(_bad_descriptor, spoil=_damage, fault=Status.BAD_DESCRIPTOR),
    "unrunnable_descriptor": partial(_bad_descriptor, spoil=_make_unrunnable, fault=Status.BAD_DESCRIPTOR),
    "misaligned_descriptor": _misaligned,
    "deadlocked_descriptor": partial(_bad_descriptor, spoil=_deadlock, fault=Status.STALLED),
    "scrambled_descriptor": partial(_senseless, spoil=_scramble, may_run_for_ever=True),
    "skewed_residual": partial(_senseless, spoil=_skew, may_run_for_ever=False),
    "start_while_busy": _start_while_busy,
    "abort": _abort,
    "abort_between_layers": _abort_between_layers,
    "abort_while_held": _abort_while_held,
    "reset": _reset,
    "frozen_bus": _frozen_bus,
    "bad_message": _bad_message,
    "withheld_responses": _withheld_responses,
}


async def run_with_fault(trial: Trial, kind: FaultKind) -> None:
    """The same job then runs again, with no reset between."""
    if kind in NEED_TWO_LAYERS and trial.count < 2:
        raise InputError(f"the fault {kind} needs a case of at least two layers")
    is_calm, trial.is_calm = trial.is_calm, False
    await INJECTORS[kind](trial)
    trial.is_calm = is_calm
    trial.place()
    try:
        await trial.run()
    except CheckError as error:
        raise CheckError(f"{error} (in the job after the fault)") from error
