"""The test of the register map, which runs no layer."""

from random import Random

from gridfold.arch.generated import Generated
from gridfold.arch.registers import ADDRESS_BITS, COUNTER_OFFSETS, IDENTITY, PAGE_BITS, Register, Status
from gridfold.tb.verify.rig import Rig
from gridfold.workload.errors import CheckError

_WORD = 2**32 - 1
_IN_PAGE = (1 << PAGE_BITS) - 1
_WRITABLE: dict[int, int] = {
    Register.INTERRUPT_ENABLE: Status.DONE | Status.LAYER_DONE,
    Register.DESCRIPTOR_ADDRESS: _WORD,
    Register.DESCRIPTOR_COUNT: _WORD,
    Register.WINDOW_BASE: _WORD - _IN_PAGE,
    Register.WINDOW_LAST: _WORD - _IN_PAGE,
}


def _reset_values(hw: Generated) -> dict[int, int]:
    values: dict[int, int] = dict.fromkeys([*Register, *COUNTER_OFFSETS.values()], 0)
    return values | {Register.IDENTITY: IDENTITY, Register.BUILD: hw.identity, Register.WINDOW_LAST: _WORD}


async def _require(rig: Rig, expected: dict[int, int], when: str, irq: bool = False) -> None:
    for (offset, value), got in zip(expected.items(), await rig.read(*expected), strict=True):
        if got != value:
            raise CheckError(f"wrong register: {offset:#x} reads {got:#x} {when}, not {value:#x}")
    if bool(rig.bench.irq.value) != irq:
        raise CheckError(f"wrong interrupt: it is {'low' if irq else 'high'} {when}")


async def require_reset_values(rig: Rig, hw: Generated) -> None:
    await _require(rig, _reset_values(hw), "after a reset")


async def test_registers(rig: Rig, hw: Generated, rng: Random) -> None:
    await rig.reset()
    await require_reset_values(rig, hw)

    values = _reset_values(hw)
    # One address bit away from a register lies another, or nothing.
    near = [each ^ 1 << bit for each in (*_WRITABLE, Register.START) for bit in range(2, ADDRESS_BITS)]
    anywhere = [rng.randrange(0, 1 << ADDRESS_BITS, 4) for _ in range(20)]
    targets = [offset for offset in (*near, *anywhere, *list(_WRITABLE) * 6) if offset != Register.START]
    rng.shuffle(targets)
    for first in range(0, len(targets), 4):
        writes = []
        for offset in targets[first : first + 4]:
            skipped = rng.choice((0, 0, 1, 2, 3))
            data = rng.randbytes(rng.choice((4 - skipped, rng.randint(1, 4 - skipped))))
            mask = ((1 << 8 * len(data)) - 1 << 8 * skipped) & _WRITABLE.get(offset, 0)
            word = int.from_bytes(data, "little") << 8 * skipped
            values[offset] = values.get(offset, 0) & ~int(mask) | word & int(mask)
            writes.append((offset + skipped, data))
        await rig.write(*writes)
        await _require(rig, {at & ~3: values[at & ~3] for at, _ in writes}, "after a write")
    await _require(rig, dict.fromkeys(range(0, 1 << ADDRESS_BITS, 4), 0) | values, "after other writes")

    await rig.write(
        (Register.INTERRUPT_ENABLE, 0), (Register.DESCRIPTOR_COUNT, 0), (Register.START, _WORD - 1)
    )
    await rig.sleep(20)
    await _require(rig, {Register.STATUS: 0}, "after a START of 0")
    await rig.write((Register.START, 1))
    await rig.sleep(20)
    await _require(rig, {Register.STATUS: Status.DONE, COUNTER_OFFSETS["cycles"]: 1}, "after an empty list")
    await rig.write((Register.INTERRUPT_ENABLE, Status.DONE), (Register.STATUS, _WORD - Status.DONE))
    await _require(rig, {Register.STATUS: Status.DONE}, "with DONE enabled", irq=True)
    await rig.write((Register.STATUS, Status.DONE))
    await _require(rig, {Register.STATUS: 0}, "once DONE is cleared")
