"""The `gridfold` program: runs a command, and turns its failures into messages and exit statuses."""

import atexit
import gc
import io
import logging
import os
import signal
import sys
from collections.abc import Sequence

from gridfold.arguments import build_parser
from gridfold.output import print_json
from gridfold.text import printable
from gridfold.workload.errors import CheckError, GridfoldError, InputError


class _StandardError(logging.Handler):
    """Looks `sys.stderr` up each time, since a progress bar replaces it while it shows."""

    def emit(self, record: logging.LogRecord) -> None:
        print(printable(record.getMessage()), file=sys.stderr)


_HANDLER = _StandardError()


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        _start_quickly()
    arguments = list(sys.argv[1:] if argv is None else argv)
    logging.getLogger("gridfold").addHandler(_HANDLER)
    logging.getLogger("gridfold").setLevel(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Layer names may be in any script.
    try:
        args = build_parser().parse_args(arguments)
        faults = args.handler(args)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader has gone, as `head` does; Python would complain again while exiting.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except GridfoldError as error:
        message, status = str(error), error.exit_status
    except OSError as error:
        message, status = str(error), InputError.exit_status
    except MemoryError:
        message, status = "out of memory", InputError.exit_status
    except KeyboardInterrupt:
        message, status = "interrupted", 128 + signal.SIGINT
    else:
        for fault in faults:
            _print_error(fault)
        return CheckError.exit_status if faults else 0
    _print_error(message)
    if "--json" in arguments:  # Not from the parsed arguments, since parsing may be what failed.
        print_json({"error": message, "exit_status": status})
    return status


def _start_quickly() -> None:
    """Settings for a whole process, where a small `map` is mostly imports and teardown."""
    # Idle BLAS threads would spin for a tenth of a second after numpy loads.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def _print_error(message: str) -> None:
    print(f"gridfold: error: {printable(message)}", file=sys.stderr)
