"""Numbers as colours, and colours as an image."""

from __future__ import annotations

import base64
import io
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Pixels = NDArray[np.uint8]

# It gets lighter all the way, so it reads in grey too, and neither end is a page's background.
_RAMP = np.array([(48, 38, 122), (36, 104, 160), (32, 164, 140), (140, 208, 76), (252, 228, 60)])
_NOT_FINITE = (230, 40, 140)
_ODD, _USUAL = (255, 150, 0, 255), (128, 128, 128, 50)

GRADIENT = f"linear-gradient(to right,{','.join(f'rgb({r},{g},{b})' for r, g, b in _RAMP)})"


class Scale(NamedTuple):
    low: float
    high: float

    @classmethod
    def of(cls, numbers: NDArray[np.float64]) -> Scale:
        finite = numbers[np.isfinite(numbers)]
        return cls(finite.min(), finite.max()) if finite.size else cls(0, 0)

    def pixels(self, numbers: NDArray[np.float64]) -> Pixels:
        is_finite = np.isfinite(numbers)
        # Halved first, since the difference of two doubles can overflow.
        above = np.where(is_finite, numbers, self.low) / 2 - self.low / 2
        fraction, stops = above / (self.high / 2 - self.low / 2 or 1), np.linspace(0, 1, len(_RAMP))
        colours = np.stack([np.interp(fraction, stops, channel) for channel in _RAMP.T], axis=-1)
        return np.where(is_finite[..., None], colours, _NOT_FINITE).astype(np.uint8)


def as_numbers(values: NDArray[Any]) -> NDArray[np.float64] | None:
    """None for records, which have no one colour."""
    if values.dtype.type is np.void:
        return None
    with np.errstate(invalid="ignore"):  # uninitialised memory can hold signalling NaNs
        return np.asarray(abs(values) if values.dtype.kind == "c" else values, np.float64)


def mask_pixels(is_odd: NDArray[np.bool_]) -> Pixels:
    """Where any PE is."""
    return np.where(np.any(is_odd[..., None], axis=0), _ODD, _USUAL).astype(np.uint8)


def image_html(pixels: Pixels, width: str, height: str, description: str) -> str:
    """One pixel an element. The browser enlarges it."""
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG", compress_level=1)
    style = f"display:block;width:{width};height:{height};max-width:none;image-rendering:pixelated"
    data = base64.b64encode(file.getvalue()).decode()
    return f'<img alt="{description}" style="{style}" src="data:image/png;base64,{data}">'
