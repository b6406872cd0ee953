"""A pytest plugin that makes Jupyter's kernels listen on Unix sockets.

Jupyter picks free TCP ports a second before the kernel binds them. A test that runs at the same
time may take one meanwhile, and then the kernel dies. nbval has no setting for the transport.
"""

import uuid

import pytest
from jupyter_client import KernelManager


def pytest_configure(config):
    initialize = KernelManager.__init__

    def initialize_with_sockets(self, **settings):
        # ZeroMQ reads "@" as an abstract name, which leaves no file.
        initialize(self, transport="ipc", ip=f"@kernel-{uuid.uuid4()}", **settings)

    patch = pytest.MonkeyPatch()
    patch.setattr(KernelManager, "__init__", initialize_with_sockets)
    config.add_cleanup(patch.undo)
