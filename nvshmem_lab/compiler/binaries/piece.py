"""One architecture's code. A fatbin has several, and any other file is one."""

from __future__ import annotations

from typing import Protocol

from ..options import Options
from ..program_base import Format
from ..signatures import Kernels
from ..sites import Sites
from ..unit import Unit


class Piece(Protocol):
    @property
    def label(self) -> str:
        """Such as "PTX for sm_80"."""

    @property
    def arch(self) -> str: ...

    @property
    def kernels(self) -> Kernels: ...

    @property
    def uses_nvshmem(self) -> bool: ...

    @property
    def format(self) -> Format:
        """What a GPU is given."""

    def runs_on(self, arch: str) -> bool: ...

    def sites(self, unit: Unit) -> Sites: ...

    def cubin(self, unit: Unit, options: Options) -> bytes:
        """Assembled and linked, as far as it still needs to be."""


class Damaged(Exception):
    """Says what is wrong with some bytes. Whoever knows the file's name adds it."""
