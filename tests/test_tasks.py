import os
import signal
import time
from pathlib import Path

import pytest
from sweep_support import until

from gridfold.sweeps.tasks import Failure, run_tasks
from gridfold.workload.errors import InputError


def obey(order):
    if isinstance(order, Exception):
        raise order
    if order == "die" or (isinstance(order, Path) and not order.exists() and not order.touch()):
        os.kill(os.getpid(), signal.SIGKILL)
    if order == "sleep":
        time.sleep(600)
    return os.getpid() if order == "pid" else order


def test_a_failing_or_dying_task_leaves_the_others_alone(tmp_path):
    dies_once = tmp_path / "marker"
    with run_tasks(obey, [1, InputError("bad"), "die", dies_once, KeyError(2), 3], jobs=2) as outcomes:
        assert dict(outcomes) == {
            0: 1,
            1: Failure("bad", is_bad_input=True),
            2: Failure("its process died 3 times, last with status -9"),
            3: dies_once,
            4: Failure("KeyError: 2"),
            5: 3,
        }


def test_a_worker_passes_no_python_path_on_to_its_tools(monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    with run_tasks(os.getenv, ["PYTHONPATH"]) as outcomes:
        assert dict(outcomes) == {0: None}


def test_leaving_early_ends_the_processes():
    with run_tasks(obey, ["pid", "sleep", "sleep"], jobs=2) as outcomes:
        _, pid = next(outcomes)
    assert until(lambda: not Path(f"/proc/{pid}").exists(), 60)


@pytest.mark.parametrize("keywords", [{"jobs": 0}, {"jobs": 2, "scheduler": "unused"}])
def test_bad_jobs_are_refused(keywords):
    with pytest.raises(InputError, match="jobs must be"):
        run_tasks(obey, [1], **keywords)
