"""The folder that `gen` writes."""

import os
import subprocess
import sys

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
        subprocess.run(command, check=True, env=os.environ | {"PYTHONHASHSEED": seed})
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
