"""From what the user names to a workload: a shape, a built-in network or a file, selected and batched."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from gridfold.workload.errors import InputError
from gridfold.workload.llm import DECODERS, DEFAULT_SEQ, Phase, decoder_workload
from gridfold.workload.models.load import BUILT_IN, SUFFIXES, is_model
from gridfold.workload.shapes import Gemm, Layer, Shape, Workload
from gridfold.workload.spec import parse_conv, parse_gemm
from gridfold.workload.spelling import suggestion

WorkloadSource = str | Path | Shape | Workload

MAX_LAYERS = 10_000
NAMES_IN_AN_ERROR = 20
PARSERS: dict[str, Callable[[str], Shape]] = {"gemm": parse_gemm, "conv": parse_conv}
TOPOLOGIES, PROBLEMS, CONFIG = (".csv", ".tsv"), (".yaml", ".yml"), "config.json"


def load_workload(
    source: WorkloadSource,
    *,
    layers: str | None = None,
    batch: int | None = None,
    seq: int | None = None,
    phase: Phase | None = None,
) -> Workload:
    """`layers` is a glob on layer names. `batch` sets a convolution's n and multiplies a GEMM's M.

    `seq` and `phase` size a transformer.
    """
    if batch is not None and batch < 1:
        raise InputError(f"the batch must be at least 1; got {batch}")
    if isinstance(source, str) and (name := source.lower()) in DECODERS:
        workload = decoder_workload(
            name, DECODERS[name], DEFAULT_SEQ if seq is None else seq, phase or "prefill", batch or 1
        )
        batch = None
    elif config := _config_file(source):
        from gridfold.workload.readers.huggingface import read_huggingface

        workload, batch = read_huggingface(config, seq, phase, batch or 1), None
    else:
        workload = _read(source)
        if seq is not None or phase is not None:
            raise InputError(
                f"seq and phase apply to language models ({', '.join(DECODERS)} or a {CONFIG}), "
                f"not to {workload.name}"
            )
    if not workload.layers:
        raise InputError(f"{workload.name} has no layers")
    require_match([layer.name for layer in workload.layers], layers)
    chosen = [layer for layer in workload.layers if matches(layer.name, layers)]
    if len(chosen) > MAX_LAYERS:
        raise InputError(f"{workload.name} has {len(chosen):,} layers; the limit is {MAX_LAYERS:,}")
    if batch is not None:
        chosen = [replace(layer, shape=_batched(layer.shape, batch)) for layer in chosen]
    return replace(workload, layers=tuple(chosen))


def has_seq(source: object) -> bool:
    """Whether `seq` and `phase` apply."""
    return (isinstance(source, str) and source.lower() in DECODERS) or bool(_config_file(source))


def _config_file(source: object) -> Path | None:
    if not isinstance(source, str | Path) or _typed_shape(source):
        return None
    path = Path(source)
    return path if path.suffix.lower() == ".json" else path / CONFIG if (path / CONFIG).is_file() else None


def _typed_shape(source: str | Path) -> Shape | None:
    kind, colon, sizes = str(source).partition(":")
    return PARSERS[kind.lower()](sizes) if colon and kind.lower() in PARSERS else None


def _read(source: WorkloadSource) -> Workload:
    if isinstance(source, Workload):
        return source
    if isinstance(source, Shape):
        return Workload(str(source), (Layer(type(source).__name__.lower(), source),))
    if shape := _typed_shape(source):
        return _read(shape)
    if is_model(source):
        raise InputError(f"{source} is a whole model, where a list of layers is needed")
    path = Path(source)
    if path.suffix.lower() in TOPOLOGIES:
        from gridfold.workload.readers.scalesim import read_scalesim

        return read_scalesim(path)
    if path.suffix.lower() in PROBLEMS or (source and path.is_dir()):
        from gridfold.workload.readers.timeloop import read_timeloop

        return read_timeloop(path)
    raise _unknown(str(source))


def _unknown(source: str) -> InputError:
    names = [*BUILT_IN, *DECODERS]
    kind, colon, _ = source.partition(":")
    hint = suggestion(kind, PARSERS) if colon else suggestion(source, names, 0.7)
    if source.lower().endswith((".cfg", ".toml")):
        hint = " (hardware goes after --hw)"
    return InputError(
        f"unknown workload {source[:200]!r}{hint}: give gemm:MxNxK, conv:c=..,h=..,w=..,k=..,r=..,s=.., "
        f"a built-in network ({', '.join(names)}), a model ({', '.join(SUFFIXES)}), "
        f"a SCALE-Sim topology ({', '.join(TOPOLOGIES)}), a Timeloop problem ({', '.join(PROBLEMS)}) "
        f"or a Hugging Face {CONFIG}"
    )


def matches(name: str, pattern: str | None) -> bool:
    return pattern is None or name == pattern or fnmatchcase(name, pattern)


def require_match(names: Sequence[str], pattern: str | None) -> None:
    if pattern is not None and not any(matches(name, pattern) for name in names):
        more = ", ..." if len(names) > NAMES_IN_AN_ERROR else ""
        raise InputError(f"no layer matches {pattern!r} among {', '.join(names[:NAMES_IN_AN_ERROR])}{more}")


def _batched(shape: Shape, batch: int) -> Shape:
    return replace(shape, m=shape.m * batch) if isinstance(shape, Gemm) else replace(shape, n=batch)
