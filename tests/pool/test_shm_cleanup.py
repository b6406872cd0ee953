import fcntl
import os

import pytest

from nvshmem_lab.backends.gpu import shm_cleanup


def test_one_pool_at_a_time_may_name_files_in_shared_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(shm_cleanup, "_SHARED", tmp_path)
    other = os.open(tmp_path, os.O_RDONLY)
    with shm_cleanup.exclusive_lock(), pytest.raises(BlockingIOError):
        fcntl.flock(other, fcntl.LOCK_EX | fcntl.LOCK_NB)
    fcntl.flock(other, fcntl.LOCK_EX | fcntl.LOCK_NB)
    os.close(other)
    assert not list(tmp_path.iterdir())
