"""The cache, and the choice between the tools on PATH and the pinned ones."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import rattler

from gridfold.tb import toolchain
from gridfold.tb.cache import cached
from gridfold.workload.errors import GridfoldError, InputError


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GRIDFOLD_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def tools_on_path(tmp_path, monkeypatch):
    """Replaces PATH with a folder of scripts that only tell their versions."""

    def place(version, others=("make", "my-c++")):
        (tmp_path / "include").mkdir()
        (tmp_path / "include/verilated.mk").write_text("CXX = my-c++\n")
        summary = f"Verilator {version} 2025-01-01\nVERILATOR_ROOT = {tmp_path}\nVERILATOR_ROOT = "
        for name, output in ({"verilator": summary} | {name: f"{name} 1.0" for name in others}).items():
            (tmp_path / name).write_text(f"#!/bin/sh\necho '{output}'\n")
            (tmp_path / name).chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path))

    return place


def test_entries_are_named_by_content():
    def entry(key):
        return cached("kind", key, lambda folder: (folder / "file").write_text(str(key)))

    assert entry({"a": 1, "b": 2}) == entry({"b": 2, "a": 1}) != entry({"a": 1, "b": 3})


def test_concurrent_runs_fill_an_entry_once():
    fills, together = [], threading.Barrier(4)

    def fill(folder):
        fills.append(folder)
        threading.Event().wait(0.1)  # Lets the others arrive while the entry is unfinished.
        (folder / "file").write_text("whole")

    def run(_):
        together.wait()
        return (cached("kind", "key", fill) / "file").read_text()

    assert list(ThreadPoolExecutor(4).map(run, range(4))) == ["whole"] * 4
    assert len(fills) == 1


def test_an_interrupted_entry_is_filled_afresh():
    def interrupted(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached("kind", "key", interrupted)
    entry = cached("kind", "key", lambda folder: (folder / "whole").touch())
    assert [file.name for file in entry.glob("[!.]*")] == ["whole"]


def test_an_unusable_cache_says_how_to_move_it(tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(InputError, match="GRIDFOLD_CACHE"):
        cached("kind", "key", print)


def test_a_new_enough_verilator_on_path_is_used(tools_on_path, tmp_path, cli):
    tools_on_path("5.040")
    tools = toolchain.toolchain.__wrapped__()
    assert (tools.verilator, tools.version, tools.compiler) == (tmp_path / "verilator", "5.040", "my-c++ 1.0")
    assert "found on PATH" in cli("doctor", "--json").json["verilator"]


@pytest.mark.parametrize(
    ("version", "others", "reason"),
    [
        ("5.006", ("make", "my-c++"), "5.006 on PATH is older"),
        ("5.040", ("make",), "my-c++ is not on PATH"),
        ("5.040", ("my-c++",), "make is not on PATH"),
        ("nightly", ("make", "my-c++"), "does not work"),
    ],
)
def test_otherwise_one_is_installed(tools_on_path, monkeypatch, caplog, cli, version, others, reason):
    async def offline(*_, **__):
        raise RuntimeError("no network")

    tools_on_path(version, others)
    monkeypatch.setattr(rattler, "solve", offline)
    assert reason in cli("doctor").out
    with pytest.raises(GridfoldError, match=r"could not install Verilator.*no network"):
        toolchain.toolchain.__wrapped__()
    assert reason in caplog.text
    assert os.environ["GRIDFOLD_CACHE"] in caplog.text
    assert toolchain.installed() is None
