"""How a worker ended is known even while the system has not yet let go of it."""

import os
import signal
import subprocess

import pytest

import nvshmem_lab as nl
from nvshmem_lab.support.processes import failure_under_way
from nvshmem_lab.workers.process import WorkerProcess


def wait_without_reaping(pid, event=os.WEXITED):
    os.waitid(os.P_PID, pid, event | os.WNOWAIT)


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        (lambda: os.kill(os.getpid(), signal.SIGKILL), ("SIGKILL", None)),
        (lambda: os._exit(3), (None, 3)),
    ],
)
def test_a_worker_that_cannot_be_reaped_yet_has_its_cause(ending, expected, monkeypatch):
    with nl.Pool(1, "cpu") as pool, monkeypatch.context() as patch:
        patch.setattr(WorkerProcess, "wait", lambda self, seconds: wait_without_reaping(self.pid))
        with pytest.raises(nl.PoolError) as caught:
            pool.run(ending)
    assert (caught.value.signal, caught.value.exit_code) == expected


def test_a_process_that_runs_or_is_stopped_has_not_failed():
    with subprocess.Popen(["sleep", "60"]) as process:
        try:
            assert failure_under_way(process.pid) is None
            process.send_signal(signal.SIGSTOP)
            wait_without_reaping(process.pid, os.WSTOPPED)
            assert failure_under_way(process.pid) is None
        finally:
            process.kill()
