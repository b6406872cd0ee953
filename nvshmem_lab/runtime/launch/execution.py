"""One launch: upload, barrier, kernel, barrier and small results, in one round trip."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...api.result import Result
from ...api.trace import Trace
from ...backends.contract import Check, Launch, Limits, Pointer
from ...compiler.frontend.signatures import Signature
from ...support.settings import whole_number
from ...views.arrays.summary import Summary
from ...workers.channel import CachedMessage
from ...workers.commands import AskLimits, Command, Read, Report, Run
from ..session import Loaded, Session
from ..supervisor import Supervisor
from .bindings import Binding
from .geometry import Geometry, PerPeGeometry
from .live import LiveState
from .options import LaunchOptions
from .outcome import raise_if_failed, warn_of_findings
from .trace_log import TraceLog


class Builds(NamedTuple):
    """The modules that a launch needs. With `checked`, it is a checked one."""

    module: Loaded
    checked: Loaded | None = None
    is_traced: bool = False


def launch(
    session: Session,
    builds: Builds,
    kernel: Signature,
    geometry: Geometry | PerPeGeometry,
    arguments: list[Binding],
    options: LaunchOptions,
    is_timed: bool = False,
) -> Result:
    with session.turn() as workers:
        module, log, title = builds.module, None, f"{kernel.name}{geometry}"
        for build in (module, builds.checked):
            if build and not build.is_on(workers.group):
                session.load(build)
        symbol, shapes = (
            module.executable.symbols[kernel.name],
            geometry.on_each(session.backend.pes),
        )
        is_cooperative = {
            each: _admit(workers, module, kernel, symbol, each) for each in set(shapes)
        }
        bindings = [binding for argument in arguments for binding in argument.with_targets()]
        try:
            for assignment in (module.first or module).assigned.values():
                for array in assignment.live_arrays():
                    array.lend()
            for binding in bindings:
                binding.stage(session)
            if builds.is_traced:
                log = TraceLog(session, module.program, int(options.trace_capacity))

            def request(pe: int) -> Launch:
                passed = [binding.argument(pe) for binding in bindings]
                return Launch(
                    module.number,
                    symbol,
                    *shapes[pe],
                    is_cooperative[shapes[pe]],
                    tuple([argument.argument(pe) for argument in arguments]),
                    tuple([each for each in passed if isinstance(each, Pointer)]),
                    is_timed=is_timed,
                    trace_log=log.offset if log else None,
                )

            is_uniform = len(is_cooperative) == 1 and all([each.is_uniform for each in bindings])
            requests = (
                [request(0)] * len(shapes) if is_uniform else list(map(request, range(len(shapes))))
            )
            if builds.checked:
                most_bytes = whole_number("NVSHMEM_LAB_CHECK_MB", 0) << 20
                check = Check(builds.checked.number, int(options.seed), tuple(requests), most_bytes)
                requests = [each._replace(check=check) for each in requests]
            first = [log.clear()] if log else []
            reports = _exchange(session, requests, bindings, first, title, module, options.timeout)
            trace = log.read(title) if log else None
            return _result(session, module, title, bindings, reports, trace)
        finally:
            for binding in bindings:
                binding.release(session)
            if log:
                log.release()


def _exchange(
    session: Session,
    requests: list[Launch],
    bindings: list[Binding],
    first: list[Command],
    title: str,
    module: Loaded,
    timeout: float | None,
) -> list[Report]:
    """The round trip. The bindings get what they asked to have read."""
    reads = [binding.after() for binding in bindings]
    last = [read for group in reads for read in group]
    pes, unit = session.backend.pes, module.program.unit
    with LiveState(title, unit) as observer:
        batches = _batches(requests, bindings, first, last)
        outcome = session.supervisor.attempt(batches, timeout, observer)
    raise_if_failed(outcome, title, unit, timeout)
    runs, *answers = zip(*[outcome.values[pe][-len(last) - 1 :] for pe in range(pes)], strict=True)
    # Copied out of the workers' windows before any binding sends another message.
    rows = iter([_stacked(answer) for answer in answers])
    for binding, group in zip(bindings, reads, strict=True):
        binding.finish(session, [next(rows) for _ in group])
    return [Report.of(run) for run in runs]


def _admit(
    workers: Supervisor, module: Loaded, kernel: Signature, symbol: str, geometry: Geometry
) -> bool:
    """Refuse a launch that does not fit, and say whether one that does is cooperative."""
    geometry.require_suits(kernel)
    if not kernel.has_limits:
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


def _batches(
    requests: list[Launch], bindings: list[Binding], first: list[Command], last: list[Read]
) -> list[Sequence[Command]]:
    """Each PE's commands. Where they are one object, one pickle serves them all."""

    def before(pe: int) -> list[Command]:
        return first + [command for binding in bindings for command in binding.before(pe)]

    request, pes = requests[0], len(requests)
    if requests.count(request) < pes or not all([binding.is_uniform for binding in bindings]):
        return [[*before(pe), Run(own), *last] for pe, own in enumerate(requests)]
    preparation = before(0)
    return [
        [*preparation, Run(request), *last] if preparation else _cached_message(request, *last)
    ] * pes


@functools.lru_cache(64)
def _cached_message(request: Launch, *reads: Read) -> CachedMessage:
    return CachedMessage([Run(request), *reads])


def _stacked(buffers: tuple[Any, ...]) -> Any:
    return np.frombuffer(bytearray().join(buffers), np.uint8).reshape(len(buffers), len(buffers[0]))


def _result(
    session: Session,
    module: Loaded,
    title: str,
    bindings: list[Binding],
    reports: Sequence[Report],
    trace: Trace | None,
) -> Result:
    warn_of_findings(reports, module.program.unit)
    summary = Summary(
        launch=title,
        uses_nvshmem=module.program.uses_nvshmem,
        format=module.program.format,
        columns=[binding.column for binding in bindings if binding.column],
        stdout=[report.stdout for report in reports],
        elapsed_ms=[report.status.elapsed_ms for report in reports],
        devices=session.supervisor.group.devices,
    )
    named = {binding.name: binding.value for binding in bindings if binding.value is not None}
    return Result(named, summary, session.backend.name, trace)
