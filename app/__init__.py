"""Generate an accelerator, find the best mapping onto it, and run that mapping on its Verilog."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gridfold.accelerator import Accelerator as Accelerator
    from gridfold.certificates import check as check
    from gridfold.explanation import explain as explain
    from gridfold.planning import solve as solve
    from gridfold.quantization import quantize as quantize
    from gridfold.report import write_report as write_report
    from gridfold.result import Result as Result
    from gridfold.sweeps.api import sweep as sweep
    from gridfold.sweeps.result import Sweep as Sweep
    from gridfold.verification import verify as verify
    from gridfold.workload.errors import CheckError as CheckError
    from gridfold.workload.errors import GridfoldError as GridfoldError
    from gridfold.workload.errors import InputError as InputError
else:
    # Every subpackage imports this file, so it must not import them.
    _HOMES = {
        "Accelerator": "accelerator",
        "check": "certificates",
        "explain": "explanation",
        "write_report": "report",
        "solve": "planning",
        "quantize": "quantization",
        "Result": "result",
        "sweep": "sweeps.api",
        "Sweep": "sweeps.result",
        "verify": "verification",
        **dict.fromkeys(("CheckError", "GridfoldError", "InputError"), "workload.errors"),
    }
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'gridfold' has no attribute {name!r}")
        return getattr(import_module(f"gridfold.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
