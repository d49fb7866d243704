"""Reads a SCALE-Sim `.cfg` file as the description of a systolic array."""

import configparser
from pathlib import Path
from typing import Any, get_args, get_type_hints

from gridfold.arch.shell import DATAFLOWS, Shell
from gridfold.workload.errors import InputError
from gridfold.workload.files import whole_number
from gridfold.workload.spelling import suggestion

SIZES = ("ArrayHeight", "ArrayWidth", "IfmapSramSzkB", "FilterSramSzkB", "OfmapSramSzkB")
SWITCHES = {
    "SparsitySupport": "layers are computed as dense",
    "IfmapCustomLayout": "gridfold lays out the scratchpad",
    "FilterCustomLayout": "gridfold lays out the scratchpad",
    "UseRamulatorTrace": "memory has a fixed latency",
}
# These matter only where their switch is on, which has its own note.
DETAILS = ("SparseRep", "OptimizedMapping", "BlockSize", "RandomNumberGeneratorSeed")
UNMODELLED = (
    *("IfmapOffset", "FilterOffset", "OfmapOffset", "MemoryBanks", "ReadRequestBuffer", "WriteRequestBuffer"),
    *(f"{ram}SRAMBank{key}" for ram in ("Ifmap", "Filter") for key in ("Bandwidth", "Num", "Port")),
    *("TopologyCsvLoc", "LayoutCsvLoc", "TimeLinearModel"),
)
KNOWN = (*SIZES, "Dataflow", "Bandwidth", "InterfaceBandwidth", "run_name", *SWITCHES, *DETAILS, *UNMODELLED)
ORIGINS = {
    "rows": "ArrayHeight",
    "cols": "ArrayWidth",
    "scratchpad_kib": "IfmapSramSzkB + FilterSramSzkB",
    "accumulator_kib": "OfmapSramSzkB",
}
# Letter case is free, and the first version's sizes lack the unit.
_SPELLINGS = {name.lower().removesuffix(unit): name for name in KNOWN for unit in ("", "kb")}


def read_cfg(path: Path, text: str) -> tuple[dict[str, Any], list[str]]:
    """The description's keys, and notes on where it departs from the file."""
    given = _options(text)
    unknown = {key: suggestion(key, KNOWN, 0.8) for key in given if key not in KNOWN}
    # Without InterfaceBandwidth the file is in the first version's form, unless that key is mistyped.
    wanted = (
        *SIZES,
        "Dataflow",
        *["InterfaceBandwidth"] * any("Interface" in hint for hint in unknown.values()),
    )
    if missing := [key for key in wanted if key not in given]:
        typos = "".join(f"; it has {key}{hint}" for key, hint in unknown.items() if hint)
        raise InputError(f"the file lacks {', '.join(missing)}{typos}")
    rows, cols, ifmap, filters, ofmap = (whole_number(key, given[key]) for key in SIZES)
    keys = {
        "fabric": "systolic",
        "rows": rows,
        "cols": cols,
        "scratchpad_kib": ifmap + filters,
        "accumulator_kib": ofmap,
        "dataflows": [_choice("Dataflow", given["Dataflow"], DATAFLOWS)],
    }
    notes = [
        "IfmapSramSzkB and FilterSramSzkB make one scratchpad, which each mapping splits. "
        "OfmapSramSzkB is the accumulator, whose sums take four bytes each."
    ]
    if _choice("InterfaceBandwidth", given.get("InterfaceBandwidth", "CALC"), ("CALC", "USER")) == "USER":
        words = whole_number("Bandwidth", given.get("Bandwidth", "").split(",")[0].strip())
        widths = get_args(get_type_hints(Shell)["bus_bits"])
        keys["bus_bits"] = next((bits for bits in widths if bits >= 8 * words), widths[-1])
        notes.append(
            f"Bandwidth {given['Bandwidth']} is read as bus_bits = {keys['bus_bits']}, "
            "and all three tensors share that bus."
        )
    else:
        notes.append(
            "InterfaceBandwidth CALC, a memory that always keeps up, is not modelled: "
            "cycles include the waits for a bus of bus_bits. Bandwidth is not used."
        )
    notes += [
        f"{key} is not modelled: {instead}."
        for key, instead in SWITCHES.items()
        if given.get(key, "false").lower() not in ("false", "no", "off", "0")
    ]
    if unused := [key for key in UNMODELLED if key in given]:
        notes.append(f"Not modelled: {', '.join(unused)}.")
    if unknown:
        notes.append(f"Unknown, and not used: {', '.join(key + hint for key, hint in unknown.items())}.")
    return keys, [f"{path.name}: {note}" for note in notes]


def _options(text: str) -> dict[str, str]:
    """From all sections, since no key belongs to two."""
    parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=("#", ";"))
    parser.optionxform = str  # pyright: ignore[reportAttributeAccessIssue]
    try:
        # An indented key would continue the value above it.
        parser.read_file((line.strip() for line in text.split("\n")), "the file")
    except configparser.Error as error:
        raise InputError(f"not a SCALE-Sim configuration: {' '.join(str(error).split())[:300]}") from error
    options: dict[str, str] = {}
    for section in parser.values():
        for written, quoted in section.items():
            key, value = _SPELLINGS.get(written.lower(), written), quoted.strip("\"'")
            if options.setdefault(key, value) != value:
                raise InputError(f"{key} is given twice, as {options[key]} and as {value}")
    return options


def _choice(key: str, value: str, choices: tuple[str, ...]) -> str:
    for choice in choices:
        if choice.lower() == value.lower():
            return choice
    raise InputError(f"{key} must be one of {', '.join(choices)}; got {value!r}")
