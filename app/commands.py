"""What each command does. Each imports what only it needs, so that `map` starts quickly."""

import json
from argparse import Namespace
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from gridfold.arch.hardware import generated
from gridfold.hardware import resolve_hardware
from gridfold.progress import progress_bar
from gridfold.result import FORMAT, Result
from gridfold.text import printable
from gridfold.workload.errors import InputError
from gridfold.workload.load import load_workload
from gridfold.workload.shapes import Workload

if TYPE_CHECKING:
    from gridfold.planning import MappingOptions

# Prints its result, and returns the checks that failed.
Command = Callable[[Namespace], list[str]]


def map_(args: Namespace) -> list[str]:
    from gridfold.planning import solve

    with progress_bar() as progress:
        result = solve(
            _workload(args),
            args.hw,
            overrides=dict(args.set),
            divisors_only=args.divisors_only,
            export_timeloop=args.export_timeloop,
            progress=progress,
            **_mapping_options(args),
        )
    return _report(result, args)


def check(args: Namespace) -> list[str]:
    from gridfold import certificates

    layers = certificates.check(args.file)
    if args.json:
        rows = [vars(layer) | {"shape": layer.shape.to_json(), "optimal": not layer.gap} for layer in layers]
        print_json({"valid": True, "layers": rows})
        return []
    for layer in layers:
        claim = f"the optimum is at most {layer.gap:.2%} lower" if layer.gap else "optimal"
        print(printable(f"{layer.name} ({layer.shape}): {claim}, by {layer.leaves:,} bounds"))
    print("The certificate holds.")
    return []


def run(args: Namespace) -> list[str]:
    from gridfold.accelerator import Accelerator
    from gridfold.paths import require_writable
    from gridfold.tensors import load_tensor, save_tensors

    workload = _workload(args)
    inputs = {name: load_tensor(path) for name, path in args.input}
    if len(inputs) < len(args.input):
        raise InputError("--input gives the same name twice")
    if args.output:
        require_writable(args.output)
        if args.output.suffix == ".npy" and len(workload.layers) > 1:
            raise InputError(f"a .npy file holds one result, not {len(workload.layers)}; use .npz")
    accelerator = Accelerator(
        args.hw, overrides=dict(args.set), rtl=args.rtl, waves=args.waves, trace_messages=args.trace_messages
    )
    with accelerator, progress_bar() as progress:
        result = accelerator.run(
            workload, inputs, seed=args.seed, progress=progress, **_mapping_options(args)
        )
    if args.output:
        save_tensors(args.output, result.outputs)
    return _report(result, args)


def gen(args: Namespace) -> list[str]:
    from gridfold.gen.folder import write_folder

    hw = generated(resolve_hardware(args.hw, dict(args.set)))
    files = write_folder(hw, args.output, force=args.force)
    if args.json:
        print_json({"directory": str(args.output), "files": [str(file) for file in files]})
    else:
        print(
            printable(f"Wrote {hw.name} to {args.output}: {len(files)} files, with the top module gridfold")
        )
    return []


def doctor(args: Namespace) -> list[str]:
    from gridfold.doctor import findings

    found = findings()
    if args.json:
        print_json(found)
    else:
        print("\n".join(f"{name:<10} {text}" for name, text in found.items() if name != "error"))
    return [found["error"]] if "error" in found else []


def print_json(fields: dict[str, Any]) -> None:
    print(json.dumps({"format": FORMAT} | fields))


def _workload(args: Namespace) -> Workload:
    return load_workload(args.workload, layers=args.layers, batch=args.batch, seq=args.seq, phase=args.phase)


def _mapping_options(args: Namespace) -> "MappingOptions":
    return {
        "objective": args.objective,
        "mapping": args.mapping,
        "dataflow": args.dataflow,
        "layout": args.layout,
        "dtype": args.dtype,
        "overlap": args.overlap,
        "time_limit": args.time_limit,
        "certificate": args.certificate,
    }


def _report(result: Result, args: Namespace) -> list[str]:
    if args.json:
        print_json(result.to_json())
    else:
        from gridfold.table import print_result

        print_result(result)
    return result.faults
