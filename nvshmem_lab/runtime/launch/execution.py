"""Runs steps in one message: uploads, the steps between two barriers, and small reads."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from ...backends.contract import Check, Operation, Submission
from ...compiler.program import translate_source
from ...errors import Finding
from ...support.settings import whole_number
from ...views.arrays.summary import Summary
from ...views.trace.data import TraceData
from ...workers.channel import CachedMessage
from ...workers.commands import Command, Read, Report, Run
from ..arrays import HeapArray, arrays_in
from ..builds import Build
from ..reports.finding_log import FindingLog
from ..reports.live import LiveState
from ..reports.outcome import raise_if_failed, raise_if_found
from ..reports.wording import Labels, StepLabel
from ..session import Loaded, Session
from .bindings import Binding, Symmetric
from .operations import admit, launch_on_each, operation_for
from .options import LaunchOptions
from .steps import CopyStep, FillStep, LaunchStep, Step
from .trace_log import TraceLogs

Mode = Literal["plain", "checked", "late", "timed"]


class RunRecord(NamedTuple):
    """What a run gave. `values` are its array arguments, by name."""

    values: dict[str, Any]
    summary: Summary
    trace: TraceData | None
    findings: tuple[Finding, ...] = ()


def execute(
    session: Session,
    steps: Sequence[Step],
    title: str,
    options: LaunchOptions,
    mode: Mode,
    log: FindingLog | None = None,
) -> RunRecord:
    """A sequence has a `title`. With none, the one step is a launch, and names itself.

    A check passes the `log` that its findings go to.
    """
    with session.turn():
        execution = _Execution(session, steps, title, options, mode, log)
        try:
            return execution.run()
        finally:
            execution.release()


class _Execution:
    """One run of some steps, with the memory that it takes while it lasts."""

    def __init__(
        self,
        session: Session,
        steps: Sequence[Step],
        title: str,
        options: LaunchOptions,
        mode: Mode,
        log: FindingLog | None,
    ) -> None:
        self._session, self._steps, self._options, self._mode = session, steps, options, mode
        self._is_sequence, self._title = bool(title), title or steps[0].label
        self._pes = session.backend.pes
        self._uses_checker, self._finding_log = mode in ("checked", "late"), log
        self._modules: dict[tuple[object, int], Loaded] = {}
        self._streams_of: dict[Build, list[int]] = {}
        self._staged: dict[object, tuple[int, Binding]] = {}
        self._logs: TraceLogs | None = None

    def run(self) -> RunRecord:
        modules = [
            self._module_for(each) if type(each) is LaunchStep else None for each in self._steps
        ]
        if self._options.trace and self._mode != "timed":
            self._logs = TraceLogs(self._session, int(self._options.trace_capacity))
        operations = [
            self._operations(*each) for each in enumerate(zip(self._steps, modules, strict=True))
        ]
        spans = self._logs.add_spans(self._steps) if self._logs and self._is_sequence else None
        submissions = self._submissions(operations, spans)
        labels = Labels(self._title, self._is_sequence, functools.partial(self._label, modules))
        runs = self._exchange(submissions, labels)
        if Report not in map(type, runs):  # a PE with nothing to tell sends only its time
            return self._record([""] * self._pes, list(runs))
        reports = [Report.of(run) for run in runs]
        log = self._finding_log or FindingLog()
        raise_if_found(reports, labels, log)
        times = [report.status.elapsed_ms for report in reports]
        record = self._record([report.stdout for report in reports], times)
        return record._replace(findings=tuple(log.findings))

    def release(self) -> None:
        for _, binding in self._staged.values():
            binding.release(self._session)
        if self._logs:
            self._logs.release()

    def _module_for(self, step: LaunchStep) -> Loaded:
        """Loads it, and refuses a launch that does not fit, before any memory is taken."""
        key = (step.builds, step.stream)
        if (module := self._modules.get(key)) is None:
            module = self._modules[key] = self._loaded(step)
            if not module.is_on(self._session.supervisor.group):
                self._session.load(module)
            for assignment in (module.first or module).assigned.values():
                for array in arrays_in(assignment.given) if assignment.is_live else ():
                    array.lend()
        admit(self._session, module, step.signature, step.shapes[0])
        return module

    def _loaded(self, step: LaunchStep) -> Loaded:
        build, is_checked = step.builds.plain, self._uses_checker
        if self._mode == "timed":
            build = step.builds.full if self._options.inline else build
        elif self._options.trace and (build.program.uses_nvshmem or not self._is_sequence):
            build = step.builds.traced
        module = build.on(self._session, 0, is_checked)
        if not (self._is_sequence and module.executable.serves_one_stream):
            return module
        streams = self._streams_of.setdefault(build, [])
        streams.append(step.stream)
        return build.on(self._session, len(streams) - 1, is_checked)

    def _operations(self, number: int, each: tuple[Step, Loaded | None]) -> Sequence[Operation]:
        """A step's operation on each PE, or one for all."""
        step, module = each
        if not isinstance(step, LaunchStep):
            if isinstance(step, FillStep):
                self._stage(number, Symmetric("filled", step.array))
            elif isinstance(step, CopyStep):
                self._stage(number, Symmetric("destination", step.destination))
                self._stage(number, Symmetric("source", step.source))
            return [operation_for(step)]
        assert module
        arguments = bindings = step.current_arguments()
        if any([each.pointers for each in arguments]):
            bindings = [binding for each in arguments for binding in each.with_targets()]
        for binding in bindings:
            self._stage(number, binding)
        log = self._logs.log_for(module, bindings, step.stream, number) if self._logs else None
        return launch_on_each(self._session, step, module, arguments, bindings, log)

    def _stage(self, number: int, binding: Binding) -> None:
        """A sequence shows each of its arrays once, and none of its scalars."""
        key = binding.identity if self._is_sequence else binding
        if key is not None and key not in self._staged:
            self._staged[key] = number, binding
            binding.stage(self._session)

    def _submissions(
        self, operations: list[Sequence[Operation]], spans: int | None
    ) -> list[Submission]:
        """One for each PE, or one for all."""
        pes = self._pes if any([len(each) > 1 for each in operations]) else 1
        lists = [tuple([each[pe % len(each)] for each in operations]) for pe in range(pes)]
        check = self._check(lists * (self._pes // pes)) if self._uses_checker else None
        module, is_timed = self._any_module().number, self._mode == "timed"
        return [Submission(each, module, check, is_timed, spans) for each in lists]

    def _check(self, operations: list[tuple[Operation, ...]]) -> Check:
        arrays = self._session.heap.arrays()
        return Check(
            operations=tuple(operations),
            seed=int(self._options.seed),
            most_bytes=whole_number("NVSHMEM_LAB_CHECK_MB", 0) << 20,
            unwritten=frozenset(each.slot for each in arrays if each.unwritten_pes),
            is_late=self._mode == "late",
        )

    def _any_module(self) -> Loaded:
        if not self._modules:
            empty = _empty_build().on(self._session, 0, self._uses_checker)
            self._session.load(empty)
            return empty
        return next(iter(self._modules.values()))

    def _exchange(self, submissions: list[Submission], labels: Labels) -> Sequence[Any]:
        """The round trip, for each PE's reply to `Run`. The bindings get what they had read."""
        bindings = [binding for _, binding in self._staged.values()]
        reads = [binding.after() for binding in bindings]
        last = [read for group in reads for read in group]
        batches = self._batches(submissions, bindings, last)
        with LiveState(labels) as observer:
            outcome = self._session.supervisor.attempt(batches, self._options.timeout, observer)
        raise_if_failed(outcome, labels, self._options.timeout, self._finding_log)
        replies = [outcome.values[pe][-len(last) - 1 :] for pe in range(self._pes)]
        runs, *answers = zip(*replies, strict=True)
        # Copied out of the workers' windows before any binding sends another message.
        rows = iter([_stacked(answer) for answer in answers])
        for binding, group in zip(bindings, reads, strict=True):
            binding.finish(self._session, [next(rows) for _ in group])
        return runs

    def _batches(
        self, submissions: list[Submission], bindings: list[Binding], last: list[Read]
    ) -> list[Sequence[Command]]:
        """Each PE's commands. Where they are one object, one pickle serves them all."""
        clearing = self._logs.clear() if self._logs else []

        def before(pe: int) -> list[Command]:
            return clearing + [command for binding in bindings for command in binding.before(pe)]

        if len(submissions) > 1:
            return [[*before(pe), Run(own), *last] for pe, own in enumerate(submissions)]
        first, submission = before(0), submissions[0]
        if first or self._is_sequence:
            return [[*first, Run(submission), *last]] * self._pes
        return [_cached_message(submission, *last)] * self._pes

    def _label(self, modules: list[Loaded | None], number: int) -> StepLabel | None:
        if number >= len(modules):
            return None
        step, module = self._steps[number], modules[number]
        if module and isinstance(step, LaunchStep):
            return StepLabel(step.label, step.stream, module.program.unit, step.is_python)
        return StepLabel(step.label, step.stream, None)

    def _record(self, stdout: list[str], elapsed_ms: list[float]) -> RunRecord:
        values: dict[str, HeapArray | Any] = {}
        columns = []
        for number, binding in self._staged.values():
            # Steps may have one name for different arrays.
            name = f"{binding.name}@{number + 1}" if binding.name in values else binding.name
            if binding.value is not None:
                values[name] = binding.value
            if binding.column:
                binding.column.name = name
                columns.append(binding.column)
        programs = [module.program for module in self._modules.values()]
        summary = Summary(
            launch=self._title,
            uses_nvshmem=any([program.uses_nvshmem for program in programs]),
            format=" and ".join(dict.fromkeys([each.format for each in programs])) or "no kernel",
            columns=columns,
            stdout=stdout,
            elapsed_ms=elapsed_ms,
            devices=self._session.supervisor.group.devices,
        )
        return RunRecord(values, summary, self._logs.read(self._title) if self._logs else None)


@functools.cache
def _empty_build() -> Build:
    return Build(translate_source("// A module with no kernel.\n", {}))


@functools.lru_cache(64)
def _cached_message(submission: Submission, *reads: Read) -> CachedMessage:
    return CachedMessage([Run(submission), *reads])


def _stacked(buffers: tuple[Any, ...]) -> Any:
    return np.frombuffer(bytearray().join(buffers), np.uint8).reshape(len(buffers), len(buffers[0]))
