"""The description of model-only hardware: a chain of storage levels with one fan-out to the PEs."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from gridfold.arch.shell import Picojoules

TensorName = Literal["a", "b", "c"]
Instances = Annotated[int, Meta(ge=1, le=2**24)]
Bits = Annotated[int, Meta(ge=1, le=4096)]
WordsPerCycle = Annotated[float, Meta(ge=1e-6, le=1e12)]

# Mappings, costs and exports use these beside the levels' names.
RESERVED_NAMES = ("spatial", "reduction", "mac")


class Level(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """Capacity, energies and bandwidths are in words of `word_bits`, for one instance."""

    name: Annotated[str, Meta(pattern=r"^[A-Za-z][A-Za-z0-9_]{0,31}\Z")]
    words: Annotated[int, Meta(ge=1, le=2**40)] | None = None
    instances: Instances = 1
    read_pj: Picojoules
    write_pj: Picojoules
    word_bits: Bits = 8
    bandwidth: WordsPerCycle | None = None
    read_bandwidth: WordsPerCycle | None = None
    write_bandwidth: WordsPerCycle | None = None
    may_keep: tuple[TensorName, ...] = ("a", "b", "c")
    must_keep: tuple[TensorName, ...] = ()

    def __post_init__(self) -> None:
        if barred := set(self.must_keep) - set(self.may_keep):
            raise ValueError(f"must_keep has {min(barred)}, which may_keep leaves out")

    @property
    def ports(self) -> list[tuple[float, bool, bool]]:
        """Each limit on traffic: its words a cycle, and whether reads and writes count against it."""
        limits = [
            (self.bandwidth, True, True),
            (self.read_bandwidth, True, False),
            (self.write_bandwidth, False, True),
        ]
        return [(limit, reads, writes) for limit, reads, writes in limits if limit is not None]


class TensorBits(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """The width of each tensor's elements. One that is not given fills a word at every level."""

    a: Bits | None = None
    b: Bits | None = None
    c: Bits | None = None


class SpatialLimits(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """The most PEs that each GEMM axis may be spread over."""

    m: Instances | None = None
    n: Instances | None = None
    k: Instances | None = None


class Modelled(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """`level` runs from the outermost inward. `macs` gives the PEs when no level is private to one."""

    name: str = "model"
    mac_pj: Picojoules
    reduction_pj: Picojoules = 0.0
    macs: Instances | None = None
    tensor_bits: TensorBits = TensorBits()
    spatial_limits: SpatialLimits = SpatialLimits()
    level: Annotated[tuple[Level, ...], Meta(min_length=2, max_length=4)]

    def __post_init__(self) -> None:
        names = [level.name.lower() for level in self.level]
        for name in names:
            if names.count(name) > 1 or name in RESERVED_NAMES:
                raise ValueError(f"the level name {name!r} is taken")
        outermost = self.level[0]
        if outermost.instances != 1 or len(set(outermost.may_keep)) < 3:
            raise ValueError(
                f"the outermost level, {outermost.name}, has one instance and keeps every tensor"
            )
        for level in self.level[1:]:
            if level.words is None:
                raise ValueError(f"level {level.name} needs `words`: only the outermost may be unbounded")
        for level in self.level[self.shared_levels :]:
            if level.instances != self.pes:
                raise ValueError(
                    f"there can be one fan-out only, but {level.name} has {level.instances} instances "
                    f"for {self.pes} PEs"
                )

    @property
    def pes(self) -> int:
        return self.macs or max(level.instances for level in self.level)

    @property
    def shared_levels(self) -> int:
        """How many levels lie above the fan-out."""
        return next((i for i, level in enumerate(self.level) if level.instances > 1), len(self.level))

    def element_bits(self, level: Level, tensor: str) -> int:
        return getattr(self.tensor_bits, tensor) or level.word_bits


def _preset(mac_pj: float, pes: int, dram_pj: float, *levels: tuple[int, float, float]) -> dict[str, Any]:
    sram, rf = (dict(zip(("words", "read_pj", "write_pj"), level, strict=True)) for level in levels)
    return {
        "mac_pj": mac_pj,
        "level": [
            {"name": "dram", "read_pj": dram_pj, "write_pj": dram_pj},
            {"name": "sram", **sram},
            {"name": "rf", "instances": pes, **rf},
        ],
    }


# Sizes are from GOMA (arXiv 2603.07962). The energies are assumed round figures, not measurements.
PRESETS = {
    "eyeriss-like": _preset(0.56, 256, 64, (165_888, 12, 13), (424, 1.0, 1.1)),
    "gemmini-like": _preset(0.12, 256, 64, (589_824, 5.0, 5.5), (1, 0.03, 0.04)),
    "a100-like": _preset(0.03, 65_536, 31.2, (37_748_736, 9, 10), (128, 0.06, 0.07)),
    "tpuv1-like": _preset(0.17, 65_536, 560, (31_457_280, 40, 44), (2, 0.05, 0.06)),
}
