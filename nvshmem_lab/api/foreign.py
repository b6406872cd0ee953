"""PyTorch's and CuPy's arrays, as NumPy's."""

from __future__ import annotations

import sys
from typing import Any

import ml_dtypes
import numpy as np


def from_foreign(value: Any) -> Any:
    """Anything else comes back as it is. Neither package is imported for this."""
    if isinstance(value, np.ndarray | int | float):
        return value
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        tensor = value.detach().cpu()
        if dtype := getattr(ml_dtypes, str(tensor.dtype).removeprefix("torch."), None):
            bits = torch.int16 if tensor.element_size() == 2 else torch.uint8
            return tensor.view(bits).numpy().view(dtype)  # NumPy has no such type of its own
        return tensor.numpy(force=True)
    if (cupy := sys.modules.get("cupy")) and isinstance(value, cupy.ndarray):
        return value.get()
    return value
