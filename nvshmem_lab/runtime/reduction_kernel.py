"""Reduces tiles of an array with the kernel in reduction.cu, on PEs that need one for it."""

from __future__ import annotations

import math
import struct
import weakref
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..backends.contract import Dim3, Launch, Pointer, Submission
from ..backends.tiling import LOW, WORDS, Tiling
from ..compiler.program import translate_source
from ..workers.commands import Fill, Read, Run
from .reports.outcome import raise_if_failed
from .reports.wording import Labels, StepLabel
from .session import Loaded, Session

_BLOCK_THREADS = 256
_VECTOR_BYTES = 16
# A thread reads at least about this many times, so that merging its result costs little.
_LOADS_PER_THREAD = 32
# Enough to keep the largest GPUs busy to the end.
_MOST_BLOCKS = 8192

_loaded: weakref.WeakKeyDictionary[Session, Loaded] = weakref.WeakKeyDictionary()


def has_kernel(session: Session) -> bool:
    return session in _loaded


def reduce_with_kernel(session: Session, array: Pointer, tiling: Tiling) -> NDArray[np.uint64]:
    """Each PE's reduced tiles. PEs compare fingerprints, so they need share no memory."""
    if session not in _loaded:
        source = Path(__file__).with_name("reduction.cu").read_text()
        _loaded[session] = session.prepare(translate_source(source, {}, session.backend.arch))
    module, pes = _loaded[session], session.backend.pes
    nbytes = math.prod(tiling.shape) * WORDS * 8
    layout = struct.pack("<16Q", *tiling[:-1], *tiling.encoding)
    with session.turn() as workers:
        session.load(module)
        scratch = session.allocate(nbytes, is_temporary=True)
        try:
            pointers = (array, Pointer(scratch.buffer, 0, "tiles", 1))
            launch = Launch(
                module.number,
                module.executable.symbols[f"reduce_{tiling.encoding.size}"],
                *_grid_and_block(tiling),
                shared=0,
                cooperative=False,
                arguments=(*pointers, layout),
            )
            offset = scratch.buffer.offset
            commands = (
                Fill(offset, nbytes, b"\0"),
                Run(Submission((launch,), module.number)),
                Read(offset, nbytes),
            )
            outcome = workers.attempt([commands] * pes)
            label = StepLabel("the reduction for a view", 0, module.program.unit)
            raise_if_failed(outcome, Labels(label.text, False, {0: label}.get), None)
            data = bytearray().join(outcome.values[pe][-1] for pe in range(pes))
        finally:
            session.drop(scratch)
    tiles = np.frombuffer(data, np.uint64).reshape(pes, *tiling.shape, WORDS)
    tiles[..., LOW] = ~tiles[..., LOW]
    return tiles


def _grid_and_block(tiling: Tiling) -> tuple[Dim3, Dim3]:
    """A block is whole warps. Several blocks share a tile if it is large and there are few."""
    tiles, loads = math.prod(tiling.shape), tiling.tile_columns
    if tiling.column_stride == tiling.lanes * tiling.encoding.size:
        loads = math.ceil(loads * tiling.column_stride / _VECTOR_BYTES)
    width = min(_BLOCK_THREADS, _power_of_two(loads // 4))
    wanted = _power_of_two(loads * tiling.tile_rows // _LOADS_PER_THREAD)
    threads = min(_BLOCK_THREADS, max(32, width, wanted))
    height = threads // width
    blocks = max(1, min(wanted // threads, _MOST_BLOCKS // tiles))
    down = min(blocks, math.ceil(tiling.tile_rows / height))
    return (tiles, blocks // down, down), (width, height, 1)


def _power_of_two(most: int) -> int:
    return 1 << max(0, most.bit_length() - 1)
