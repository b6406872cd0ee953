"""`@triton.jit` functions, compiled ahead of time, so that Triton never looks for a GPU."""

from __future__ import annotations

import dataclasses
import functools
import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...compiler.binaries.cubin import Cubin
from ...compiler.binaries.piece import Piece
from ...compiler.binaries.ptx import Ptx
from ...compiler.frontend.options import Options
from ...compiler.frontend.signatures import Parameter, Signature
from ...compiler.ptx import ptx_text
from ...compiler.toolchain.architectures import arch_number
from ...compiler.toolchain.installation import import_extra, install_command
from ...errors import ArgumentError, CompileError, Unsupported
from ...runtime.launch.tile_arrays import is_aligned
from .. import operands
from ..jit_source import Benchmark, JitSource, Variant, error_at
from ..variants import VariantProgram
from .tuning import Autotuner, Heuristics

_OLDEST = (3, 6)
_WARP = 32
# Triton vectorises accesses where it is told that addresses and integers are multiples of this.
_DIVISOR = 16
_TYPE_NAMES = {
    "bool": "u1",
    "bfloat16": "bf16",
    "float8_e4m3fn": "fp8e4nv",
    "float8_e5m2": "fp8e5",
    **{f"float{bits}": f"fp{bits}" for bits in (16, 32, 64)},
    **{f"{kind}{bits}": f"{kind[0]}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)},
}
_DTYPES = {name: dtype for dtype, name in _TYPE_NAMES.items()} | {"i1": "bool"}


class _Typed(NamedTuple):
    """An argument that is passed at the launch. Any other is a constant."""

    dtype: np.dtype[Any]
    is_pointer: bool
    is_const: bool
    is_divisible: bool

    @property
    def spelled(self) -> str:
        pointer, const = "*" if self.is_pointer else "", "k" if self.is_const else ""
        return pointer + const + _TYPE_NAMES[self.dtype.name]


class TritonSource(JitSource):
    """A `@triton.jit` function, with the decorators around it."""

    language = "Triton"
    option_names = (
        "num_warps",
        "num_stages",
        "num_ctas",
        "maxnreg",
        "enable_fp_fusion",
        "launch_cooperative_grid",
        "debug",
        "extern_libs",
    )

    @staticmethod
    def recognises(source: object) -> bool:
        """Whoever has such a function has imported Triton."""
        triton = sys.modules.get("triton")
        return bool(triton and isinstance(source, triton.runtime.KernelInterface))

    def __init__(self, source: Any, options: Options) -> None:
        self._triton = import_extra("triton", "triton")
        if tuple(map(int, self._triton.__version__.split(".")[:2])) < _OLDEST:
            raise Unsupported(
                f"Triton {self._triton.__version__} is older than {_OLDEST[0]}.{_OLDEST[1]}. In a "
                f"clone of nvshmem_lab, run: {install_command('triton')}"
            )
        self._decorators: list[Autotuner | Heuristics] = []
        self._libraries: dict[str, str] = {}
        self._source = self._unwrapped(source)
        super().__init__(self._source.fn, options)

    @property
    def best_config(self) -> Any:
        tuners = [each for each in self._decorators if isinstance(each, Autotuner)]
        return tuners[0].best_config if tuners else None

    @functools.cached_property
    def constants(self) -> frozenset[str]:
        declared = [each.name for each in self._source.params if each.is_constexpr]
        return frozenset([*declared, *(n for n in self.option_names if n not in self.declared)])

    def complete(
        self, arguments: Sequence[Any], named: Mapping[str, Any], benchmark: Benchmark | None = None
    ) -> dict[str, Any]:
        def applied(position: int, given: dict[str, Any]) -> dict[str, Any]:
            if position == len(self._decorators):
                return self._with_defaults(given)
            inner = functools.partial(applied, position + 1)
            return self._decorators[position].apply(given, inner, benchmark)

        given = self._by_name(arguments, named)
        if self._decorators:
            supplied = frozenset().union(*(each.supplied for each in self._decorators))
            self._with_defaults(given | dict.fromkeys(supplied))  # before a decorator misses one
        return applied(0, given)

    def _unwrapped(self, source: Any) -> Any:
        runtime = self._triton.runtime
        while not isinstance(source, self._triton.JITFunction):
            if isinstance(source, runtime.Autotuner | runtime.Heuristics):
                kind = Autotuner if isinstance(source, runtime.Autotuner) else Heuristics
                self._decorators.append(kind(source))
                source = source.fn
            elif hasattr(source, "jit_func") and hasattr(source, "extern_libs"):
                self._libraries |= source.extern_libs  # PyTorch's @requires_nvshmem
                source = source.jit_func
            else:
                raise Unsupported(f"expected a @triton.jit function, not {type(source).__name__}")
        if source.is_gluon():
            raise Unsupported("expected a @triton.jit function, not one of Gluon's")
        return source

    def _variant(self, given: Mapping[str, Any]) -> Variant:
        self._refuse_changed_globals()
        typed = {
            each.name: found
            for each in self._source.params
            if (found := self._typed(each, given[each.name]))
        }
        constants = {name: value for name, value in given.items() if name not in typed}
        key = (*typed.items(), *((n, _identity(constants[n])) for n in sorted(constants)))
        return Variant(key, functools.partial(self._build, typed, constants))

    def _typed(self, declared: Any, value: Any) -> _Typed | None:
        """It specialises as Triton's own launcher does, on what holds for every PE."""
        language, what = self._triton.language, self._what(declared.name)
        compiled_in = (str, language.constexpr, language.dtype, self._triton.JITFunction)
        if declared.is_constexpr or value is None or isinstance(value, compiled_in):
            return None
        is_pointer, annotation = operands.is_array(value), declared.annotation_type
        if annotation and is_pointer != annotation.startswith("*"):
            given = "an array" if is_pointer else type(value).__name__
            raise ArgumentError(f"{what} is declared as {annotation}, and got {given}")
        dtype = operands.dtype_of(value, what)
        dtype = np.dtype(_DTYPES.get(annotation.lstrip("*k"), dtype))
        if dtype.name not in _TYPE_NAMES:
            raise ArgumentError(f"{what} has dtype {dtype}, which Triton lacks")
        specialises = not declared.do_not_specialize
        aligns = specialises and not declared.do_not_specialize_on_alignment
        if is_pointer:
            return _Typed(dtype, True, declared.is_const, aligns and is_aligned(value, _DIVISOR))
        if type(value) is int and value == 1 and specialises and not annotation:
            return None
        is_multiple = dtype.kind in "iu" and not np.any(np.asarray(value) % _DIVISOR)
        return _Typed(dtype, False, False, aligns and is_multiple)

    def _build(self, typed: dict[str, _Typed], constants: dict[str, Any]) -> VariantProgram:
        from .compiling import ptx_of

        compiled = self._compile(typed, constants)
        ptx, calls = Ptx(ptx_of(compiled).encode()), compiled.metadata.nvshmem_calls
        pieces: list[Piece] = [ptx] if calls else [Cubin(compiled.asm["cubin"]), ptx]
        (flat,) = ptx.kernels.values()
        signature = self._signature(flat, typed, compiled.metadata)
        # Triton's cache may answer with the same function from another file or cell.
        file = dict(ptx_text.FILE.findall(ptx.text)).get("1", "")
        return VariantProgram(self._unit(file, calls), self._options, pieces, signature)

    def _compile(self, typed: dict[str, _Typed], constants: dict[str, Any]) -> Any:
        from .compiling import Source, compile_kernel

        triton, names = self._triton, list(self.declared)
        source = Source(
            self._source,
            {name: typed[name].spelled if name in typed else "constexpr" for name in names},
            {name: constants[name] for name in names if name in constants},
            {
                (names.index(name),): [["tt.divisibility", _DIVISOR]]
                for name, each in typed.items()
                if each.is_divisible
            },
        )
        options: dict[str, Any] = {"debug": bool(self._source.debug)}
        options |= {name: constants[name] for name in self.option_names if name in constants}
        options["extern_libs"] = self._other_libraries(options.get("extern_libs") or {})
        target = triton.backends.compiler.GPUTarget("cuda", arch_number(self._options.arch), _WARP)
        try:
            return compile_kernel(source, target, options)
        except triton.CompilationError as error:
            raise self._located(error) from None
        except (CompileError, Unsupported):
            raise
        except Exception as error:  # its passes and its checks of options raise all kinds
            raise CompileError(f"Triton cannot compile {self.name}: {error}") from None

    def _other_libraries(self, given: object) -> dict[str, str]:
        """All but NVSHMEM's bitcode, whose calls could not be reported on or run on a CPU."""
        if not isinstance(given, Mapping):
            raise ArgumentError(f"{self.name}: extern_libs takes a dict of paths, not {given!r}")
        return {
            name: str(path)
            for name, path in {**self._libraries, **given}.items()
            if "nvshmem_device" not in name + os.path.basename(path)
        }

    def _signature(self, flat: Signature, typed: dict[str, _Typed], metadata: Any) -> Signature:
        if metadata.num_ctas != 1:
            raise Unsupported(f"{self.name}: num_ctas must be 1, since clusters are not launched")
        parameters = [_parameter(name, each) for name, each in typed.items()]
        scratch = (metadata.global_scratch_size, metadata.profile_scratch_size)
        sizes = [8 if each.is_pointer else each.size for each in parameters] + [8] * len(scratch)
        if sizes != (found := [each.size for each in flat.parameters]):
            raise Unsupported(
                f"Triton {self._triton.__version__} gave {self.name} parameters of {found} bytes, "
                f"where {sizes} were expected"
            )
        return dataclasses.replace(
            flat,
            name=self.name,
            parameters=tuple(parameters),
            language=self.language,
            synchronises=metadata.launch_cooperative_grid,
            may_synchronise=flat.synchronises,
            block=(metadata.num_warps * _WARP, 1, 1),
            shared=metadata.shared,
            scratch=scratch,
        )

    def _located(self, error: Any) -> CompileError:
        """The line is the kernel's own, and the message that of the innermost cause."""
        cause = error
        while cause.__cause__:
            cause = cause.__cause__
        message = getattr(cause, "error_message", None) or str(cause)
        lines, first = self._source.raw_src, self._source.starting_line_number
        start = next(n for n, line in enumerate(lines) if line.lstrip().startswith("def "))
        line, column = getattr(error.node, "lineno", 1), getattr(error.node, "col_offset", 0)
        column += lines[start].index("def ") + 1
        return error_at(
            message, self._function.__code__.co_filename, first + start + line - 1, column
        )

    def _refuse_changed_globals(self) -> None:
        for (name, _), (then, scope) in self._source.used_global_vals.items():
            if scope.get(name) is not then and scope.get(name) != then:
                raise CompileError(
                    f"{name} has changed since {self.name} was compiled with it. Define "
                    f"{self.name} again, and pass it to pool.compile."
                )


def _identity(value: object) -> object:
    """1, 1.0 and True are equal, and compile differently."""
    return getattr(value, "cache_key", None) or (type(value), repr(value))


def _parameter(name: str, typed: _Typed) -> Parameter:
    dtype = typed.dtype
    return Parameter(name, typed.spelled, dtype, typed.is_pointer, typed.is_const, dtype.itemsize)
