"""Puts widgets on the page, as outputs that only a live notebook shows."""

from __future__ import annotations

import contextlib
import html
import sys
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from ...support.notices import status_line

if TYPE_CHECKING:
    import ipywidgets

_WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
_BAR_DELAY_SECONDS = 0.2


def has_widgets() -> bool:
    return "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


def show_live(widget: ipywidgets.Widget) -> ipywidgets.Widget:
    """With no text form, nbval and terminals see only the static output."""
    from IPython.display import display

    view = {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}
    # By this mark, our JupyterLab extension hides the view once its widget is gone.
    display({_WIDGET_VIEW: view}, raw=True, metadata={"nvshmem_lab": {"live": True}})
    return widget


@contextlib.contextmanager
def widget_line() -> Iterator[Callable[[str], None]]:
    """One widget, which appears with its first text and goes when the block ends."""
    with contextlib.ExitStack() as stack:
        shown: list[ipywidgets.Widget] = []

        def show(text: str) -> None:
            import ipywidgets

            if not shown:
                shown.append(stack.enter_context(_for_a_while(ipywidgets.HTML())))
            shown[0].value = html.escape(text)

        yield show


@contextlib.contextmanager
def progress_bar(total: int) -> Iterator[Callable[[int, str], None]]:
    """Gives a function that takes how many steps are done, and what the next one is."""
    if not has_widgets():
        due = time.monotonic() + _BAR_DELAY_SECONDS
        with status_line() as show:
            yield (
                lambda done, text: (
                    show(f"{done}/{total} {text}") if time.monotonic() > due else None
                )
            )
        return
    import ipywidgets

    bar, label = ipywidgets.IntProgress(max=total), ipywidgets.HTML()

    def advance(done: int, text: str) -> None:
        bar.value, label.value = done, html.escape(text)

    with _for_a_while(ipywidgets.HBox([bar, label])):
        yield advance


@contextlib.contextmanager
def _for_a_while(widget: ipywidgets.Widget) -> Iterator[ipywidgets.Widget]:
    from ..arrays.widgets import close_widget

    try:
        yield show_live(widget)
    finally:
        close_widget(widget)
