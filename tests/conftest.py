import json
from pathlib import Path
from types import SimpleNamespace

import pytest

CHECKOUT = Path(__file__).resolve().parent.parent


@pytest.fixture(scope="session")
def checkout():
    return CHECKOUT


@pytest.fixture(scope="session")
def shared():
    """Public files and reference tables, which lie beside the checkout where there are any."""
    folder = CHECKOUT.parent / "shared"
    if not (folder / "inputs").is_dir():
        pytest.skip("no ../shared folder")
    return folder


@pytest.fixture
def cli(capsys):
    """Runs the command line in this process, and gives its `status`, `out`, `err` and parsed `json`."""

    from gridfold.cli import main

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        parsed = json.loads(out) if "--json" in arguments else None
        return SimpleNamespace(status=status, out=out, err=err, json=parsed)

    return run
