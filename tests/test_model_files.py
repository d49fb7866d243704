import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from gridfold import InputError
from gridfold.workload.models.files import absent_tensors
from gridfold.workload.models.load import is_model, load_model
from gridfold.workload.models.writer import Writer


def model():
    writer = Writer("test")
    writer.input("x", np.float32, [1, 64])
    y = writer.node("MatMul", "fc", "x", writer.constant("w", np.arange(2048).reshape(64, 32), np.float32))
    writer.output(
        writer.node("Reshape", "y", y, writer.constant("shape", [4, 8], np.int64)), np.float32, [4, 8]
    )
    return writer.model


@pytest.fixture
def split(tmp_path):
    """A model whose constants are all in the file `weights` beside it."""
    (path := tmp_path / "folder/model.onnx").parent.mkdir()
    onnx.save(model(), path, save_as_external_data=True, location="weights", size_threshold=0)
    return path


def test_weights_are_read_when_present_and_wanted(split):
    assert load_model(split) == model()
    assert [(t.name, t.dims) for t in absent_tensors(load_model(split, weights=False))] == [("w", [64, 32])]
    split.with_name("weights").unlink()
    assert [tensor.name for tensor in absent_tensors(load_model(split))] == ["w", "shape"]


def test_a_model_in_a_cache_of_links_is_read(split, tmp_path):
    for name in ("model.onnx", "weights"):
        (tmp_path / "snapshot").mkdir(exist_ok=True)
        (tmp_path / "snapshot" / name).symlink_to(split.with_name(name))
    assert load_model(tmp_path / "snapshot/model.onnx") == model()


@pytest.mark.parametrize("location", ["../moved", "{}/moved", "link"])
def test_weights_outside_the_models_folder_are_refused(split, tmp_path, location):
    split.with_name("link").symlink_to(split.with_name("weights").rename(tmp_path / "moved"))
    bare = onnx.load(split, load_external_data=False)
    bare.graph.initializer[0].external_data[0].value = location.format(tmp_path)
    split.write_bytes(bare.SerializeToString())
    with pytest.raises(InputError, match="outside the model's folder"):
        load_model(split)


@pytest.mark.parametrize(
    ("data", "message"), [(b"", "cut short"), (b"version https://git-lfs", "Git LFS pointer")]
)
def test_a_bad_weight_file_is_named(split, data, message):
    split.with_name("weights").write_bytes(data)
    with pytest.raises(InputError, match=f"weights is .*{message}"):
        load_model(split)


@pytest.mark.parametrize("suffix", [".onnx", ".TFLITE"])
@pytest.mark.parametrize(
    ("data", "message"),
    [
        (None, "not a file"),
        (b"", "is empty"),
        (2**31, "limit of 2 GiB"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "Git LFS pointer"),
        (b"\n<!DOCTYPE html>", "a web page"),
        (b"PK\3\4\0\0", "checkpoint"),
        (model().SerializeToString()[:5000], "damaged, cut short"),
        (onnx.ModelProto(ir_version=9).SerializeToString(), "damaged, cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named(tmp_path, suffix, data, message):
    path = tmp_path / f"model{suffix}"
    if isinstance(data, int):
        path.touch()
        os.truncate(path, data)
    elif data is not None:
        path.write_bytes(data)
    with pytest.raises(InputError, match=message):
        load_model(path)


def test_models_are_recognized_without_loading_onnx():
    assert all(map(is_model, ("a.onnx", Path("b.TFLite"), "ResNet18", model())))
    assert not any(map(is_model, ("gemm:1x2x3", "layers.csv", Path("resnet18"), None)))
    program = (
        "import sys, gridfold.workload.models.load as m; m.is_model(3); assert 'onnx' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
