"""Input past a stated limit is refused by a process that has little memory and time."""

import os
import resource
import signal
import subprocess
import sys

import pytest

MIB = 2**20
MEMORY_CAP, SECONDS_CAP = 512 * MIB, 10
# Sparse, so they take no room.
LARGE_FILES = {
    "big.csv": 16 * MIB + 1,
    "big.toml": MIB + 1,
    "big.yaml": MIB + 1,
    "big.json": 512 * MIB + 1,
    "big.onnx": 2048 * MIB,
    "big.tflite": 2048 * MIB,
}


def cap():
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    resource.setrlimit(resource.RLIMIT_CPU, (SECONDS_CAP, SECONDS_CAP))


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    for name, size in LARGE_FILES.items():
        with (folder / name).open("wb") as file:
            file.truncate(size)
    (folder / "long.csv").write_text("Layer,M,N,K\n" + "".join(f"fc,{n},8,8\n" for n in range(1, 10_002)))
    return lambda arguments: subprocess.Popen(
        [sys.executable, "-m", "gridfold", *arguments.split()],
        cwd=folder,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        preexec_fn=cap,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )


@pytest.mark.parametrize(
    ("arguments", "limit"),
    [
        (f"map gemm:{2**31}x1x1", "2,147,483,647"),
        (f"map gemm:{2**19}x{2**19}x{2**19}", "MACs"),
        ("map conv:c=1,h=200,w=200,k=1,r=129,s=129,pad=1", "16,384"),
        ("map long.csv", "10,000"),
        ("map big.csv", "16 MiB"),
        ("map big.yaml", "1 MiB"),
        ("map big.onnx", "2 GiB"),
        ("map big.tflite", "2 GiB"),
        ("map gemm:1x1x1 --hw big.toml", "1 MiB"),
        ("map gemm:1x1x1 --mapping big.json", "16 MiB"),
        ("check big.json", "512 MiB"),
        ("gen --hw systolic-100000x100000 -o out", "128"),
        ("run gemm:1x1x1 --hw mavec-256x256", "16,384"),
        ("run gemm:50000x50000x50000", "2 GiB"),
        ("run resnet18 --batch 100000", "2 GiB"),
        ("sweep gemm:1x1x1 --vary rows=1:1000000000:1", "20,000"),
        ("verify --cases 1000000000", "100,000"),
    ],
)
def test_input_past_a_limit_is_refused(start, arguments, limit):
    with start(arguments) as process:
        message = process.stderr.read()
    assert process.returncode == 2
    assert limit in message
    assert "Traceback" not in message


def test_map_takes_what_run_cannot(start):
    with start(f"map gemm:{2**18}x{2**18}x{2**18}") as process:
        assert not process.stderr.read()
    assert process.returncode == 0


def test_a_run_of_hours_says_so_before_it_starts(start):
    with start("run gemm:12000x12000x12000") as process:
        first_line = process.stderr.readline()
        process.send_signal(signal.SIGKILL)
    assert " hours; `gridfold map`" in first_line
