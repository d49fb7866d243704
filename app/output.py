"""How commands print their results, and write their pages."""

import json
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gridfold.paths import require_writable
from gridfold.result import FORMAT, Result
from gridfold.workload.errors import InputError

if TYPE_CHECKING:
    from gridfold.report.page import Subject


def add_options(parser: ArgumentParser, *, checks_path: bool = False) -> None:
    """For the commands that `show` a result, or that call `write_page`.

    Unless the command `checks_path` itself, a page that cannot be written is refused while parsing.
    """
    parser.add_argument(
        "--report",
        type=_page_path if checks_path else _writable_page_path,
        metavar="FILE.html",
        help="write one page of charts, which works offline",
    )


def _page_path(text: str) -> Path:
    if not text.lower().endswith((".html", ".htm")):
        raise ArgumentTypeError(f"the page's name must end in .html; got {text!r}")
    return Path(text).expanduser()


def _writable_page_path(text: str) -> Path:
    try:
        require_writable(path := _page_path(text))
    except InputError as error:
        raise ArgumentTypeError(str(error)) from error
    return path


def write_page(subject: "Subject", args: Namespace) -> None:
    if args.report:
        from gridfold.report import write_report

        write_report(args.report, subject)


def print_json(fields: dict[str, Any]) -> None:
    print(json.dumps({"format": FORMAT} | fields))


def show(result: Result, args: Namespace) -> list[str]:
    write_page(result, args)
    if args.json:
        print_json(result.to_json())
    else:
        from gridfold.table import print_result

        print_result(result)
    return result.faults
