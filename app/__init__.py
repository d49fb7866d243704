"""Generate an accelerator, find the best mapping onto it, and run that mapping on its Verilog."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["Accelerator", "CheckError", "GridfoldError", "InputError", "Result", "check", "solve"]

if TYPE_CHECKING:
    from gridfold.accelerator import Accelerator
    from gridfold.certificates import check
    from gridfold.planning import solve
    from gridfold.result import Result
    from gridfold.workload.errors import CheckError, GridfoldError, InputError
else:
    # Every subpackage imports this file, so it must not import them.
    _HOMES = {"Accelerator": "accelerator", "Result": "result", "check": "certificates", "solve": "planning"}

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'gridfold' has no attribute {name!r}")
        return getattr(import_module(f"gridfold.{_HOMES.get(name, 'workload.errors')}"), name)

    def __dir__() -> list[str]:
        return __all__
