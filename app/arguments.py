"""The command line's grammar."""

import argparse
import pkgutil
from importlib import import_module
from typing import Any, NoReturn

from gridfold import commands
from gridfold.workload.errors import InputError


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see `{self.prog} --help`)")


class _Version(argparse.Action):
    """Looks the version up only when asked, since that is slow."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> NoReturn:
        from importlib import metadata

        print(f"gridfold {metadata.version('gridfold')}")
        parser.exit()


def build_parser() -> Parser:
    parser = Parser(
        prog="gridfold",
        description="Generate an accelerator, find the best mapping onto it, and run that on its Verilog.",
        epilog="Exit status: 0 done, 1 a check failed, 2 bad input.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version")
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)

    for found in pkgutil.iter_modules(commands.__path__):
        module = import_module(f"{commands.__name__}.{found.name}")
        command = subparsers.add_parser(
            found.name, help=module.__doc__, description=module.__doc__, allow_abbrev=False
        )
        command.set_defaults(handler=module.execute)
        module.arguments(command)
        command.add_argument("--json", action="store_true", help="print one JSON object, errors included")
    return parser
