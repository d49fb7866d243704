"""A whole model as a workload: as the user asks for it, and once it is compiled. Both load no ONNX."""

import glob
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, cast

from gridfold.arch.hardware import Hardware
from gridfold.result import HostResult, Role
from gridfold.workload.errors import InputError
from gridfold.workload.llm import Phase
from gridfold.workload.load import WorkloadSource, load_workload
from gridfold.workload.models.load import ModelSource, is_model
from gridfold.workload.shapes import Workload

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from gridfold.runtime.graph.importer import TensorType
    from gridfold.runtime.graph.program import Program

Source: TypeAlias = "WorkloadSource | ModelSource | Model"


@dataclass(frozen=True)
class Model:
    """`dims` binds symbolic sizes by name."""

    source: ModelSource
    layers: str | None = None
    batch: int | None = None
    seq: int | None = None
    dims: Mapping[str, int] = field(default_factory=dict)

    @property
    def name(self) -> str:
        source = self.source
        return Path(source).name if isinstance(source, str | Path) else source.graph.name or "model"

    def identity(self, seed: int) -> object:
        """Equal for two requests if they give the same model."""
        source = self.source
        if not isinstance(source, str | Path):
            content = hashlib.sha256(source.SerializeToString()).digest()
        elif (path := Path(source)).is_file():
            # Exporters name a file of weights after the model's own.
            files = sorted(path.parent.glob(f"{glob.escape(path.stem)}*"))
            content = [(file.resolve(), file.stat().st_ctime_ns) for file in files if file.is_file()]
        else:
            content = source, seed
        return content, self.name, self.layers, self.batch, self.seq, dict(self.dims)


@dataclass(frozen=True)
class Compiled:
    """`workload` has the accelerator's layers, each with one of `roles`.

    The program holds only for these types of `inputs`, and for the values in `settings`.
    """

    hw: Hardware
    workload: Workload
    roles: tuple[Role, ...]
    host: tuple[HostResult, ...]
    program: "Program"
    inputs: "Mapping[str, TensorType]"
    settings: "Mapping[str, NDArray[Any]]"

    def input_values(self, given: "Mapping[str, ArrayLike]", seed: int) -> "dict[str, NDArray[Any]]":
        """All the inputs, in the model's types. Those that are not given are random."""
        from gridfold.model_inputs import input_value, named

        arrays, graph = named(given, list(self.inputs), list(self.inputs)), self.program.graph
        return {name: input_value(name, kind, arrays, seed, graph) for name, kind in self.inputs.items()}


def select(
    source: Source,
    *,
    layers: str | None = None,
    batch: int | None = None,
    seq: int | None = None,
    phase: Phase | None = None,
    dims: Mapping[str, int] | None = None,
) -> Model | Workload:
    """A model, which is read only later, or a list of independent layers."""
    if not (isinstance(source, Model) or is_model(source)):
        if dims:
            raise InputError("only a model has symbolic sizes to bind")
        return load_workload(cast(WorkloadSource, source), layers=layers, batch=batch, seq=seq, phase=phase)
    model = source if isinstance(source, Model) else Model(cast(ModelSource, source))
    if phase:
        raise InputError(f"phase applies to language models, not to {model.name}")
    for name, size in {"the batch": batch, "seq": seq, **(dims or {})}.items():
        if size is not None and size < 1:
            raise InputError(f"{name} must be at least 1; got {size}")
    asked: dict[str, Any] = {"layers": layers, "batch": batch, "seq": seq, "dims": dims}
    return replace(model, **{key: value for key, value in asked.items() if value is not None})
