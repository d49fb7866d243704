import pytest

from gridfold.arch.hardware import load_hardware, to_toml
from gridfold.arch.modelled import PRESETS
from gridfold.workload.errors import InputError

EYERISS = """
mac_pj = 0.56
level = [
  { name = "dram", read_pj = 64, write_pj = 64 },
  { name = "sram", words = 165888, read_pj = 12, write_pj = 13 },
  { name = "rf", words = 424, instances = 256, read_pj = 1.0, write_pj = 1.1 },
]
"""


def test_a_file_gives_what_the_preset_does(tmp_path):
    (path := tmp_path / "eyeriss-like.toml").write_text(EYERISS, encoding="utf-8-sig", newline="\r\n")
    assert load_hardware(path) == load_hardware("eyeriss-like")


@pytest.mark.parametrize("preset", PRESETS)
def test_a_description_survives_being_written(preset, tmp_path):
    hw = load_hardware(preset, {"sram.bandwidth": 16, "tensor_bits.c": 32, "rf.may_keep": ["a"]})
    (path := tmp_path / "saved.toml").write_text(to_toml(hw))
    assert load_hardware(path) == hw != load_hardware(preset)


def test_an_override_reaches_into_a_loaded_description():
    hw = load_hardware(load_hardware("a100-like"), {"rf.instances": 64, "spatial_limits.k": 1})
    assert (hw.pes, hw.spatial_limits.k, hw.name) == (64, 1, "a100-like")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("mac_pj = 0.56", "", "missing required field `mac_pj`"),
        ("mac_pj = 0.56", "mac_pj = nan", "mac_pj"),
        ("read_pj = 12", "read_pj = -1", r"level\[1\].read_pj"),
        ("words = 424", "word = 424", "unknown field `word`"),
        ("words = 165888,", "", "sram needs `words`"),
        ("words = 165888", "words = 165888, instances = 4", "one fan-out only, but sram has 4 instances"),
        ('"dram"', '"dram", instances = 2', "outermost level, dram, has one instance"),
        ('"sram"', '"RF"', "'rf' is taken"),
        ('"sram"', '"spatial"', "'spatial' is taken"),
        ('"rf"', '"rf", may_keep = ["a"], must_keep = ["c"]', "must_keep has c"),
        ("level = [", "level = [" + '{ name = "x", read_pj = 1, write_pj = 1 },' * 2, "length <= 4"),
        ("level = [", "level = ", "hardware .*bad.toml"),
    ],
)
def test_a_bad_description_names_its_fault(tmp_path, old, new, message):
    (path := tmp_path / "bad.toml").write_text(EYERISS.replace(old, new))
    with pytest.raises(InputError, match=message):
        load_hardware(path)
