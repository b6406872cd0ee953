"""Layouts and styles that our widgets share, since each one costs the front end a message."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import ipywidgets

_shared: dict[Hashable, ipywidgets.Widget] = {}


def styled(kind: type[ipywidgets.Widget], *arguments: Any, **layout: str) -> ipywidgets.Widget:
    """A widget for inside one of our views, whose look nobody changes."""
    return kind(*arguments, **look_of(kind, **layout))


def look_of(kind: type[ipywidgets.Widget], **layout: str) -> dict[str, ipywidgets.Widget]:
    """The `layout` and `style` keywords for a widget of this class."""
    look = {"layout": _lasting(ipywidgets.Layout, **layout)}
    if style := getattr(kind, "style", None):
        look["style"] = _lasting(style.klass)
    return look


def is_shared(widget: ipywidgets.Widget) -> bool:
    return widget in _shared.values()


def _lasting(kind: type[ipywidgets.Widget], **settings: str) -> ipywidgets.Widget:
    key = (kind, *settings.items())
    if key not in _shared or _shared[key].comm is None:  # as after Widget.close_all()
        _shared[key] = kind(**settings)
    return _shared[key]
