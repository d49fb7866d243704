import json
import re

import pytest

from gridfold.workload import files
from gridfold.workload.errors import InputError
from gridfold.workload.load import load_workload
from gridfold.workload.shapes import Conv, Gemm

HEADER = "Layer name,IFMAP Height,IFMAP Width,Filter Height,Filter Width,Channels,Num Filter,Strides"
SIZES = {"c": 4, "h": 9, "w": 11, "k": 6, "r": 3, "s": 1}
TYPED = "conv:c=4,h=9,w=11,k=6,r=3,s=1"
ROW = "stem,9,11,3,1,4,6,2"
STEM = Conv(**SIZES, stride=(2, 2))


@pytest.fixture
def read(tmp_path):
    def load(text, **options):
        (path := tmp_path / "net.csv").write_bytes(text.encode() if isinstance(text, str) else text)
        return load_workload(path, **options)

    return load


def shapes(workload):
    return [layer.shape for layer in workload.layers]


@pytest.mark.parametrize(
    ("text", "shape"),
    [
        ("gemm:1x20x300", Gemm(1, 20, 300)),
        ("GEMM:1X20×300", Gemm(1, 20, 300)),
        (TYPED, Conv(**SIZES)),
        (f"{TYPED},n=2,stride=2x1,groups=2", Conv(**SIZES, n=2, stride=(2, 1), groups=2)),
        (f"{TYPED},pad=1,dilation=2", Conv(**SIZES, pad=(1, 1, 1, 1), dilation=(2, 2))),
        (f"{TYPED}, pad=1x2", Conv(**SIZES, pad=(1, 2, 1, 2))),
        (f"{TYPED},pad=1x2x3x0", Conv(**SIZES, pad=(1, 2, 3, 0))),
    ],
)
def test_typed_shapes_are_read_and_print_back(text, shape):
    assert shapes(load_workload(text)) == shapes(load_workload(str(shape))) == [shape]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("gemm:4x4", "gemm:MxNxK"),
        ("gemm:4x4x1.5", "gemm:MxNxK"),
        ("gemm:4x0x4", "N must be between 1"),
        ("gemm:1x1x" + "9" * 5000, "gemm:MxNxK"),
        ("conv:c=4,h=9", "lacks w, k, r, s"),
        (f"{TYPED},padding=1", "no key 'padding' (did you mean pad?)"),
        (f"{TYPED},filters=1", "did you mean k?"),
        (f"{TYPED},setting=1", "no key 'setting'"),
        ("gem:4x4x4", "did you mean gemm?"),
        ("qwen3-06b", "did you mean qwen3-0.6b?"),
        ("scale.cfg", "hardware goes after --hw"),
        (f"{TYPED},c=8", "c twice"),
        (f"{TYPED},pad=1x2x3", "pad must be"),
        (f"{TYPED},n=2x2", "n must be a whole number"),
        (f"{TYPED},groups=3", "must divide"),
        (f"{TYPED},dilation=5", "kernel spans 11"),
        ("lenet", "unknown workload"),
        ("absent.csv", "not a file"),
    ],
)
def test_bad_workloads_name_the_cause(text, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        load_workload(text)


@pytest.mark.parametrize(
    "text",
    [
        f"{HEADER},\n{ROW},\n",
        ROW,
        f"\ufeff{HEADER}\r\n\r\n,,,\r\n{ROW}\r\n",
        f"{HEADER}\n{ROW}".replace(",", "\t"),
        f"{HEADER}\n{ROW}".replace(",", ";"),
        f"{HEADER}\n{ROW}".replace(",", "\u00a0,\t"),
        f"Edge network, 2024\n{HEADER}\nFirst stage,\n# old,1,1,1,1,1,1,1\n{ROW},#note\n{HEADER}",
        f"{HEADER}\n{ROW}\nTotal,9,11,3,1,4,6,2",
        f"Layer,Width,Width,FH,FW,C,M,U\n{ROW}",
        f'{HEADER}\n"stem", "9.0",11,3,1,4,6,2',
        "strides,num_filters,channels,filter_width,filter_height,ifmap_width,ifmap_height,layer\n"
        "2,6,4,1,3,11,9,stem",
    ],
)
def test_a_topology_reads_the_same_however_it_was_saved(read, text):
    assert [(layer.name, layer.shape) for layer in read(text).layers] == [("stem", STEM)]


@pytest.mark.parametrize("text", ["Layer,M,N,K,\nfc,2,3,4,", "fc,2,3,4,1:1", "Layer,M,K,N\nfc,2,4,3"])
def test_gemm_rows(read, text):
    assert shapes(read(text)) == [Gemm(2, 3, 4)]


def test_a_header_that_is_not_followed_is_noted(read):
    (note,) = read("Layer,M,K,NN\nfc,2,3,4").notes
    assert note.startswith("column 3 ('K') as N, column 4 ('NN') as K: read by position")


def test_optional_columns_are_used_or_noted(read):
    workload = read(f"{HEADER},Batch Size,Sparsity,Padding\nDP1,9,12,3,1,4,6,2,5,2:4,1")
    assert shapes(workload) == [Conv(n=5, c=4, h=9, w=12, k=24, r=3, s=1, stride=(2, 2), groups=4)]
    for noted in ("2:4 sparsity", "'Padding' is not used", "depthwise", "rounded down"):
        assert any(noted in note for note in workload.notes)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"{HEADER}\n{ROW}\ngate,1,B,1,1,H,H,1", "line 3 (gate): column 3 (IFMAP Width)"),
        (f"{HEADER}\nstem,9,11,3", "column 5 (Filter Width)"),
        (f"{HEADER}\nstem,9,11,3,1,4,6,0", "column 8 (Strides)"),
        (f"{HEADER}\nstem,9,11,3,1,1,024,6,2", "column 9 holds 2"),
        (f"{HEADER}\n{ROW}\nnext 9 11 3 1 4 6 2", "line 3"),
        ("Layer,M,N,K\nfc,1.000,3,4", "'1.000'"),
        ("Layer,M,N,K\nfc,B,H,D\nout,2,3,4", "line 2 (fc)"),
        (HEADER, "no layers"),
        ("", "no layers"),
        (ROW.encode("utf-16"), "not UTF-8"),
    ],
)
def test_bad_topologies_name_the_place(read, text, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        read(text)


def test_limits_on_files(read):
    with pytest.raises(InputError, match="larger than the limit"):
        read(b"\n" * (files.MAX_TEXT_BYTES + 1))
    with pytest.raises(InputError, match="10,001 layers"):
        read("fc,1,1,1\n" * 10_001)


def test_layers_are_selected_and_batched(read):
    text = "q[0],2,3,4\nk1,5,6,7\nk2,8,9,10"
    assert shapes(read(text, layers="k*", batch=2)) == [Gemm(10, 6, 7), Gemm(16, 9, 10)]
    assert shapes(read(text, layers="q[0]")) == [Gemm(2, 3, 4)]
    assert shapes(load_workload(TYPED, batch=3)) == [Conv(**SIZES, n=3)]
    with pytest.raises(InputError, match=r"no layer matches 'v'.*k1, k2"):
        read(text, layers="v")


def test_published_topologies(shared):
    expected = json.loads((shared / "inputs/expected.json").read_text())
    topologies = {name: facts for name, facts in expected.items() if name.endswith(".csv")}
    assert topologies
    for name, facts in topologies.items():
        if "error" in facts:
            with pytest.raises(InputError, match=r"line \d+.*column \d+"):
                load_workload(shared / "inputs" / name)
        else:
            found = shapes(load_workload(shared / "inputs" / name))
            assert {"layers": len(found), "macs": sum(shape.macs for shape in found)} == facts, name
