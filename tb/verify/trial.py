"""Runs one job on the protocol bench, and checks all that it leaves behind."""

from random import Random

from msgspec.structs import replace

from gridfold.arch.registers import ACCESSES, COUNTER_OFFSETS, PAGE_BITS, STALLS, WAITS, Register, Status
from gridfold.arch.timing import WATCHDOG
from gridfold.mapping.generated.walk import feeder_cycles
from gridfold.runtime.lowering import ALIGNMENT
from gridfold.tb.verify.cases import Case, Noise
from gridfold.tb.verify.job import Job, Model, Planned
from gridfold.tb.verify.rig import LEAST_MODELLED_LATENCY, Rig
from gridfold.workload.errors import CheckError

PAGE = 1 << PAGE_BITS
# The most cycles by which the start and the interrupt, as the ports show them, enclose the counted ones.
MOST_OVERHEAD = 12
_RAMS_AT_ONCE = 4
_WORK = ("macs", *map("_".join, ACCESSES))
_TIMED = ("cycles", "compute_cycles")


class Trial:
    """`origin` is the offset of the job's image in a window of `pages`, which starts at `base`.

    While it `is_calm`, the memory has the timing that the cycle model assumes.
    """

    def __init__(self, rig: Rig, model: Model, case: Case) -> None:
        self.rig, self.case, self.exact_cycles, self.is_calm = rig, case, model.exact_cycles, not case.noise
        self.hw = replace(model.hw, memory_latency=max(model.hw.memory_latency, LEAST_MODELLED_LATENCY))
        self.rng = Random(case.seed)
        self.job = Job(self.rng, [Planned.of(layer, model._replace(hw=self.hw)) for layer in case.layers])
        self.count = len(case.layers)
        self.beats, self.cycles = self.job.beats(self.count), self.job.counters(self.count)["cycles"]
        noise = case.noise or Noise()
        slowdown = 16 + 2 * (noise.latency + noise.jitter + 8 * noise.spell) // self.hw.memory_latency
        self.patience = 2 * WATCHDOG + self.cycles * (slowdown if case.noise else 2)
        self.place()

    def place(self, origin: int | None = None, reach: int | None = None) -> None:
        """The window ends with the page that holds the image's first `reach` bytes."""
        rng, size = self.rng, self.job.size
        if origin is None:
            # Across a multiple of a power of two, where a short adder would lose its carry.
            bits = rng.randint(PAGE_BITS, 31)
            boundary = rng.randrange(1, 1 << 32 - bits, 2) << bits
            origin = min(max(boundary - rng.randrange(0, size, ALIGNMENT), 0), 2**32 - size)
        self.origin, self.reach = origin, size if reach is None else reach
        self.pages = -(-(origin + self.reach) // PAGE)
        self.base = rng.randint(0, 2**32 // PAGE - self.pages) * PAGE
        self.image = self.job.image(origin)
        self.address = origin + self.job.list_address

    async def prepare(self, strike_beat: int | None = None) -> None:
        """With no fault to strike, the bench strikes when the job has used the bus far too much."""
        rig, first = self.rig, self.base + self.origin
        strike_beat = 2 * self.beats + 1000 if strike_beat is None else strike_beat
        await rig.begin(self.case.seed, self.case.noise, self.hw.memory_latency, strike_beat)
        self._memory = rig.memory[first % PAGE :][: self.job.size]
        self._memory[:] = self.image
        rig.set_memory(origin=first - first % PAGE)
        rig.bench.rules.first.value, rig.bench.rules.last.value = first, first + self.reach - 1

    async def start(self, interrupts: Status = Status.DONE) -> None:
        await self.rig.write(
            (Register.WINDOW_BASE, self.base),
            (Register.WINDOW_LAST, self.pages * PAGE - 1),
            (Register.DESCRIPTOR_ADDRESS, self.address),
            (Register.DESCRIPTOR_COUNT, self.count),
            (Register.INTERRUPT_ENABLE, interrupts),
            (Register.START, 1),
        )

    async def interrupt(self, *, after_strike: bool = False) -> Status:
        """The status at the next interrupt."""
        rig = self.rig
        await rig.wait(self.patience, for_strike=not after_strike)
        if not rig.bench.irq.value:
            waits = "; ".join(WAITS[name] for name in sorted(await rig.waits()))
            beats = f"{rig.beats:,} of {self.beats:,} beats"
            raise CheckError(f"hang: no interrupt, after {beats}; {waits or 'no engine is waiting'}")
        was_quiet = rig.is_quiet
        status = await rig.status()
        if Status.DONE in status and not was_quiet and not self.case.watch:
            raise CheckError("early interrupt: bursts were still open")
        return status

    def require_status(self, status: Status, expected: Status) -> None:
        """Whether a layer before the last has ended is left to the caller."""
        if (status ^ expected) & ~Status.LAYER_DONE:
            raise CheckError(f"wrong status: {status.name or 0}, not {expected.name or 0}")

    async def acknowledge(self) -> None:
        """Once the list has ended, the accelerator must stay still, and its interrupt must clear."""
        rig, beats = self.rig, self.rig.beats
        await rig.write((Register.STATUS, 2**32 - 1))
        if await rig.read(Register.STATUS) != [0] or rig.bench.irq.value:
            raise CheckError("wrong status: it does not clear")
        if not rig.is_quiet or rig.beats != beats:
            raise CheckError("early interrupt: the bus was used after it")

    def check_memory(self, *, ended: int, begun: int, trusted: bool = True) -> None:
        self.job.check(self.image, self._memory, ended=ended, begun=begun, trusted=trusted)

    async def run(self) -> None:
        """The job with no fault."""
        rig, watches = self.rig, self.case.watch
        await self.prepare()
        await self.start(Status.DONE | (Status.LAYER_DONE if watches else 0))
        for ended in range(1, self.count) if watches else ():
            status = await self.interrupt()
            self.require_status(status, Status.BUSY)
            # Given time, the next layer runs, but must not end.
            await rig.sleep(self.rng.choice((0, 3 * self.job.layers[ended].counters["cycles"])))
            self.check_memory(ended=ended, begun=ended + 1)
            await self.check_counters(ended)
            await rig.write((Register.STATUS, Status.LAYER_DONE))
        await self.finish(await self.interrupt(), Status.DONE)

    async def finish(self, status: Status, expected: Status) -> None:
        """Checks a list that has run to its end."""
        self.require_status(status, expected)
        if (Status.LAYER_DONE in status) != (self.count > 1 and not self.case.watch):
            raise CheckError(f"wrong status: {status.name} after {self.count} layers")
        self.check_memory(ended=self.count, begun=self.count)
        cycles, bench = await self.check_counters(self.count), self.rig.bench
        elapsed = int(bench.interrupt_cycle.value) - int(bench.start_cycle.value)
        if expected == Status.DONE and not self.case.watch and not 0 <= elapsed - cycles <= MOST_OVERHEAD:
            raise CheckError(f"wrong counter: cycles is {cycles:,}, and {elapsed:,} passed")
        self.check_ram_reads()
        if waits := await self.rig.waits():
            raise CheckError(f"wrong status: WAITING shows {', '.join(sorted(waits))} after the end")
        await self.acknowledge()

    def check_ram_reads(self) -> None:
        """Each of the two operands reads an even and an odd RAM at a time, and only while it is fed."""
        reads, at_once = int(self.rig.bench.ram_reads.value), int(self.rig.bench.most_ram_reads.value)
        fed = sum(feeder_cycles(layer.plan) for layer in self.job.layers)
        if self.exact_cycles and (at_once > _RAMS_AT_ONCE or reads > _RAMS_AT_ONCE * fed):
            found = f"{reads:,}, up to {at_once} at once, in {fed:,} cycles of work"
            raise CheckError(f"needless reads: the scratchpad's RAMs had {found}")

    async def check_work(self, *, ended: int, begun: int) -> None:
        """After a fault, the counters hold all of the layers that `ended`, and no more than was `begun`."""
        least, most = self.job.counters(ended), self.job.counters(begun)
        counts = await self.rig.read(*(COUNTER_OFFSETS[name] for name in _WORK))
        for name, count in zip(_WORK, counts, strict=True):
            if not least[name] <= count <= most[name]:
                raise CheckError(f"wrong counter: {name} is {count:,}, not {least[name]:,} to {most[name]:,}")

    async def check_counters(self, ended: int) -> int:
        """Gives the cycles. High words are read only now and then, as they double the time."""
        words = await self.rig.read(*COUNTER_OFFSETS.values())
        measured = dict(zip(COUNTER_OFFSETS, words, strict=True))
        for name in self.rng.sample(list(COUNTER_OFFSETS), 1):
            measured[name] += (await self.rig.read(COUNTER_OFFSETS[name] + 4))[0] << 32
        layers, predicted = self.job.layers[:ended], self.job.counters(ended)
        stalls = {name: measured.pop(name) for name in (f"stall_{cause}" for cause in STALLS)}
        # The model places the post-ops' reads only roughly.
        has_post = any(layer.shape.setting.post for layer in layers)
        unknown = set() if self.exact_cycles and self.is_calm and not has_post else set(_TIMED)
        unknown |= {"gated_macs" for layer in layers if "gated_macs" not in layer.counters}
        wrong = [
            f"{name} is {count:,}, not {predicted[name]:,}"
            for name, count in measured.items()
            if name not in unknown and count != predicted[name]
        ]
        cycles, computing = measured["cycles"], measured["compute_cycles"]
        feeding, fed = cycles - sum(stalls.values()), sum(feeder_cycles(layer.plan) for layer in layers)
        if not 0 < feeding < cycles or not 0 < computing < cycles:
            wrong.append(f"{cycles:,} cycles cannot hold {stalls} and {computing:,} of compute")
        elif self.exact_cycles and feeding != fed:
            wrong.append(f"the stalls {stalls} leave {feeding:,} cycles to the feeder, not {fed:,}")
        if wrong:
            raise CheckError(f"wrong counter: {'; '.join(wrong)}")
        return cycles
