import ast
import subprocess
import sys
import tomllib

import pytest

# What each folder may import, besides itself. Each comes after all that it may import.
USES = {
    "workload": set(),
    "arch": {"workload"},
    "mapping": {"workload", "arch"},
    "rtl": {"workload", "arch"},
    "gen": {"workload", "arch", "rtl"},
    "runtime": {"workload", "arch", "mapping"},
    "golden": {"workload", "arch"},
    "tb": {"workload", "arch", "mapping", "gen", "runtime", "golden"},
    "synth": {"workload", "arch", "mapping", "rtl", "gen", "runtime", "tb"},
}


def imported_names(file):
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{file} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("folder", USES)
def test_imports_point_up_the_layers(checkout, folder):
    allowed = tuple(f"gridfold.{layer}." for layer in {folder, *USES[folder]})
    strays = [
        (file.name, name)
        for file in (checkout / folder).rglob("*.py")
        for name in imported_names(file)
        if name.split(".")[0] == "gridfold" and not f"{name}.".startswith(allowed)
    ]
    assert not strays


def test_every_packaged_folder_has_a_layer(checkout):
    folders = tomllib.loads((checkout / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"]
    assert set(folders.values()) == {*USES, "app"}


def loaded_by(*arguments):
    program = f"import sys, gridfold.cli; assert not gridfold.cli.main({arguments!r}); print(*sys.modules)"
    last_line = subprocess.check_output([sys.executable, "-c", program], text=True).splitlines()[-1]
    return set(last_line.split())


def test_map_loads_no_heavy_library():
    assert not loaded_by("map", "gemm:8x8x8", "--json") & {"amaranth", "cocotb", "rattler", "rich"}


def test_a_warm_run_loads_no_generator_or_installer(cli):
    arguments = ("run", "gemm:2x2x2", "--hw", "systolic-4x4")
    assert cli(*arguments).status == 0
    assert not loaded_by(*arguments) & {"amaranth", "ml_dtypes", "rattler"}
