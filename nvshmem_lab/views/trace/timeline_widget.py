"""The live timeline."""

from __future__ import annotations

import math

import ipywidgets

from ..arrays.widgets import with_css_class
from .data import TraceData
from .timeline import Timeline

_SLIDER_STEPS = 1000


class _TimelineBox(ipywidgets.VBox):  # type: ignore[misc]
    """The widget that holds a timeline and its controls."""

    def __repr__(self) -> str:
        # The usual text, which a notebook saves and nbval compares, would hold the whole picture.
        return "<Timeline widget>"


def timeline_widget(data: TraceData) -> ipywidgets.Widget:
    """A timeline whose slider picks a time range. Zooming in makes that the slider's length."""
    whole = Timeline(data)
    picture = ipywidgets.HTML(whole.svg())
    slider = ipywidgets.FloatRangeSlider(
        description="time, µs", continuous_update=False, layout={"width": "620px"}
    )
    zoom_in, show_all = (
        ipywidgets.Button(description=name, layout={"width": "auto"})
        for name in ("Zoom in", "Show all")
    )

    def redraw(_: object) -> None:
        start, end = slider.value
        picture.value = Timeline(data, start, max(end, start + slider.step)).svg()

    def set_range(start: float, end: float) -> None:
        step = max((end - start) / _SLIDER_STEPS, 1 / _SLIDER_STEPS**2)
        with slider.hold_trait_notifications():
            slider.min, slider.max, slider.step = start, max(end, start + step), step
            slider.readout_format = f".{min(3, max(0, -math.floor(math.log10(step))))}f"
            slider.value = (slider.min, slider.max)

    set_range(whole.start_us, whole.end_us)
    slider.observe(redraw, "value")
    zoom_in.on_click(lambda _: set_range(*slider.value))
    show_all.on_click(lambda _: set_range(whole.start_us, whole.end_us))
    controls = ipywidgets.Box([slider, zoom_in, show_all], layout={"flex_flow": "row wrap"})
    return with_css_class(_TimelineBox([controls, picture]))
