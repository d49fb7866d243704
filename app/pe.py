"""The user's own multiplier, from `--pe FILE.py:Class`. It is code, so no description can name it."""

import gc
import runpy
import traceback
import warnings
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec

from gridfold.arch.formats import FORMATS, INTEGER_BITS
from gridfold.arch.generated import Generated
from gridfold.arch.hardware import Hardware, generated, load_hardware
from gridfold.arch.shell import Picojoules
from gridfold.workload.errors import InputError

if TYPE_CHECKING:
    from numpy.typing import NDArray

FORM = "FILE.py:Class"


class _Figures(msgspec.Struct):
    latency: Annotated[int, msgspec.Meta(ge=0)]
    energy_pj: Picojoules


@dataclass(frozen=True)
class Pe:
    """`products` is as `golden.inexact` takes it."""

    spec: str
    component: type[Any]
    latency: int
    energy_pj: float
    products: "NDArray[Any]"

    @property
    def overrides(self) -> dict[str, Any]:
        """All that the solver needs to know of it."""
        return {"multiplier_stages": self.latency, "mac_pj": self.energy_pj + FORMATS["int8"].add_pj}

    def fitted(self, hw: Hardware) -> Generated:
        if generated(hw).has_floats:
            raise InputError(
                f"--pe replaces the int8 multiplier, and this {hw.name} has floats; set dtype=int8"
            )
        return generated(load_hardware(hw, self.overrides))

    @cached_property
    def verilog(self) -> dict[str, str]:
        """The files that replace the PEs' multiplier."""
        from gridfold.gen.verilog import to_verilog
        from gridfold.rtl.own_multiplier import OwnMultiplier

        def convert(wrapper: OwnMultiplier) -> dict[str, str]:
            return to_verilog({wrapper.module_name: wrapper})

        with _blaming(self.spec):
            return convert(OwnMultiplier(self.component(), self.latency))


def add_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--pe", metavar=FORM, help="your own Amaranth multiplier, in every PE; the file is run"
    )


def load(spec: str | None) -> Pe | None:
    if spec is None:
        return None
    import numpy as np

    from gridfold.golden.inexact import OPERANDS

    file, _, name = spec.rpartition(":")
    if not file or not name.isidentifier():
        raise InputError(f"--pe must be {FORM}; got {spec!r}")
    if not (path := Path(file).expanduser()).is_file():
        raise InputError(f"{path} is not a file")
    with _blaming(spec):
        if not (component := runpy.run_path(str(path)).get(name)):
            raise ValueError(f"the file defines no {name}")
        figures = msgspec.convert(component, _Figures, from_attributes=True)
        a, b = np.meshgrid(OPERANDS, OPERANDS, indexing="ij")
        # A zero operand leaves the multiplier still, and never reaches it.
        products = np.where((a == 0) | (b == 0), 0, component.model(a.copy(), b.copy()))
        limit = 2 ** (2 * INTEGER_BITS - 1)
        if products.dtype.kind not in "iu" or not ((-limit <= products) & (products < limit)).all():
            raise ValueError(f"its model must give integers that fit {2 * INTEGER_BITS} bits, signed")
    return Pe(
        f"{path.absolute()}:{name}", component, figures.latency, figures.energy_pj, products.astype(np.int32)
    )


@contextmanager
def _blaming(spec: str) -> Iterator[None]:
    """The user's code may raise anything."""
    try:
        yield
    except (Exception, SystemExit) as error:
        # Amaranth would warn of each half-built component, whenever that came to be collected.
        with warnings.catch_warnings(action="ignore"):
            traceback.clear_frames(error.__traceback__)
            gc.collect()
        raise InputError(f"--pe {spec}: {type(error).__name__}: {error}") from error
