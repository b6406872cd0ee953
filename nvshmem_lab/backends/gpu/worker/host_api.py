"""Lets `nvshmem.core` work on a PE that we brought up, and on arrays that we allocated.

It keeps its own records of both, and has no public way to add to them. It also imports PyTorch and
CuPy, so we do nothing until the user imports it.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

_PACKAGE = "nvshmem.core"


class HostApi:
    """An import hook that tells `nvshmem.core` about this PE and its arrays."""

    def __init__(self, ordinal: int) -> None:
        self._ordinal = ordinal
        self._pending: dict[int, int] = {}
        self._resource: Any = None
        sys.meta_path.insert(0, self)

    def register(self, address: int, nbytes: int) -> None:
        """Register an array, now or once the package is imported."""
        if self._resource is None:
            self._pending[address] = nbytes
            return
        from cuda.core import Buffer

        self._resource._mem_references.pop(address, None)  # an earlier array may have been there
        buffer = Buffer.from_handle(address, nbytes)
        self._resource.register_external_buffer(buffer, call_register=False)

    def find_spec(self, name: str, path: Sequence[str] | None, *_: object) -> ModuleSpec | None:
        """As a finder of modules, to learn when the package has been imported."""
        spec: Any = PathFinder.find_spec(name, path) if name == _PACKAGE else None
        if spec is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_initialise(module: ModuleType) -> None:
            execute(module)
            sys.meta_path.remove(self)  # no sooner, since a library may look and not import
            self._mark_initialised()

        spec.loader.exec_module = execute_and_initialise
        return spec  # type: ignore[no-any-return]

    def _mark_initialised(self) -> None:
        from cuda.core import Device
        from nvshmem.core import _internal_tracking as records
        from nvshmem.core.nvshmem_types import NvshmemResource

        device = records._cached_device["device"] = Device(self._ordinal)
        device.set_current()
        records._is_initialized["status"] = records.InternalInitStatus.INITIALIZED
        self._resource = records._mr_references[self._ordinal] = NvshmemResource(device)
        while self._pending:
            self.register(*self._pending.popitem())
