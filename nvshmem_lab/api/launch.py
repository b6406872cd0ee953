"""One launch: upload, barrier, kernel, barrier and small results, in one round trip."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..backends.contract import Check, Launch, Limits, Pointer, Tracing
from ..compiler.signatures import Signature
from ..errors import ArgumentError
from ..support.wording import listed
from ..views.summary import Summary
from ..workers.channel import Routine
from ..workers.commands import AskLimits, Command, Read, Report, Run
from .array import SymmetricArray
from .bindings import Binding
from .failures import raise_if_failed, warn_of_findings
from .geometry import Geometry
from .live import live_state
from .result import Result
from .session import Loaded, Session
from .supervisor import Supervisor
from .trace import Trace
from .trace_log import MOST_EVENTS, TraceLog


@dataclass(frozen=True)
class LaunchOptions:
    timeout: float | None = None
    check: bool = False
    seed: int = 0
    trace: bool = False
    trace_capacity: int = 20_000
    repeats: int = 20
    warmup: int = 3
    reset: Sequence[SymmetricArray] = ()
    inline: bool = True

    def __post_init__(self) -> None:
        if not isinstance(self.trace, bool | np.bool_):
            raise ArgumentError(f"trace must be True or False, not {self.trace!r}")
        capacity = self.trace_capacity
        if not isinstance(capacity, int | np.integer) or not 0 <= capacity <= MOST_EVENTS:
            raise ArgumentError(
                f"trace_capacity must be an int from 0 to {MOST_EVENTS}, not {capacity!r}"
            )
        if not isinstance(self.seed, int | np.integer):
            raise ArgumentError(f"seed must be an int, not {self.seed!r}")
        for name, value, least in [("repeats", self.repeats, 1), ("warmup", self.warmup, 0)]:
            if not isinstance(value, int | np.integer) or value < least:
                raise ArgumentError(f"{name} must be an int of at least {least}, not {value!r}")
        is_list = isinstance(self.reset, list | tuple)
        if not is_list or not all(isinstance(each, SymmetricArray) for each in self.reset):
            raise ArgumentError(f"reset must be a list of SymmetricArrays, not {self.reset!r}")
        is_number = isinstance(self.timeout, int | float | np.number)
        if self.timeout is not None and not (is_number and self.timeout > 0):
            raise ArgumentError(
                f"timeout must be a positive number of seconds, not {self.timeout!r}"
            )

    def changed(self, options: Mapping[str, Any]) -> LaunchOptions:
        for name in options.keys() - vars(self).keys():
            raise ArgumentError(
                f"there is no launch option {name!r}; there are: {listed(vars(self))}. To pass "
                "kernel arguments by name, use kernel[grid, block](…)."
            )
        return replace(self, **options)


class Builds(NamedTuple):
    """With `checked` the launch is a checked one. With `untraced`, the others are traced builds."""

    module: Loaded
    checked: Loaded | None = None
    untraced: Loaded | None = None


def launch(
    session: Session,
    builds: Builds,
    kernel: Signature,
    geometry: Geometry,
    bindings: list[Binding],
    options: LaunchOptions,
    is_timed: bool = False,
) -> Result:
    module, checked, untraced = builds
    with session.turn() as workers, contextlib.ExitStack() as staged:
        for build in filter(None, builds):
            if not build.is_on(workers.crew):
                session.load(build)
        symbol = module.executable.symbols[kernel.name]
        is_cooperative = _admit(workers, module, kernel, symbol, geometry)
        for binding in bindings:
            staged.callback(binding.release, session)
            binding.stage(session)
        log = None
        if untraced:
            log = TraceLog(session, module.program, int(options.trace_capacity))
            staged.callback(log.release)

        request = Launch(
            module.number,
            symbol,
            *geometry,
            is_cooperative,
            _arguments(bindings, 0),
            session.take_freed_slots(),
            is_timed=is_timed,
            tracing=Tracing(log.offset, untraced.number) if log and untraced else None,
        )
        if checked:
            everyone = tuple(_arguments(bindings, pe) for pe in range(session.backend.pes))
            request = request._replace(check=Check(checked.number, int(options.seed), everyone))
        reads = [binding.after() for binding in bindings]
        after = [read for group in reads for read in group]
        batches = _batches(
            request, bindings, [log.clear()] if log else [], after, session.backend.pes
        )
        title = f"{kernel.name}{geometry}"
        observer = live_state(title, module.program.unit, staged)
        ending = workers.attempt(batches, options.timeout, observer)
        raise_if_failed(ending, title, module.program.unit, options.timeout)

        reports, *answers = zip(
            *[ending.values[pe][-len(after) - 1 :] for pe in range(len(batches))], strict=True
        )
        warn_of_findings(reports, module.program.unit)
        # Copied out of the workers' windows before any binding sends another message.
        rows = iter([_stacked(answer) for answer in answers])
        for binding, group in zip(bindings, reads, strict=True):
            binding.finish(session, [next(rows) for _ in group])
        return _result(session, module, title, bindings, reports, log.read(title) if log else None)


def _admit(
    workers: Supervisor, module: Loaded, kernel: Signature, symbol: str, geometry: Geometry
) -> bool:
    """Refuse a launch that does not fit, and say whether one that does is cooperative."""
    geometry.require_suits(kernel)
    if kernel.language == "cuTile":  # the driver picks its threads, so it has no such limits
        return False
    limits = _limits(workers, module, symbol, geometry)
    geometry.require_within(limits, kernel)
    return geometry.is_cooperative(limits, kernel)


def _limits(workers: Supervisor, module: Loaded, symbol: str, geometry: Geometry) -> Limits:
    key = (symbol, geometry.block_size, geometry.shared)
    if key not in module.limits:
        each = [values[0] for values in workers.ask(AskLimits(module.number, *key))]
        module.limits[key] = Limits(*map(min, zip(*each, strict=True)))
    return module.limits[key]


def _arguments(bindings: list[Binding], pe: int) -> tuple[bytes | Pointer, ...]:
    return tuple([binding.argument(pe) for binding in bindings])


def _batches(
    request: Launch, bindings: list[Binding], first: list[Command], last: list[Read], pes: int
) -> list[Sequence[Command]]:
    """Each PE's commands. Where they are one object, one pickle serves them all."""

    def before(pe: int) -> list[Command]:
        return first + [command for binding in bindings for command in binding.before(pe)]

    if not all([binding.is_uniform for binding in bindings]):
        requests = [request._replace(arguments=_arguments(bindings, pe)) for pe in range(pes)]
        return [[*before(pe), Run(own), *last] for pe, own in enumerate(requests)]
    preparation = before(0)
    return [[*preparation, Run(request), *last] if preparation else _routine(request, *last)] * pes


@functools.lru_cache(64)
def _routine(request: Launch, *reads: Read) -> Routine:
    return Routine([Run(request), *reads])


def _stacked(buffers: tuple[Any, ...]) -> Any:
    return np.frombuffer(bytearray().join(buffers), np.uint8).reshape(len(buffers), len(buffers[0]))


def _result(
    session: Session,
    module: Loaded,
    title: str,
    bindings: list[Binding],
    reports: tuple[Report, ...],
    trace: Trace | None,
) -> Result:
    summary = Summary(
        launch=title,
        uses_nvshmem=module.program.uses_nvshmem,
        format=module.program.format,
        columns=[binding.column for binding in bindings if binding.column],
        stdout=[report.stdout for report in reports],
        elapsed_ms=[report.status.elapsed_ms for report in reports],
        devices=session.supervisor.crew.devices,
    )
    named = {binding.name: binding.value for binding in bindings if binding.value is not None}
    return Result(named, summary, session.backend.name, trace)
