"""cuTile kernels, compiled through its export API, which needs no GPU."""

from __future__ import annotations

import dataclasses
import functools
import io
import math
import sys
import typing
from collections.abc import Mapping
from typing import Any

from ..compiler.binaries.cubin import Cubin
from ..compiler.binaries.tile_ir import missing_tileiras
from ..compiler.binaries.tile_signatures import described_by
from ..compiler.frontend.options import Options
from ..compiler.toolchain.architectures import base_arch
from ..compiler.toolchain.installation import import_extra
from ..errors import ArgumentError, CompileError
from ..runtime.launch.tile_arrays import is_aligned, overlap, shape_on_a_pe
from ..support.sizes import strides_of
from . import operands
from .jit_source import JitSource, Variant, error_at
from .variants import VariantProgram

# Wide loads need addresses and rows that are multiples of this many bytes.
_ALIGNMENT = 16


class TileSource(JitSource):
    """A cuTile kernel."""

    language = "cuTile"

    @staticmethod
    def recognises(source: object) -> bool:
        """Whoever has such a kernel has imported cuTile."""
        tile = sys.modules.get("cuda.tile")
        return bool(tile and isinstance(source, tile.kernel))

    def __init__(self, source: Any, options: Options) -> None:
        self._tile = import_extra("cuda.tile", "cutile")
        self._export = import_extra("cuda.tile.compilation", "cutile")
        # Only the Python function has the parameters' names, and there is no public way to it.
        super().__init__(source._pyfunc, options)
        self._source = source
        self._hints = typing.get_type_hints(self._function, include_extras=True)

    @functools.cached_property
    def constants(self) -> frozenset[str]:
        return frozenset(name for name in self.declared if self._note(name, "ConstantAnnotation"))

    def _variant(self, given: Mapping[str, Any]) -> Variant:
        try:
            constraints = [self._constraint(name, given) for name in self.declared]
            convention = self._export.CallingConvention.cutile_python_v2()
            signature = self._export.KernelSignature(constraints, convention)
        except (TypeError, ValueError) as error:
            raise ArgumentError(f"{self.name}: {error}") from None
        signature = signature.with_mangled_symbol(self.name)
        return Variant(signature.symbol, functools.partial(self._build, signature))

    def _constraint(self, name: str, given: Mapping[str, Any]) -> Any:
        value = given[name]
        if name in self.constants:
            return value
        dtype = operands.dtype_of(value, self._what(name))
        own = getattr(self._tile, "bool_" if dtype.kind == "b" else dtype.name, None)
        if own is None:
            raise ArgumentError(f"{self._what(name)} has dtype {dtype}, which cuTile lacks")
        if operands.is_array(value):
            return self._array(name, given, own, max(1, _ALIGNMENT // dtype.itemsize))
        declared = self._note(name, "ScalarAnnotation")
        return self._export.ScalarConstraint(declared.dtype if declared else own)

    def _array(self, name: str, given: Mapping[str, Any], dtype: Any, step: int) -> Any:
        """`step` elements make one aligned piece."""
        array, declared = given[name], self._note(name, "ArrayAnnotation")
        shape = shape_on_a_pe(array)
        strides = strides_of(shape)
        fixed_shape = declared.static_shape_dims if declared else ()
        fixed_strides = (declared and declared.static_stride_dims) or (-1,)
        is_long = math.prod(shape) >= 2**31
        index = declared.index_dtype if declared else self._tile.int32
        sharers = [other for other in given if other != name and overlap(array, given[other])]
        return self._export.ArrayConstraint(
            dtype,
            len(shape),
            index_dtype=self._tile.int64 if is_long else index,
            stride_lower_bound_incl=0,
            alias_groups=["shared"] if sharers else [],
            may_alias_internally=False,
            shape_constant=_only(shape, fixed_shape),
            stride_constant=_only(strides, fixed_strides),
            shape_divisible_by=[1 if size % step else step for size in shape],
            stride_divisible_by=[1 if size % step else step for size in strides],
            base_addr_divisible_by=_ALIGNMENT if is_aligned(array, _ALIGNMENT) else 1,
        )

    def _note(self, name: str, kind: str) -> Any:
        """A parameter's annotation of this class, not all of which cuTile exports."""
        notes = getattr(self._hints.get(name), "__metadata__", ())
        return next((note for note in notes if type(note).__name__ == kind), None)

    def _build(self, signature: Any) -> VariantProgram:
        cubin = Cubin(self._exported(signature))
        (flat,) = (each for each in cubin.signatures if each.symbol == signature.symbol)
        named = dataclasses.replace(flat, name=self.name)
        described = described_by(named, self.declared, signature.parameters)
        return VariantProgram(self._unit(), self._options, [cubin], described)

    def _exported(self, signature: Any) -> bytes:
        output, gpu = io.BytesIO(), base_arch(self._options.arch)
        try:
            self._export.export_kernel(
                self._source, [signature], output, gpu_code=gpu, output_format="cubin"
            )
        except FileNotFoundError:
            raise missing_tileiras() from None
        except self._tile.TileError as error:
            place = error.loc
            if not (place.filename and place.line):
                raise CompileError(f"cuTile cannot compile {self.name}: {error}") from None
            raise error_at(
                error.message, place.filename, place.line, (place.col or 0) + 1
            ) from None
        return output.getvalue()


def _only(sizes: tuple[int, ...], axes: tuple[int, ...]) -> list[int | None]:
    """None for the other axes."""
    return [
        size if axis in axes or axis - len(sizes) in axes else None
        for axis, size in enumerate(sizes)
    ]
