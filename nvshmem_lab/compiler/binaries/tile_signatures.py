"""cuTile's description of a kernel's parameters, in our terms."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from ...errors import Unsupported
from ..frontend.signatures import ArrayLayout, Parameter, Signature, SizeConstraint
from ..toolchain.installation import import_extra

_MANGLED = re.compile(r"_Kt\d")


def tile_signature(flat: Signature) -> Signature:
    """A symbol that cuTile chose tells the types. With any other, only sizes are known."""
    # The driver knows a tile kernel's real block, and wants to be asked for one thread.
    flat = dataclasses.replace(flat, language="cuTile", block=(1, 1, 1), may_synchronise=False)
    if not _MANGLED.search(flat.symbol):
        return flat
    compilation = import_extra("cuda.tile.compilation", "cutile")
    try:
        name, described = compilation.demangle_kernel_name(flat.symbol)
        names = (f"arg{index}" for index in range(len(described.parameters)))
        return described_by(dataclasses.replace(flat, name=name), names, described.parameters)
    except (ValueError, TypeError, Unsupported):
        return flat


def described_by(flat: Signature, names: Iterable[str], constraints: Iterable[Any]) -> Signature:
    """A kernel's signature, as cuTile describes it.

    `flat` has a parameter for each pointer, extent and stride. The result has one an array.
    """
    parameters = [
        _parameter(name, constraint)
        for name, constraint in zip(names, constraints, strict=True)
        if not _is_constant(constraint)
    ]
    sizes = [size for parameter in parameters for size in _sizes(parameter)]
    if sizes != (found := [parameter.size for parameter in flat.parameters]):
        raise Unsupported(f"cuTile gave {flat.name} parameters of {found} bytes, not {sizes}")
    return dataclasses.replace(
        flat,
        parameters=tuple(parameters),
        language="cuTile",
        block=(1, 1, 1),
        may_synchronise=False,
    )


def _is_constant(constraint: Any) -> bool:
    if hasattr(constraint, "items"):
        return all(map(_is_constant, constraint.items))
    return hasattr(constraint, "value")


def _parameter(name: str, constraint: Any) -> Parameter:
    if not hasattr(constraint, "dtype"):
        raise Unsupported(f"{name} is neither an array, a scalar nor a constant")
    dtype = _numpy(constraint.dtype)
    if not hasattr(constraint, "ndim"):
        return Parameter(name, dtype.name, dtype, False, False, dtype.itemsize)
    layout = ArrayLayout(
        index_dtype=_numpy(constraint.index_dtype),
        shape=tuple(map(SizeConstraint, constraint.shape_constant, constraint.shape_divisible_by)),
        strides=tuple(
            map(SizeConstraint, constraint.stride_constant, constraint.stride_divisible_by)
        ),
        alignment=constraint.base_addr_divisible_by,
        alias_groups=frozenset(constraint.alias_groups),
    )
    spelled = f"{dtype.name}[{', '.join(':' * constraint.ndim)}]"
    return Parameter(name, spelled, dtype, True, False, dtype.itemsize, layout=layout)


def _sizes(parameter: Parameter) -> list[int]:
    if not (layout := parameter.layout):
        return [parameter.size]
    return [8] + [layout.index_dtype.itemsize] * 2 * len(layout.shape)


def _numpy(dtype: Any) -> np.dtype[Any]:
    return np.dtype(str(dtype).removesuffix("_"))  # which bool_ has
