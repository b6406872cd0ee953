"""What has to be known of a whole module before any of its functions is lowered."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable

from ....compiler.ptx import effects
from ....compiler.ptx.flow import Flow
from ....compiler.ptx.syntax import Function, Instruction, PtxModule, Symbol
from ....compiler.ptx.variables import variable_name
from ....support.places import Place
from . import hopper
from .externals import SLEEP, External, external
from .loops import InstructionTest, Loop, find_loops
from .uses import ValueUses
from .variables import ModuleAddresses

# The most that any call into the runtime takes. Building the runtime checks it.
RUNTIME_STACK = 1024


class ModuleAnalysis:
    """A module's reachable functions, with their calls, loops and suspension points.

    `is_runtime` is set for the runtime itself: its addresses are the host's, and it says when it
    waits. With `ignores_shared_races`, a check looks for no races in shared memory.
    """

    def __init__(
        self,
        module: PtxModule,
        roots: Iterable[str],
        pointers: set[str],
        is_runtime: bool,
        is_checked: bool,
        ignores_shared_races: bool = False,
    ) -> None:
        self.module = module
        self.pointers = pointers
        self.is_runtime = is_runtime
        self.is_checked = is_checked
        self.ignores_shared_races = ignores_shared_races
        self.declarations: dict[str, str] = {}
        self.sites: dict[Place, int] = {}
        self.lacking: dict[str, int] = {}

        # Python, and other builds of the source, can use a variable that no kernel here does.
        own = [
            name
            for name, variable in module.variables.items()
            if variable.space != "shared" and not is_runtime and variable_name(name)
        ]
        mentions = functools.cache(self._mentions)
        self.reached = {root: reachable([root], mentions) for root in roots}
        names = reachable(own, mentions).union(*self.reached.values())
        self.functions = {
            n: f for n, f in module.functions.items() if n in names and f.body is not None
        }
        self.has_clusters = any(
            math.prod(f.cluster) > 1 or any(map(hopper.reaches_other_blocks, f.instructions))
            for f in self.functions.values()
        )
        self.address_taken = self._address_taken(names)
        used = [variable for name, variable in module.variables.items() if name in names]
        self.variables = ModuleAddresses(used, self.address_taken, list(self.reached.values()))
        self.callees = {name: self._callees(function) for name, function in self.functions.items()}
        self.recursive = {
            name
            for name, callees in self.callees.items()
            if name in reachable(callees, lambda n: self.callees.get(n, ()))
        }
        self.flows = {name: Flow(function) for name, function in self.functions.items()}

        observes = self._through_calls(
            lambda each: (
                effects.observes_others(each) or any(callee.observes for callee in _externals(each))
            )
        )
        reads_clock = self._through_calls(effects.reads_clock)
        self.loops: dict[str, list[Loop]] = {
            name: [] if is_runtime else find_loops(flow, observes, reads_clock)
            for name, flow in self.flows.items()
        }
        polling = {name for name, loops in self.loops.items() if any(x.is_polling for x in loops)}
        self.has_polling = bool(polling)
        self.suspends = self._through_calls(_may_suspend, polling)
        self.suspending = polling | {
            n for n, f in self.functions.items() if any(map(self.suspends, f.instructions))
        }

    def uses(self, name: str) -> ValueUses | None:
        """Only a checked build needs them."""
        if not self.is_checked:
            return None
        return ValueUses(self.flows[name], self.loops[name], name in self._polled_through)

    @functools.cached_property
    def _polled_through(self) -> set[str]:
        polls = (poll for loops in self.loops.values() for loop in loops for poll in loop.polls)
        called = [name for poll in polls if poll.name == "call" for name in self.targets(poll)]
        return reachable(called, lambda name: self.callees.get(name, ()))

    @functools.cached_property
    def stack_reserve(self) -> int:
        """What a function may use beyond its own frame before the next one checks the stack."""
        sizes = (
            sum(each.size + 16 for each in f.parameters + f.results)
            for f in self.functions.values()
        )
        return RUNTIME_STACK + max(sizes)

    def site(self, place: Place | None) -> int:
        """The number of a line. 0 stands for the line of the call that led here."""
        return self.sites.setdefault(place, len(self.sites) + 1) if place else 0

    def targets(self, call: Instruction) -> list[str]:
        callee = effects.callee(call)
        return [callee.name] if isinstance(callee, Symbol) else self.address_taken

    def shared_size(self, kernel: str) -> int:
        """How much static shared memory a kernel uses."""
        variables = map(self.module.variables.get, self.reached[kernel])
        return sum(each.size for each in variables if each and each.space == "shared")

    def _mentions(self, name: str) -> set[str]:
        if name in self.module.variables:
            return {target.name for _, target, _ in self.module.variables[name].pointers}
        function = self.module.functions.get(name)
        return (
            {n for each in function.instructions for n in effects.symbols(each)}
            if function
            else set()
        )

    def _address_taken(self, names: set[str]) -> list[str]:
        taken = {n for name in names & self.module.variables.keys() for n in self._mentions(name)}
        for function in self.functions.values():
            taken.update(
                *(effects.symbols(each) for each in function.instructions if each.name != "call")
            )
        return [
            name
            for name, function in self.functions.items()
            if name in taken and not function.is_kernel
        ]

    def _callees(self, function: Function) -> set[str]:
        calls = (each for each in function.instructions if each.name == "call")
        found = {name for call in calls for name in self.targets(call)}
        if any(each.name == "nanosleep" for each in function.instructions):
            found.add(SLEEP.entry)
        if any(map(hopper.needs_hopper_runtime, function.instructions)):
            found.add(hopper.ANY_ENTRY)
        return found

    def _through_calls(self, test: InstructionTest, known: Iterable[str] = ()) -> InstructionTest:
        """A test that also holds for a call to a `known` function, or to one that can pass it."""
        found = {*known, *(n for n, f in self.functions.items() if any(map(test, f.instructions)))}
        while more := {n for n in self.functions.keys() - found if found & self.callees[n]}:
            found |= more
        return lambda each: (
            test(each) or (each.name == "call" and not found.isdisjoint(self.targets(each)))
        )


def _externals(instruction: Instruction) -> list[External]:
    """The functions of the runtime that an instruction calls."""
    if instruction.name != "call":
        return []
    return [callee for name in effects.symbols(instruction) if (callee := external(name))]


def _may_suspend(instruction: Instruction) -> bool:
    is_yield = instruction.name == "call" and "nvlab_yield" in effects.symbols(instruction)
    calls_suspending = any(callee.suspends for callee in _externals(instruction))
    return is_yield or calls_suspending or effects.waits_for_threads(instruction)


def reachable(roots: Iterable[str], successors: Callable[[str], Iterable[str]]) -> set[str]:
    found, waiting = set(), list(roots)
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            waiting += successors(name)
    return found
