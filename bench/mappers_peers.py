"""Maps one GEMM with AccelForge or ZigZag. `mappers.py` runs this with the peers' own Python.

Arguments: the peer's name, and the case as JSON. The last line printed is the CPU seconds of the search
alone, and the EDP that the peer's own model gives its result. Files are written in the current folder.
"""

import json
import math
import sys
import time
from pathlib import Path
from typing import Any

Case = dict[str, Any]


def accelforge(case: Case) -> tuple[float, float]:
    import accelforge as af

    nodes = []
    for level in case["level"]:
        if level.get("instances", 1) > 1:
            nodes.append(
                ("Container", {"name": "pe", "spatial": [{"name": "X", "fanout": level["instances"]}]})
            )
        actions = [
            {"name": name, "energy": level[f"{name}_pj"], "bits_per_action": 8, "throughput": "inf"}
            for name in ("read", "write")
        ]
        size, rule = (8 * level["words"], "may_keep") if "words" in level else ("inf", "keep")
        nodes.append(
            ("Memory", {"name": level["name"], "size": size, "tensors": {rule: "All"}, "actions": actions})
        )
    compute = {"name": "compute", "energy": case["mac_pj"], "throughput": 1}
    nodes.append(("Compute", {"name": "mac", "actions": [compute]}))
    accesses = [
        {"name": name, "projection": list(axes), "output": name == "C"}
        for name, axes in {"A": "mk", "B": "kn", "C": "mn"}.items()
    ]
    workload = {
        "rank_sizes": {axis.upper(): size for axis, size in case["shape"].items()},
        "bits_per_value": {"All": 8},
        "einsums": [{"name": "GEMM", "tensor_accesses": accesses}],
    }
    lines = ["arch:", "  nodes:"]
    for kind, keys in nodes:
        idle = {} if kind == "Container" else {"leak_power": 0, "area": 0}
        lines.append(f"  - !{kind} {json.dumps(keys | idle)}")
    Path("case.yaml").write_text("\n".join([*lines, f"workload: {json.dumps(workload)}\n"]))

    spec = af.Spec.from_yaml("case.yaml")
    spec.mapper.metrics = af.Metrics.ENERGY_DELAY_PRODUCT
    af.set_n_parallel_jobs(1)
    start = time.process_time()
    result = spec.map_workload_to_arch(print_progress=False)
    return time.process_time() - start, float(result.energy()) * float(result.latency())


def zigzag(case: Case) -> tuple[float, float]:
    """It does not search bypass, so each level keeps all it can. It chooses the split on a square array."""
    from zigzag.api import get_hardware_performance_zigzag

    side = math.isqrt(case["level"][-1]["instances"])
    hardware = {
        "name": "case",
        "memories": {level["name"]: _zigzag_memory(level, side**2) for level in reversed(case["level"])},
        "operational_array": {
            "unit_energy": case["mac_pj"],
            "unit_area": 1,
            "dimensions": ["D1", "D2"],
            "sizes": [side, side],
        },
    }
    layer = {
        "id": 0,
        "operator_type": "Gemm",
        "equation": "O[m][n]+=I[m][k]*W[k][n]",
        "loop_dims": [axis.upper() for axis in case["shape"]],
        "loop_sizes": list(case["shape"].values()),
        "operand_precision": {"I": 8, "W": 8, "O": 8, "O_final": 8},
        "operand_source": {"I": 0, "W": 0},
    }
    mapping = {"name": "default", "memory_operand_links": {"O": "O", "W": "I2", "I": "I1"}}
    files = {"workload.yaml": [layer], "hardware.yaml": hardware, "mapping.yaml": [mapping]}
    for name, content in files.items():
        Path(name).write_text(json.dumps(content))
    start = time.process_time()
    energy, cycles, *_ = get_hardware_performance_zigzag(
        *files, opt="EDP", dump_folder="out", loma_show_progress_bar=False
    )
    return time.process_time() - start, energy * cycles


def _zigzag_memory(level: Case, pes: int) -> Case:
    """Ports are wide enough for every PE at once, and are charged by the word."""
    private = "instances" in level
    words, port_words = level.get("words", 2**40), 1 if private else pes
    operands = ["I1", "I2", "O"] if words >= 3 else ["O"]
    ports = [
        {
            "name": f"{'r' if kind == 'read' else 'w'}_port_{len(operands) * index + slot + 1}",
            "type": kind,
            "bandwidth_min": 8,
            "bandwidth_max": 8 * port_words,
            "allocation": [f"{operand}, {direction}"],
        }
        for kind, directions in {"read": ("tl", "th"), "write": ("fh", "fl")}.items()
        for index, direction in enumerate(directions)
        for slot, operand in enumerate(operands)
        if index == 0 or operand == "O"
    ]
    return {
        "size": 8 * words,
        "r_cost": level["read_pj"] * port_words,
        "w_cost": level["write_pj"] * port_words,
        "area": 0,
        "latency": 1,
        "operands": operands,
        "ports": ports,
        "served_dimensions": [] if private else ["D1", "D2"],
    }


if __name__ == "__main__":
    peer = {"accelforge": accelforge, "zigzag": zigzag}[sys.argv[1]]
    print(json.dumps(peer(json.loads(sys.argv[2]))))
