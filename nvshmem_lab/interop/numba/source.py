"""`@numba.cuda.jit` kernels, compiled ahead of time, so that Numba never looks for a GPU."""

from __future__ import annotations

import dataclasses
import functools
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from ...compiler.binaries.ptx import Ptx
from ...compiler.frontend.options import Options
from ...compiler.frontend.signatures import Parameter
from ...compiler.toolchain.installation import import_extra, install_command
from ...errors import ArgumentError, Unsupported
from ..jit_source import JitSource, Variant
from ..variants import VariantProgram


class NumbaSource(JitSource):
    """A `@numba.cuda.jit` kernel."""

    language = "Numba"
    takes_grid_alone = False

    @staticmethod
    def recognises(source: object) -> bool:
        """Whoever has such a kernel has imported Numba."""
        module = sys.modules.get("numba.cuda.dispatcher")
        return bool(module and isinstance(source, getattr(module, "CUDADispatcher", ())))

    def __init__(self, source: Any, options: Options) -> None:
        version = import_extra("numba_cuda", "numba").__version__
        if not version.startswith("0.30."):
            raise Unsupported(
                f"this needs numba-cuda 0.30, not {version}. In a clone of nvshmem_lab, run: "
                + install_command("numba")
            )
        super().__init__(source.py_func, options)
        if source.targetoptions.get("device"):
            raise ArgumentError(f"{self.name} is a device function, so it cannot be launched")
        self._source = source

    @property
    def constants(self) -> frozenset[str]:
        return frozenset()

    def shape(self, given: Any) -> Any:
        if not isinstance(given, tuple) or len(given) not in (2, 3, 4):
            raise ArgumentError(
                f"a launch is {self.name}[grid, block] or [grid, block, shared], not [{given!r}]"
            )
        if len(given) < 4:
            return given
        if given[2]:  # Numba's own order is grid, block, stream, shared
            raise ArgumentError(f"{self.name}: the stream must be 0. Use pool.sequence() for more.")
        return given[0], given[1], given[3]

    def passed(self, given: Mapping[str, Any], records: Mapping[str, Any]) -> Mapping[str, Any]:
        return {parameter.name: value for parameter, value in self._flattened(given, records)}

    def _variant(self, given: Mapping[str, Any]) -> Variant:
        from .arguments import type_of

        types = tuple(type_of(given[name], self._what(name)) for name in self.declared)
        return Variant(types, functools.partial(self._build, types, given))

    def _flattened(
        self, given: Mapping[str, Any], records: Mapping[str, Any]
    ) -> list[tuple[Parameter, Any]]:
        from .arguments import flattened

        return [each for n in self.declared for each in flattened(n, given[n], records[n])]

    def _build(self, types: Sequence[Any], records: Mapping[str, Any]) -> VariantProgram:
        from .compiling import compile_kernel

        compiled = compile_kernel(self._source, types, self._options.arch)
        ptx = Ptx(compiled.ptx.encode())
        (flat,) = (each for each in ptx.kernels.values() if each.symbol == compiled.symbol)
        parameters = [parameter for parameter, _ in self._flattened(records, records)]
        sizes = [8 if each.is_pointer else each.size for each in parameters]
        if sizes != (found := [each.size for each in flat.parameters]):
            raise Unsupported(
                f"Numba gave {self.name} parameters of {found} bytes, where {sizes} were expected"
            )
        signature = dataclasses.replace(
            flat,
            name=self.name,
            parameters=tuple(parameters),
            language=self.language,
            synchronises=compiled.is_cooperative,
            may_synchronise=flat.synchronises,
        )
        unit = self._unit(calls=compiled.calls)
        unit = dataclasses.replace(unit, files=(*unit.files, *compiled.files))
        return VariantProgram(unit, self._options, [ptx], signature)
