"""Launches of asynchronous.cu: mbarriers, bulk copies, tensor maps and clusters."""

import functools
import math
from pathlib import Path

import numpy as np

SOURCE = Path(__file__).with_suffix(".cu")
RECORDING = Path(__file__).with_name("recorded_asynchronous.npz")


def _words(seed):
    """As floats of any width, they are finite and normal."""
    words = np.random.RandomState(seed).randint(0, 2**32, 1024, np.uint32)
    return (words & 0xBBFFBBFF | 0x30003000).view(np.int32)


def _plain(name, grid, block, pool, module, options):
    inputs = [_words(1)] if name != "phases" else []
    return module[name][grid, block].options(**options)(_words(0), *inputs)["out"][0]


def box(shape, dtype, sides, swizzle, corner, pool, module, options):
    """Shared memory after a load, and then the array that it was stored and added to."""
    values = (np.arange(math.prod(shape)) % 2000).reshape(shape).astype(dtype)
    source, target = pool.array(values), pool.full(shape, 1, dtype)
    maps = source.tensor_map(sides, swizzle), target.tensor_map(sides, swizzle)
    launch = module[f"box{len(shape)}"][1, 1].options(**options)
    result = launch(np.zeros(1024, np.int32), *maps, math.prod(sides) * values.itemsize, *corner)
    return np.concatenate([result["out"][0], target.pe(0).reshape(-1).view(np.int32)])


_BOXES = [
    ((100,), "int32", (32,), 0, (80, 0)),
    ((20, 64), "float32", (5, 12), 0, (-4, -2)),
    ((20, 64), "float32", (9, 8), 32, (8, 3)),
    ((20, 64), "float16", (16, 32), 64, (48, 10)),
    ((20, 64), "int32", (16, 32), 128, (16, 1)),
    ((20, 64), "int32", (16, 16), 128, (4, 1)),
    ((20, 64), "uint64", (12, 2), 32, (2, 9)),
    ((4, 6, 32), "uint32", (3, 5, 16), 64, (20, 2)),
    ((3, 3, 3, 3, 8), "int32", (2, 1, 2, 3, 4), 0, (4, 1)),
]
LAUNCHES = {
    "phases": functools.partial(_plain, "phases", 1, 1),
    "reductions": functools.partial(_plain, "reductions", 1, 1),
    "between_blocks": functools.partial(_plain, "between_blocks", (4, 4), 1),
    "transposed": functools.partial(_plain, "transposed", 1, 32),
    **{"box {} {} {} {}".format(*each): functools.partial(box, *each) for each in _BOXES},
}
