"""Another PE's copy of a symmetric array, as a kernel's argument."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

if TYPE_CHECKING:
    from .array import SymmetricArray


class PeerArray:
    """What `x.peer(pe)` gives. A kernel on PE i gets the address of `array` on PE `pes[i]`."""

    def __init__(self, array: SymmetricArray, pes: list[int]) -> None:
        self.array, self.pes = array, pes

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.array.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    def __reduce__(self) -> NoReturn:
        raise TypeError("only a kernel can use a peer's address")

    def __repr__(self) -> str:
        pes = self.pes[0] if len(set(self.pes)) == 1 else f"per_pe({self.pes})"
        return f"{self.array!r}.peer({pes})"
