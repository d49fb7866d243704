"""gridfold works when installed outside its checkout."""

import json
import os
import shutil
import site
import subprocess
import sys

import pytest

NOT_SOURCE = shutil.ignore_patterns(".*", "build", "dist", "*.egg-info", "__pycache__")


def call(*command, **options):
    return subprocess.check_output(list(map(str, command)), text=True, timeout=600, **options)


@pytest.fixture
def source(checkout, tmp_path):
    """A copy, so that building leaves nothing in the checkout."""
    return shutil.copytree(checkout, tmp_path / "source", ignore=NOT_SOURCE)


def as_wheel(source):
    call(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", source / "dist", source)
    return next(source.glob("dist/*.whl"))


def as_git_url(source):
    if not shutil.which("git"):
        pytest.skip("no git")
    git = ("git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.invalid")
    call(*git, "init", "--quiet")
    call(*git, "add", ".")
    call(*git, "commit", "--quiet", "--no-gpg-sign", "--no-verify", "-m", "Copy")
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [as_wheel, as_git_url])
def test_run_works_from_an_installed_copy(source, tmp_path, package):
    venv = tmp_path / "an environment"
    call(sys.executable, "-m", "venv", "--without-pip", venv)
    call(
        sys.executable, "-m", "pip", "--python", venv / "bin/python", "install", "--no-deps", package(source)
    )
    shutil.rmtree(source)
    # The dependencies are borrowed. Python reads no .pth file there, so the checkout stays out of reach.
    (next(venv.glob("lib/*/site-packages")) / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    outside = {"cwd": tmp_path, "env": {key: os.environ[key] for key in os.environ.keys() - {"PYTHONPATH"}}}

    assert str(venv) in call(venv / "bin/python", "-c", "import gridfold; print(gridfold)", **outside)
    report = call(venv / "bin/gridfold", "run", "gemm:5x6x7", "--hw", "systolic-4x4", "--json", **outside)
    assert json.loads(report)["total"]["correct"]
