"""Runs steps as their options ask: checked or not, once or again and again."""

from __future__ import annotations

from collections.abc import Sequence

from ..errors import ArgumentError, Finding, KernelFault, LaunchTimeout, Unsupported
from ..views.arrays.summary import Summary
from .check_pool import check_on_the_cpu
from .checking import run_under_checker
from .launch.execution import RunRecord, execute
from .launch.options import LaunchOptions
from .launch.steps import LaunchStep, Step
from .session import Session


def run_steps(
    session: Session, steps: Sequence[Step], options: LaunchOptions, title: str = ""
) -> RunRecord:
    is_checked = options.check or session.checks_every_launch or options.seeds is not None
    is_late = options.delivery == "late"
    if is_late and not session.backend.can_check:
        raise Unsupported(
            "delivery='late' needs the CPU backend, since a GPU's transfers cannot be held back. "
            "Start the pool with backend='cpu'."
        )
    _reset(options)
    if not (is_checked or is_late):
        return execute(session, steps, title, options, "plain")
    if session.backend.can_check:
        return run_under_checker(session, steps, title, options, is_checked)
    warnings = check_on_the_cpu(session, steps, title, options).findings
    try:
        record = execute(session, steps, title, options, "plain")
    except (KernelFault, LaunchTimeout) as error:
        error.findings[:0] = warnings
        raise
    return record._replace(findings=warnings + record.findings)


def time_steps(
    session: Session, steps: Sequence[Step], options: LaunchOptions, title: str = ""
) -> tuple[Summary, list[Sequence[float]], Sequence[Finding]]:
    """The last run's summary, each PE's milliseconds in each measured run, and any warnings."""
    if options.delivery == "late":
        raise ArgumentError(
            "a launch with delivery='late' cannot be timed: it is simulated, to show wrong values"
        )
    warnings: Sequence[Finding] = ()
    if options.check or session.checks_every_launch or options.seeds is not None:
        warnings = run_steps(session, steps, options, title).findings
    if options.inline:
        session.prefetcher.wait()
        session.timed_kernels |= {s.signature.name for s in steps if isinstance(s, LaunchStep)}
    samples = []
    for _ in range(options.warmup + options.repeats):
        _reset(options)
        record = execute(session, steps, title, options, "timed")
        samples.append(record.summary.elapsed_ms)
    return record.summary, samples[options.warmup :], warnings


def _reset(options: LaunchOptions) -> None:
    for array in options.reset:
        array.fill(b"\0")
