"""Numbers as colours, and colours as an image."""

from __future__ import annotations

import base64
import io
from html import escape

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Pixels = NDArray[np.uint8]

# It gets lighter all the way, so it reads in grey too, and neither end is a page's background.
_RAMP = np.array([(48, 38, 122), (36, 104, 160), (32, 164, 140), (140, 208, 76), (252, 228, 60)])
NOT_FINITE_COLOUR = (230, 40, 140)
ODD_COLOUR = (255, 150, 0, 255)
_USUAL = (128, 128, 128, 50)

GRADIENT = f"linear-gradient(to right,{','.join(f'rgb({r},{g},{b})' for r, g, b in _RAMP)})"


def value_pixels(fractions: NDArray[np.float64]) -> Pixels:
    """The colours of places on the scale, from 0 to 1. NaN has its own."""
    stops = np.linspace(0, 1, len(_RAMP))
    colours = np.stack([np.interp(fractions, stops, channel) for channel in _RAMP.T], axis=-1)
    return np.where(np.isnan(fractions)[..., None], NOT_FINITE_COLOUR, colours).astype(np.uint8)


def mask_pixels(differs: NDArray[np.bool_]) -> Pixels:
    return np.where(differs[..., None], ODD_COLOUR, _USUAL).astype(np.uint8)


def image_html(pixels: Pixels, width: str, height: str, description: str) -> str:
    """The browser enlarges it. It must not have to shrink it, which would drop pixels."""
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG", compress_level=1)
    style = f"display:block;width:{width};height:{height};max-width:none;image-rendering:pixelated"
    data = base64.b64encode(file.getvalue()).decode()
    return f'<img alt="{escape(description)}" style="{style}" src="data:image/png;base64,{data}">'
