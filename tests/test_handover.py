"""The package in other hands: a C compiler, Icarus and Yosys."""

import asyncio
import json
import random
import re
import subprocess

import numpy as np
import pytest
from test_hardware import expected_output
from test_post import run_case

from gridfold.arch.hardware import load_hardware
from gridfold.arch.registers import Register, Status
from gridfold.arch.timing import RESET
from gridfold.gen.folder import read_folder
from gridfold.mapping.solve import evaluate
from gridfold.runtime.driver import Driver
from gridfold.synth.tools import run_tool
from gridfold.tb.build import design, verilog
from gridfold.tb.cache import cached
from gridfold.tb.simulator import Simulator
from gridfold.tb.verify.mappings import random_mapping
from gridfold.tb.verify.shapes import random_shape
from gridfold.tb.verify.values import random_operands
from gridfold.tb.verilate import executable

KEYS = {"bus_bits": 32, "scratchpad_kib": 1, "accumulator_kib": 1, "post_lanes": 1}
HW = ["--hw", "systolic-2x2", *(f"--set={key}={value}" for key, value in KEYS.items())]


def exported(cli, folder, workload, *flags):
    done = cli("gen", *HW, "-o", folder, "--workload", workload, *flags)
    assert done.status == 0, done.err
    return json.loads((folder / "gridfold_workload.json").read_text())


def tensor(folder, entry):
    data = np.frombuffer((folder / entry["file"]).read_bytes(), entry["dtype"], -1, entry["offset"])
    return np.lib.stride_tricks.as_strided(data, entry["shape"], np.multiply(entry["strides"], data.itemsize))


def test_an_export_says_where_the_users_tensors_lie(cli, tmp_path):
    rng = np.random.default_rng(0)
    x, w = rng.integers(-128, 128, (2, 3, 4, 5), np.int8), rng.integers(-128, 128, (6, 3, 1, 1), np.int8)
    for name, array in {"x": x, "w": w}.items():
        np.save(tmp_path / f"{name}.npy", array)
    given = [f"--input={name}={tmp_path}/{name}.npy" for name in "xw"]
    (listed,) = exported(cli, tmp_path, "conv:n=2,c=3,h=4,w=5,k=6,r=1,s=1", *given)["lists"]
    assert np.array_equal(tensor(tmp_path, listed["inputs"][0]), x)
    y = np.einsum("nchw,kc->nkhw", x.astype(int), w[..., 0, 0].astype(int))
    assert np.array_equal(tensor(tmp_path, listed["outputs"][0]), y)

    assert cli("gen", *HW, "-o", tmp_path).status == 0
    assert not list(tmp_path.glob("*.bin"))
    for flags, cause in [(["--workload", "gemm:9000x9000x9000"], "limit"), (given, "--workload")]:
        refused = cli("gen", *HW, "-o", tmp_path, *flags)
        assert (refused.status, cause in refused.err) == (2, True)


@pytest.mark.slow
def test_the_c_driver_runs_an_exported_model(cli, tmp_path, checkout):
    index = exported(cli, tmp_path, two_list_model(tmp_path))
    assert len(index["lists"]) == 2
    strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-fsyntax-only"]
    subprocess.run(["cc", *strict, "gridfold_workload.c"], cwd=tmp_path, check=True)

    hw, sources = read_folder(tmp_path)
    files, flags = design(hw, sources)
    files |= {path.name: path.read_text() for path in tmp_path.glob("*.[ch]")}
    files["driver_bench.cpp"] = (checkout / "tests/driver_bench.cpp").read_text()
    program = executable(
        files, "gridfold", flags=[*flags, "-CFLAGS", f"-DMEMORY_LATENCY={hw.memory_latency}"]
    )

    def run(*damaged):
        return subprocess.check_output([program, *map(str, damaged)], text=True, timeout=60).splitlines()

    verdict, cycles = run()
    assert verdict == "done"
    assert int(cycles) == pytest.approx(index["lists"][-1]["cycles"], rel=0.1)
    assert "descriptor was misaligned, damaged" in run(40)[0]
    assert "output differs" in run(index["lists"][0]["inputs"][0]["address"])[0]


def two_list_model(folder):
    """Two quantized convolutions, with a node between them that only the host runs."""
    from onnx import numpy_helper, parser, save

    model = parser.parse_model("""
        <ir_version: 9, opset_import: ["": 19]>
        two (int8[1, 3, 6, 6] x) => (int8[1, 5, 4, 4] y)
        <float one = {1}, float step = {200}, int8 zero = {3}> {
            a = QLinearConv <pads = [1, 1, 1, 1]> (x, one, zero, w1, one, zero, step, zero)
            b = Neg (a)
            y = QLinearConv (b, one, zero, w2, one, zero, step, zero)
        }""")
    rng = np.random.default_rng(0)
    for name, shape in {"w1": (4, 3, 3, 3), "w2": (5, 4, 3, 3)}.items():
        model.graph.initializer.append(numpy_helper.from_array(rng.integers(-90, 90, shape, np.int8), name))
    save(model, folder / "two.onnx")
    return folder / "two.onnx"


@pytest.fixture(scope="module")
def icarus():
    import rattler

    async def install(prefix):
        records = await rattler.solve(
            ["conda-forge"], ["iverilog"], virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(records, prefix, show_progress=False)

    return cached("icarus", "iverilog", lambda prefix: asyncio.run(install(prefix))) / "bin"


@pytest.mark.slow
@pytest.mark.parametrize("workload", ["gemm:5x7x9", "conv:c=3,h=4,w=4,k=3,r=3,s=3,pad=1"])
@pytest.mark.parametrize("dataflow", ["os", "ws", "is"])
def test_no_output_is_unknown_under_icarus(cli, tmp_path, checkout, icarus, workload, dataflow):
    index = exported(cli, tmp_path, workload, "--dataflow", dataflow)
    (listed,) = index["lists"]
    (output,) = listed["outputs"]
    macros = {each.name: each.value for each in Register} | {
        "DONE": Status.DONE.value,
        "RESET": RESET,
        "BUS_BITS": KEYS["bus_bits"],
        "WINDOW_BYTES": index["window_bytes"],
        "IMAGE_BYTES": (tmp_path / "gridfold_image.bin").stat().st_size,
        "COUNT": listed["descriptor_count"],
        "OUTPUT_ADDRESS": output["address"],
        "OUTPUT_BYTES": output["bytes"],
    }
    # An ASIC's registers have no power-up values, so only the reset may be relied on.
    for path in tmp_path.glob("*.v"):
        path.write_text(re.sub(r"(?m)^(  (?:output )?reg [^=\n]*) = \d+'\w+", r"\1", path.read_text()))
    defined = [f"-D{name}={value}" for name, value in macros.items()]
    bench = checkout / "tests/workload_bench.v"
    subprocess.run(
        [icarus / "iverilog", "-g2005", *defined, "-f", "gridfold.f", bench], cwd=tmp_path, check=True
    )
    done = subprocess.run(
        [icarus / "vvp", "a.out"], cwd=tmp_path, capture_output=True, text=True, timeout=300
    )
    assert (done.returncode, done.stdout.splitlines()[0]) == (0, "the output is as expected")


def yosys(folder, hw, script):
    (folder / "design.v").write_text("\n".join(verilog(hw).values()))
    return run_tool(
        "yosys", ["-q", "-p", f"read_verilog design.v; hierarchy -top gridfold; {script}"], folder
    )


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["ulx3s", "systolic-4x4", "systolic-16x16", "mavec-4x4"])
def test_yosys_finds_no_latch_or_loop(tmp_path, preset):
    script = "proc; opt_clean -purge; flatten; check -assert; select -assert-none t:*latch* t:$sr"
    assert "Warning" not in yosys(tmp_path, load_hardware(preset), script)


@pytest.mark.slow
def test_the_netlist_passes_the_tests_of_its_rtl(tmp_path):
    hw = load_hardware("systolic-2x2", KEYS)
    gates = "synth -run :fine; techmap; abc -script +strash;map,-a; opt_clean -purge"
    yosys(tmp_path, hw, f"{gates}; write_verilog -noattr netlist.v")
    netlist = (tmp_path / "netlist.v").read_text()
    assert not re.search(r" [-+*] |case", netlist)
    with Simulator(hw, sources={"netlist.v": netlist}) as device:
        for seed in range(20):
            rng = random.Random(seed)
            shape = random_shape(rng, max_macs=5_000)
            mapping, operands = random_mapping(rng, shape, hw), random_operands(rng, shape, hw.dtype)
            predicted = evaluate(shape, hw, mapping)
            output, measured = Driver(device, hw).run(
                shape, mapping, *operands, expected_cycles=predicted.cycles
            )
            assert np.array_equal(output, expected_output(shape, hw, mapping, *operands)), seed
            assert (measured.cycles, measured.counts) == (predicted.cycles, predicted.counts), seed
            run_case(device, hw, seed)
