"""Does a first cell's one-off work while `%pes` is waiting for the workers anyway."""

from __future__ import annotations

import contextlib
import importlib

import numpy as np

from ..api.pool import Pool
from ..backends.contract import DeviceInfo
from ..compiler.program import translate_source
from ..compiler.release import fingerprint
from ..errors import LabError
from ..views.live import has_widgets
from ..views.summary import Column, Summary

_CELL = "#include <nvshmem.h>\n__global__ void first(int* pe) { *pe = nvshmem_my_pe(); }"


def warm_up(pool: Pool) -> None:
    """Loads the compiler and its tables, but builds nothing slow."""
    importlib.import_module(".kernel_cell", __package__)
    if has_widgets():
        _make_a_view()
    fingerprint()
    with contextlib.suppress(LabError):  # the first real cell will say so
        translate_source(_CELL, {}, pool.arch)
    pool.empty(1).free()  # the heap's first part stays


def _make_a_view() -> None:
    """ipywidgets prepares each of its classes on first use, and later views share its looks."""
    from ..views.widgets import close_widget, result_widget

    column = Column.of("pe", np.zeros((1, 1), np.int32))
    summary = Summary("", True, "", [column], [""], [0.0], [DeviceInfo("", "")])
    close_widget(result_widget(summary))
