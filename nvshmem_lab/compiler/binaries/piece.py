"""One architecture's code. A fatbin has several, and any other file is one."""

from __future__ import annotations

from typing import Protocol

from ..compiled import Format
from ..frontend.options import Options
from ..frontend.signatures import Kernels
from ..frontend.unit import Unit
from ..ptx.sites import Sites


class Piece(Protocol):
    """The code for one architecture: PTX or a cubin."""

    @property
    def label(self) -> str:
        """A description for messages, such as "PTX for sm_80"."""

    @property
    def arch(self) -> str: ...

    @property
    def kernels(self) -> Kernels: ...

    @property
    def uses_nvshmem(self) -> bool: ...

    @property
    def format(self) -> Format:
        """The format in which a GPU is given it."""

    def runs_on(self, arch: str) -> bool: ...

    def sites(self, unit: Unit) -> Sites: ...

    def cubin(self, unit: Unit, options: Options) -> bytes:
        """The machine code, assembled and linked as far as it still needs to be."""
