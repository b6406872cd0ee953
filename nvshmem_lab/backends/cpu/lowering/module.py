"""Lowers a whole module, and works out what each of its kernels needs."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from ....compiler.ptx.syntax import Function
from ....support.places import Place
from ....support.sizes import round_up
from ..code import KernelCode
from ..layout import size_of
from . import frames
from .analysis import RUNTIME_STACK, ModuleAnalysis, reachable
from .body import lower_body
from .context import BLOCK, FRAME, THREAD
from .conventions import entry_name, native_export
from .failures import CannotLower
from .function import FunctionLowering

MAX_STATIC_SHARED = 48 << 10
_RECURSION_BYTES = 64 << 10
_MAX_STACK = 1 << 20


class LoweringFailure(NamedTuple):
    """An instruction that could not be lowered, and its line."""

    what: str
    place: Place | None


class ModuleLowering:
    """A module's LLVM IR, in `text`, and what its functions need.

    A function that cannot be lowered only keeps the kernels that reach it from running.
    """

    def __init__(self, analysis: ModuleAnalysis) -> None:
        self.analysis = analysis
        self.failures: dict[str, LoweringFailure] = {}
        self.frames: dict[str, int] = {}
        self._saved: dict[str, int] = {}
        self._depths: dict[str, int] = {}
        definitions = [self._lower(function) for function in analysis.functions.values()]
        natives = [
            f
            for name, f in analysis.functions.items()
            if analysis.is_runtime and name.startswith("native_")
        ]
        definitions += [native_export(function) for function in natives]
        declarations = [
            text for name, text in analysis.declarations.items() if name not in analysis.functions
        ]
        self.text = "\n".join([*analysis.variables.declarations(), *declarations, *definitions, ""])

    def depth(self, name: str) -> int:
        """The bytes of stack that a call to a function can take."""
        if name not in self.analysis.functions:
            return 0 if self.analysis.is_runtime else RUNTIME_STACK
        if name not in self._depths:
            self._depths[name] = 0  # in a cycle of calls, `_RECURSION_BYTES` stands for the rest
            uses_hosts_stack = self.analysis.is_runtime and name not in self.analysis.suspending
            callees = [] if uses_hosts_stack else map(self.depth, self.analysis.callees[name])
            self._depths[name] = self.frames[name] + max(callees, default=0)
        return self._depths[name]

    def kernel(self, function: Function, describe_place: Callable[[Place], str]) -> KernelCode:
        analysis, name = self.analysis, function.name
        called = reachable([name], lambda each: analysis.callees.get(each, ()))
        stack = size_of("Thread") + self.depth(name)
        if analysis.recursive:
            stack += analysis.stack_reserve
        if called & analysis.recursive:
            stack += _RECURSION_BYTES
        static_shared = analysis.shared_size(name)
        problem = ""
        if failure := self._first_failure(name, None, set()):
            where = f"{describe_place(failure.place)}: " if failure.place else ""
            problem = f"{where}the CPU backend cannot run {failure.what}. It needs a GPU."
        elif static_shared > MAX_STATIC_SHARED or stack > _MAX_STACK:
            problem = (
                f"it needs {static_shared} bytes of static shared memory and {stack} of stack. The "
                f"limits are {MAX_STATIC_SHARED} and {_MAX_STACK}."
            )
        return KernelCode(
            entry=entry_name(function),
            parameter_offsets=tuple(frames.kernel_parameter_offsets(function.parameters)),
            # An odd number of cache lines spreads the stacks over the cache's sets.
            stack_size=round_up(stack, 128) + 64,
            saved_size=self._saved[name],
            suspends=name in analysis.suspending,
            max_threads=min(1024, function.max_threads),
            static_shared=static_shared,
            problem=problem,
        )

    def _lower(self, function: Function) -> str:
        lowering = FunctionLowering(function, self.analysis)
        try:
            return lower_body(lowering)
        except CannotLower as reason:
            what = f"`{lowering.instruction.opcode}` {reason}".strip()
            self.failures[function.name] = LoweringFailure(what, lowering.instruction.place)
            signature = f'@"{function.name}"({BLOCK}, {THREAD}, {FRAME})'
            return f"define internal i32 {signature} {{ unreachable }}"
        finally:
            self.frames[function.name] = lowering.frame.size
            self._saved[function.name] = lowering.convention.saved.size

    def _first_failure(
        self, name: str, caller: Place | None, seen: set[str]
    ) -> LoweringFailure | None:
        if failure := self.failures.get(name):
            return failure._replace(place=failure.place or caller)
        seen.add(name)
        found = (
            self._first_failure(callee, place or caller, seen)
            for callee, place in self.analysis.callees.get(name, {}).items()
            if callee not in seen
        )
        return next(filter(None, found), None)
