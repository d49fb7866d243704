"""SCALE-Sim configurations as hardware, and mistakes in any description."""

import re

import pytest

from gridfold.arch.hardware import hardware_notes, load_hardware
from gridfold.workload.errors import InputError

CFG = """\
[architecture_presets]
ArrayHeight: 12
ArrayWidth: 14
IfmapSramSzkB: 40
FilterSramSzkB: 24
OfmapSramSzkB: 16
Dataflow: is
Bandwidth: 20

[run_presets]
InterfaceBandwidth: USER
"""
KEYS = {"scratchpad_kib": 64, "accumulator_kib": 16, "dataflows": ["is"], "bus_bits": 256}


@pytest.fixture
def saved(tmp_path):
    def save(text, name="array.cfg"):
        (path := tmp_path / name).write_bytes(text.encode())
        return path

    return save


@pytest.mark.parametrize(
    "text",
    [
        CFG,
        CFG.upper(),
        "\ufeff# An array\r\n" + CFG.replace("\n", "  ; checked\r\n"),
        CFG.replace(": ", " = ").replace("\nArrayWidth", "\n\tArrayWidth").replace("= is", '= "is"'),
        CFG.replace("SzkB", "Sz"),
    ],
)
def test_a_cfg_reads_the_same_however_it_was_saved(saved, text):
    assert load_hardware(saved(text)) == load_hardware("systolic-12x14", KEYS)


def test_what_a_cfg_asks_for_in_vain_is_named(saved):
    text = CFG.replace("USER", "CALC") + "MemoryBanks: 2\nSparsitySupport: true\nUseRamulatorTrace: False\n"
    path = saved(text + "IfmapOfset: 1\n")
    notes = "\n".join(hardware_notes(path))
    for noted in ("CALC", "MemoryBanks", "SparsitySupport is not", "IfmapOfset (did you mean IfmapOffset?)"):
        assert noted in notes
    assert "Ramulator" not in notes
    assert load_hardware(path).bus_bits == 128


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("ArrayHeight", "ArrayHieght", "lacks ArrayHeight; it has ArrayHieght (did you mean ArrayHeight?)"),
        ("InterfaceBandwidth", "InterfaceBandwith", "InterfaceBandwith (did you mean InterfaceBandwidth?)"),
        ("Height: 12", "Height: 8,16", "ArrayHeight must be a positive whole number"),
        ("Height: 12", "Height: 4096", "rows is the file's ArrayHeight"),
        ("Dataflow: is", "Dataflow: rs", "Dataflow must be one of os, ws, is"),
        ("Bandwidth: 20", "", "Bandwidth must be"),
        ("USER", "USER\narraywidth: 4", "ArrayWidth is given twice"),
        ("[architecture_presets]", "", "no section headers"),
    ],
)
def test_a_bad_cfg_names_the_cause(saved, old, new, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        load_hardware(saved(CFG.replace(old, new)))


def test_the_published_cfg(shared):
    keys = {"scratchpad_kib": 128, "accumulator_kib": 64, "dataflows": ["ws"]}
    assert load_hardware(shared / "inputs/scalesim/scale.cfg") == load_hardware("systolic-32x32", keys)


@pytest.mark.parametrize(
    ("hw", "overrides", "hint"),
    [
        ("systolic-4x4", {"row": 4}, "did you mean rows?"),
        ("systolic-4x4", {"scratchpad": 4}, "did you mean scratchpad_kib?"),
        ("systolic-4x4", {"xyz": 4}, "the keys are rows, cols"),
        ("systolic-4x4", {"dtype": "FP16"}, "did you mean fp16?"),
        ("systolic-4x4", {"dataflows": ["os", "wss"]}, "did you mean ws?"),
        ("systolic-4x4", {"bus_bits": 100}, "it may be 32, 64"),
        ("mavec-4x4", {"fabric": "mavek"}, "did you mean mavec?"),
        ("eyeriss-like", {"srm.words": 4}, "did you mean sram?"),
        ("eyeriss-like", {"sram.word": 4}, "did you mean words?"),
        ("eyeriss-like", {"words": 4}, "did you mean sram.words?"),
        ("sistolic-8x4", {}, "did you mean systolic-8x4?"),
        ("eyeriss", {}, "did you mean eyeriss-like?"),
    ],
)
def test_a_mistyped_key_or_name_gets_a_suggestion(hw, overrides, hint):
    with pytest.raises(InputError, match=re.escape(hint)):
        load_hardware(hw, overrides)


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("Rows = 4\ncols = 4", "did you mean rows?"),
        ("mac_pj = 1\n[[levels]]\nname = 'dram'", "did you mean level?"),
        ("rows: 4", "is not TOML"),
        ("rows = " + "9" * 5000, "is not TOML"),
    ],
    ids=range(4),
)
def test_a_mistake_in_a_file_gets_one_too(saved, text, hint):
    with pytest.raises(InputError, match=re.escape(hint)):
        load_hardware(saved(text, "array.toml"))
