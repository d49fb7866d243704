"""How commands print their results."""

import json
from argparse import ArgumentParser, Namespace
from typing import Any

from gridfold.result import FORMAT, Result


def add_options(parser: ArgumentParser) -> None:
    """For the commands that `show` a result."""


def print_json(fields: dict[str, Any]) -> None:
    print(json.dumps({"format": FORMAT} | fields))


def show(result: Result, args: Namespace) -> list[str]:
    if args.json:
        print_json(result.to_json())
    else:
        from gridfold.table import print_result

        print_result(result)
    return result.faults
