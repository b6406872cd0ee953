"""Does a first cell's one-off work in `%pes`, most of it while the workers are starting anyway."""

from __future__ import annotations

import contextlib

import numpy as np
from IPython import get_ipython

from ..api.module import Module
from ..api.pool import Pool
from ..api.result import Result
from ..compiler.program import Program, translate_source
from ..compiler.toolchain.release import fingerprint
from ..errors import CompileError, Unsupported
from ..views.common.live import has_widgets

# Only translated, since to link it would build NVSHMEM's wrappers.
_WITH_NVSHMEM = "#include <nvshmem.h>\n__global__ void first(int* x) { nvshmem_int_p(x, 0, 0); }"
_PLAIN = "__global__ void first(char* data) {}"
_DATA_BYTES = 1 << 19  # as much of the workers' windows as a module takes


def warm_up(pool: Pool) -> None:
    fingerprint()
    with contextlib.suppress(CompileError, Unsupported):  # the first real cell will say so
        _ = translate_source(_WITH_NVSHMEM, {}, pool.arch).sites
        module = Module(Program(translate_source(_PLAIN, {}, pool.arch)), lambda: pool)
        _render(module["first"][1, 1](np.zeros(_DATA_BYTES, np.int8)))


def _render(result: Result) -> None:
    """IPython and ipywidgets prepare their classes on first use."""
    if has_widgets():
        from ..views.common.widgets import close_widget

        get_ipython().display_formatter.format(result)
        close_widget(result.widget())
