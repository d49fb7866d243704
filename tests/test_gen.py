"""The folder that `gen` writes."""

import os
import re
import subprocess
import sys

import pytest
import yaml

from gridfold.arch.descriptor import FIELDS
from gridfold.arch.registers import COUNTERS, Register, Status
from gridfold.gen.folder import read_folder
from gridfold.tb.build import verilog
from gridfold.tb.toolchain import toolchain

TINY = (
    "--hw",
    "systolic-1x1",
    "--set",
    "bus_bits=32",
    "--set",
    "scratchpad_kib=1",
    "--set",
    "accumulator_kib=1",
)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_description_always_gives_the_same_bytes(tmp_path):
    for seed in "12":
        command = [sys.executable, "-m", "gridfold", "gen", *TINY, "-o", tmp_path / seed]
        subprocess.run(
            command,
            check=True,
            env=os.environ | {"PYTHONHASHSEED": seed, "GRIDFOLD_CACHE": str(tmp_path / f"cache{seed}")},
        )
    assert contents(tmp_path / "1") == contents(tmp_path / "2")


def test_only_an_untouched_build_is_replaced(cli, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    assert cli("gen", *TINY, "-o", tmp_path).status == 0
    first = contents(tmp_path)

    # Another build takes the place of the first, whose RAM modules have other names.
    assert cli("gen", *TINY, "--set", "scratchpad_kib=2", "-o", tmp_path).status == 0
    assert first.keys() - contents(tmp_path).keys() == {"gridfold_ram_16x32.v"}

    (tmp_path / "gridfold_pe.v").write_text("// edited")
    edited = contents(tmp_path)
    refused = cli("gen", *TINY, "-o", tmp_path)
    assert (refused.status, contents(tmp_path)) == (2, edited)
    assert "gridfold_pe.v" in refused.err

    assert cli("gen", *TINY, "-o", tmp_path, "--force").status == 0
    assert contents(tmp_path) == first


def lint(folder, *tops, extra=()):
    lists = [part for top in tops for part in (f"{top}/{top}.vlt", "-F", f"{top}/{top}.f")]
    done = toolchain().run([str(toolchain().verilator), "--lint-only", "-Wall", *lists, *extra], folder)
    assert (done.returncode, re.findall(r"(?m)^%.*", done.stdout)) == (0, [])


@pytest.mark.parametrize(
    "hw",
    [
        "ulx3s",
        *(
            pytest.param(name, marks=pytest.mark.slow)
            for name in ("systolic-4x4", "systolic-16x16", "systolic-32x32", "mavec-4x4", "mavec-16x16")
        ),
    ],
)
def test_a_preset_passes_the_linter(cli, tmp_path, hw):
    assert cli("gen", "--hw", hw, "-o", tmp_path / "gridfold").status == 0
    lint(tmp_path, "gridfold")


def test_two_builds_share_a_design_and_a_program(cli, tmp_path):
    tops = {"left_gridfold": ["--prefix", "left"], "b2_gridfold": ["--prefix", "b2_", "--set", "cols=2"]}
    for top, flags in tops.items():
        assert cli("gen", *TINY, *flags, "-o", tmp_path / top, "--json").json["top"] == top
        for name, content in contents(tmp_path / top).items():
            assert name.startswith(top) or name in ("gridfold.toml", "gridfold.manifest.json")
            assert not re.search(rb"\\\\|/tmp/|/home/|site-packages", content), name
    lint(tmp_path, *tops, extra=["-Wno-MULTITOP"])

    (tmp_path / "main.c").write_text(
        "".join(f'#include "{top}/{top}.h"\n' for top in tops) + "int main(void) {}\n"
    )
    strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wconversion", "-Werror"]
    subprocess.run(["cc", *strict, "main.c", *(f"{top}/{top}.c" for top in tops)], cwd=tmp_path, check=True)

    # Without its prefix the Verilog is the plain build's, so `run --rtl` takes it.
    hw, sources = read_folder(tmp_path / "left_gridfold")
    assert sources == verilog(hw)


@pytest.mark.parametrize("prefix", ["", "9lives", "a b", "x;y", "../up", "é", "n" * 33])
def test_a_prefix_must_be_an_identifier(cli, tmp_path, prefix):
    refused = cli("gen", *TINY, "--prefix", prefix, "-o", tmp_path / "out")
    assert (refused.status, "--prefix" in refused.err, (tmp_path / "out").exists()) == (2, True, False)


def test_the_package_describes_every_port_register_and_field(cli, tmp_path):
    assert cli("gen", *TINY, "-o", tmp_path).status == 0
    text = {name: content.decode() for name, content in contents(tmp_path).items()}
    sources = sorted(name for name in text if name.endswith(".v"))
    assert text["gridfold.f"].split() == sources
    assert yaml.safe_load(text["gridfold.core"])["filesets"]["rtl"]["files"] == sources

    header = text["gridfold.v"].partition("\n);")[0]
    ports = re.findall(r"(?m)^  (?:input|output) \w+ (?:\S+] )?(\w+)", header)
    roles = re.findall(r'X_INTERFACE_INFO = "\S+ (\w+) (\w+)"', header)
    assert ports[:3] == ["clk", "rst", "irq"]
    assert ports[3:] == [f"{bus}_{role.lower()}" for bus, role in roles[3:]]
    assert all(f"_{port}=" in text["gridfold_integration.md"] for port in ports)

    defined = dict(re.findall(r"#define GRIDFOLD_(\w+) (\w+)u", text["gridfold.h"]))
    assert all(int(defined[f"REG_{each.name}"], 0) == each for each in Register)
    assert all(int(defined[f"STATUS_{each.name}"], 0) == each for each in Status)
    for name in (*Register.__members__, *COUNTERS, *(field.name for field in FIELDS)):
        assert f"`{name}`" in text["gridfold_reference.md"]
