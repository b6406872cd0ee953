"""Stops Python on a CPU PE from importing nvshmem4py, whose calls would fail far less clearly."""

from __future__ import annotations

import sys

_PACKAGES = ("nvshmem.core", "nvshmem.bindings")


class NoHostApi:
    """An import hook that refuses the packages which drive NVSHMEM on a GPU."""

    def find_spec(self, name: str, *_: object) -> None:
        if name in _PACKAGES:
            raise ImportError(
                f"{name} needs a GPU, so on a CPU PE call NVSHMEM from a kernel instead.", name=name
            )


def refuse_host_api() -> None:
    sys.meta_path.insert(0, NoHostApi())
