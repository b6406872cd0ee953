"""Does a first cell's one-off work while `%pes` is waiting for the workers anyway."""

from __future__ import annotations

import contextlib
import importlib

from ..api.pool import Pool
from ..compiler.program import translate_source
from ..compiler.release import fingerprint
from ..errors import LabError
from ..views.live import has_widgets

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
    """ipywidgets prepares each of its classes on first use."""
    import ipywidgets

    from ..views.widgets import close_widget

    close_widget(ipywidgets.VBox([ipywidgets.Box([ipywidgets.HTML()])]))
