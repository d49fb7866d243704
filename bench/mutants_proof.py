"""Proves with Yosys that a change to one module leaves all its registers and outputs as they were."""

from pathlib import Path
from tempfile import TemporaryDirectory

from gridfold.synth.tools import run_tool

# Its submodules become ports. Only ports and registers keep their names, by which the versions are matched.
_VERSION = """read_verilog -lib others.v
read_verilog {version}.v
rename {module} {version}
proc; memory; expose -evert t:gridfold_*; opt -full -nosdff -nodffe
rename -hide w:* x:* t:$*dff* %x:+[Q] %u %d
design -stash {version}
"""
_COMPARISON = """design -copy-from gold =*
design -copy-from gate gate
equiv_make gold gate both
hierarchy -top both
opt_merge; equiv_simple -seq 2
tee -o status equiv_status
"""


def is_equivalent(sources: dict[str, str], file: str, changed: str) -> bool:
    """It holds for any inputs and from any state, so False does not show a difference."""
    versions = "".join(_VERSION.format(version=each, module=Path(file).stem) for each in ("gold", "gate"))
    others = "".join(text for name, text in sources.items() if name != file)
    files = {
        "gold.v": sources[file],
        "gate.v": changed,
        "others.v": others,
        "script.ys": versions + _COMPARISON,
    }
    with TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).write_text(text)
        run_tool("yosys", ["-q", "script.ys"], Path(folder))
        return "Equivalence successfully proven" in Path(folder, "status").read_text()
