"""A case as plain data, which a seed draws, a failure shrinks and a command line replays."""

from random import Random
from typing import Annotated, Literal, get_args

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from gridfold.arch.formats import Dtype
from gridfold.arch.generated import Generated
from gridfold.arch.mavec import Mavec
from gridfold.arch.shell import DEPTHWISE, STACKED, Flow
from gridfold.mapping.generated.plan import flows_for
from gridfold.tb.verify.shapes import FAMILIES, as_conv
from gridfold.workload.errors import InputError

Channel = Literal["ar", "r", "aw", "w", "b"]
CHANNELS: tuple[Channel, ...] = get_args(Channel)
# When a slave raises a ready signal: whenever it likes, or only after it has seen something.
Manner = Literal["eager", "after_valid", "address_after_data", "data_after_address"]
MANNERS: tuple[Manner, ...] = get_args(Manner)
FaultKind = Literal[
    "read_slverr",
    "read_decerr",
    "write_slverr",
    "write_decerr",
    "outside_window",
    "damaged_descriptor",
    "unrunnable_descriptor",
    "misaligned_descriptor",
    "deadlocked_descriptor",
    "scrambled_descriptor",
    "skewed_residual",
    "start_while_busy",
    "abort",
    "abort_between_layers",
    "abort_while_held",
    "reset",
    "frozen_bus",
    "bad_message",
    "withheld_responses",
]
Aim = Literal["large_blocks", "ragged_images", "far_shift"]
NEED_TWO_LAYERS: tuple[FaultKind, ...] = ("abort_between_layers", "abort_while_held")
# More write bursts than the accelerator lets await their response.
MANY_BURSTS = 2200
Eighths = Annotated[int, Meta(ge=0, le=7)]
Cycles = Annotated[int, Meta(ge=0, le=1000)]


class _Data(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    pass


class Layer(_Data, frozen=True, kw_only=True):
    """`seed` draws the rest: the pool's window, the strides, the mapping and the values.

    An `aim` picks among many mappings: the largest blocks, blocks of several images that are cut unevenly,
    or folds that reach furthest along MAVeC's shift.
    """

    shape: str
    dtype: Dtype
    flow: Flow
    seed: int = 0
    extreme: bool = False
    zero_points: bool = False
    strided: bool = False
    post: bool = False
    pool: bool = False
    residual: bool = False
    aim: Aim | None = None


class Noise(_Data, frozen=True, kw_only=True):
    """Each of `CHANNELS` stalls for its share of the time, in spells of about `spell` cycles.

    An answer takes `latency` cycles, and up to `jitter` more. With `reorder`, the two read IDs interleave.
    """

    stalls: tuple[Eighths, Eighths, Eighths, Eighths, Eighths] = (0, 0, 0, 0, 0)
    spell: Annotated[int, Meta(ge=1, le=64)] = 1
    latency: Cycles = 0
    jitter: Cycles = 0
    manner: Manner = "eager"
    reorder: bool = False


class Case(_Data, frozen=True, kw_only=True):
    """A list of layers. Without noise, it tests the cycle model too.

    Without layers, it tests the registers, or with `site` a lone SiteO.
    `seed` draws the addresses, the stalls, and where the fault strikes. `watch` stops at each layer.
    """

    layers: Annotated[tuple[Layer, ...], Meta(max_length=8)] = ()
    seed: int = 0
    noise: Noise | None = None
    watch: bool = False
    site: bool = False
    fault: FaultKind | None = None


def fault_kinds(hw: Generated) -> list[FaultKind]:
    """Those that are drawn in turn."""
    others = ["withheld_responses"] + ["bad_message"] * (hw.fabric != "mavec")
    return [kind for kind in get_args(FaultKind) if kind not in others]


def draw_case(hw: Generated, seed: int, index: int) -> tuple[str, Case]:
    """The case's name, and the case. Families and flows come in turn, so that a short run meets each."""
    rng = Random(f"{seed} case {index}")
    families = [name for family in list(FAMILIES)[1:] for name in ("any", family)]
    family = families[index % len(families)]
    count = rng.choice((1, 1, 1, 1, 2, 3))
    layers = tuple(_draw_layer(rng, hw, family, 1 / count) for _ in range(count))
    noise = _draw_noise(rng) if rng.random() < 0.7 else None
    case = Case(layers=layers, seed=rng.getrandbits(16), noise=noise, watch=count > 1 and rng.random() < 0.5)
    return f"case {index} ({family})", case


def draw_fault(hw: Generated, seed: int, index: int) -> tuple[str, Case]:
    rng, kinds = Random(f"{seed} fault {index}"), fault_kinds(hw)
    kind = kinds[index % len(kinds)]
    count = rng.choice((2, 2, 3) if kind in NEED_TWO_LAYERS else (1, 1, 2))
    layers = tuple(_draw_layer(rng, hw, "any", 0.5 / count) for _ in range(count))
    if kind == "skewed_residual":
        layers = tuple(replace(layer, post=True, pool=False, residual=True) for layer in layers)
    noise = _draw_noise(rng) if rng.random() < 0.8 else None
    return f"fault {index} ({kind})", Case(layers=layers, seed=rng.getrandbits(16), noise=noise, fault=kind)


def withheld_responses(hw: Generated, seed: int) -> tuple[str, Case]:
    """It takes long, so a run has only one. Each pixel is one burst to read, and one to write."""
    shape = f"conv:c=1,h=1,w={2 * MANY_BURSTS},k=1,r=1,s=1,stride=2"
    layer = Layer(shape=shape, dtype=hw.dtype, flow=hw.flows[0], seed=seed, post=True, aim="large_blocks")
    return "fault (withheld_responses)", Case(layers=(layer,), seed=seed, fault="withheld_responses")


def many_images(hw: Generated, seed: int) -> tuple[str, Case]:
    """Blocks of several images through the post-ops, which random cases hardly ever have."""
    shape = "conv:n=3,c=1,h=5,w=3,k=1,r=1,s=1,pad=1"
    layer = Layer(shape=shape, dtype=hw.dtype, flow=hw.flows[0], post=True, aim="ragged_images")
    layers = replace(layer, residual=True, seed=seed), replace(layer, pool=True, seed=seed)
    return "case (many_images)", Case(layers=layers, seed=seed)


def far_shift(hw: Mavec, seed: int) -> tuple[str, Case]:
    """Folds that start at a channel's last taps, which random mappings hardly ever have."""
    layers = (
        Layer(shape=f"conv:c=6,h=1,w={taps + 2},k=2,r=1,s={taps}", dtype=hw.dtype, flow="packed", seed=seed)
        for taps in range(hw.shift_taps - 2, hw.shift_taps + 1)
    )
    return "case (far_shift)", Case(
        layers=tuple(replace(each, aim="far_shift") for each in layers), seed=seed
    )


def _draw_layer(rng: Random, hw: Generated, family: str, share: float) -> Layer:
    dtype = rng.choice(hw.held_formats).name
    max_macs = int(share * (1500 + 60 * hw.pes))
    shape = as_conv(FAMILIES[family](rng, hw.running(dtype), max_macs), rng.choice((1, 1, 1, 2)))
    flows = flows_for(shape, hw)
    # Few shapes allow these.
    flow = rng.choices(
        flows, [(8 if each in DEPTHWISE else 1) * (8 if each in STACKED else 1) for each in flows]
    )[0]
    post = rng.random() < 0.5
    pool = post and rng.random() < 0.4
    return Layer(
        shape=str(shape),
        dtype=dtype,
        flow=flow,
        seed=rng.getrandbits(16),
        extreme=rng.random() < 0.3,
        zero_points=dtype == "int8" and rng.random() < 0.5,
        strided=rng.random() < (0.9 if family == "square_weights" else 0.4),
        post=post,
        pool=pool,
        residual=post and not pool and rng.random() < 0.6,
    )


def _draw_noise(rng: Random) -> Noise:
    ar, r, aw, w, b = rng.choices((0, 0, 1, 2, 4, 7), k=5)
    return Noise(
        stalls=(ar, r, aw, w, b),
        spell=rng.choice((1, 1, 4, 32)),
        latency=rng.choice((0, 0, 5, 30, 150)),
        jitter=rng.choice((0, 3, 40)),
        manner=rng.choice(MANNERS),
        reorder=rng.random() < 0.7,
    )


def encode(cases: list[Case]) -> str:
    return msgspec.json.encode(cases).decode()


def decode(text: str) -> list[Case]:
    try:
        return msgspec.json.decode(text, type=Annotated[list[Case], Meta(min_length=1)])
    except msgspec.DecodeError as error:
        raise InputError(f"these are not cases as a failure prints them: {error}") from error
