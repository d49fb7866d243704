"""The layers of the utilization benchmark: half drawn from a seed, and half from networks."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from math import log
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from gridfold.compiling import compile_model
from gridfold.models import Model, select
from gridfold.workload.errors import InputError
from gridfold.workload.llm import DECODERS, PHASES
from gridfold.workload.models.load import BUILT_IN
from gridfold.workload.shapes import Conv, Gemm, Shape
from gridfold.workload.spec import parse_conv

THIN = 8


class Drawn(NamedTuple):
    """A network's layer can be fused or laid out differently on each preset, so each has its shape."""

    name: str
    kind: str
    shapes: dict[str, Shape]


def _size(rng: Random, low: int, high: int, unit: int = 1) -> int:
    """A multiple of `unit`, evenly spread on a log scale."""
    return unit * round(2 ** rng.uniform(log(low / unit, 2), log(high / unit, 2)))


def _conv(rng: Random, c: int, k: int, kernel: int, stride: int = 1, groups: int = 1) -> Conv:
    side, pad = _size(rng, 7 * stride, 112), kernel // 2
    return parse_conv(
        f"c={c},h={side},w={side},k={k},r={kernel},s={kernel},stride={stride},pad={pad},groups={groups}"
    )


def _width(rng: Random) -> int:
    return _size(rng, 16, 512, 8)


def _thin(rng: Random) -> Shape:
    if rng.random() < 0.5:
        return Gemm(*rng.sample([rng.randint(2, THIN), _size(rng, 32, 2048), _size(rng, 32, 2048)], 3))
    c, k = rng.sample([rng.randint(1, THIN), _width(rng)], 2)
    return _conv(rng, c, k, rng.choice((3, 3, 5)))


def _ragged(rng: Random) -> Shape:
    m, n, k = (_size(rng, 17, 600) | 1 for _ in range(3))
    return Gemm(m, n, k) if rng.random() < 0.5 else _conv(rng, k, n, rng.choice((3, 3, 5)))


def _strided(rng: Random) -> Shape:
    kernel, stride = rng.choice(((1, 2), (3, 2), (3, 2), (5, 2), (7, 2), (3, 3), (4, 4)))
    return _conv(rng, rng.choice((3, _width(rng), _width(rng), _width(rng))), _width(rng), kernel, stride)


def _depthwise(rng: Random) -> Shape:
    width = _width(rng)
    return _conv(rng, width, width, rng.choice((3, 3, 3, 5, 7)), rng.choice((1, 1, 2)), width)


GENERATORS: dict[str, Callable[[Random], Shape]] = {
    "thin": _thin,
    "ragged": _ragged,
    "strided": _strided,
    "depthwise": _depthwise,
    "1×1": lambda rng: _conv(rng, _width(rng), _width(rng), 1),
    "matrix-vector": lambda rng: Gemm(*rng.sample([1, _size(rng, 16, 4096)], 2), _size(rng, 16, 4096)),
}
KINDS = (*GENERATORS, "regular")


def kind_of(shape: Shape) -> str:
    """The first class that fits."""
    conv = shape if isinstance(shape, Conv) else Conv(c=shape.k, h=1, w=shape.m, k=shape.n, r=1, s=1)
    pixels, filters, channels = conv.n * conv.p * conv.q, conv.k // conv.groups, conv.c // conv.groups
    is_pointwise = conv.r == conv.s == 1
    fits = {
        "depthwise": conv.groups > 1 and channels == 1,
        "matrix-vector": pixels == 1 or (is_pointwise and filters == 1),
        "strided": max(conv.stride) > 1,
        "thin": min(pixels, filters, channels) <= THIN,
        "1×1": is_pointwise and conv.h > 1,
        "ragged": filters % 16 or channels % 16,
    }
    return next((kind for kind, holds in fits.items() if holds), "regular")


def seeded(rng: Random, count: int, presets: tuple[str, ...]) -> list[Drawn]:
    kinds = [list(GENERATORS)[index % len(GENERATORS)] for index in range(count)]
    return [Drawn("seeded", kind, dict.fromkeys(presets, GENERATORS[kind](rng))) for kind in kinds]


def network_layers(folder: Path, presets: tuple[str, ...]) -> list[Drawn]:
    """Every distinct layer of the built-in networks, and of the files under `folder` that can be read."""
    distinct: dict[Shape, Drawn] = {}
    for source, keywords in _sources(folder):
        with suppress(InputError):
            by_preset = {preset: _shapes(source, preset, keywords) for preset in presets}
            for name, shape in by_preset[presets[0]].items():
                if all(name in shapes for shapes in by_preset.values()):
                    shapes = {preset: shapes[name] for preset, shapes in by_preset.items()}
                    distinct.setdefault(shape, Drawn(f"{Path(source).name} {name}", kind_of(shape), shapes))
    return list(distinct.values())


def _sources(folder: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    yield from ((name, {}) for name in BUILT_IN)
    yield from ((name, {"phase": phase}) for name in DECODERS for phase in PHASES)
    yield from ((str(path), {}) for path in sorted(folder.rglob("*")) if path.is_file())


def _shapes(source: str, preset: str, keywords: dict[str, Any]) -> dict[str, Shape]:
    chosen = select(source, **keywords)
    workload = compile_model(chosen, preset, None).workload if isinstance(chosen, Model) else chosen
    return {layer.name: layer.shape for layer in workload.layers}
