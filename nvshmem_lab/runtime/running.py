"""Runs steps as their options ask: checked or not, once or again and again."""

from __future__ import annotations

from collections.abc import Sequence

from ..views.arrays.summary import Summary
from .check_pool import check_on_the_cpu
from .launch.execution import RunRecord, execute
from .launch.options import LaunchOptions
from .launch.steps import LaunchStep, Step
from .session import Session


def run_steps(
    session: Session, steps: Sequence[Step], options: LaunchOptions, title: str = ""
) -> RunRecord:
    _reset(options)
    if not (options.check or session.checks_every_launch):
        return execute(session, steps, title, options, "plain")
    if session.backend.can_check:
        return execute(session, steps, title, options, "checked")
    check_on_the_cpu(session, steps, title, options)
    return execute(session, steps, title, options, "plain")


def time_steps(
    session: Session, steps: Sequence[Step], options: LaunchOptions, title: str = ""
) -> tuple[Summary, list[Sequence[float]]]:
    """The last run's summary, and each PE's milliseconds in each of the measured ones."""
    if options.check or session.checks_every_launch:
        run_steps(session, steps, options, title)
    if options.inline:
        session.prefetcher.wait()
        session.timed_kernels |= {s.signature.name for s in steps if isinstance(s, LaunchStep)}
    samples = []
    for _ in range(options.warmup + options.repeats):
        _reset(options)
        record = execute(session, steps, title, options, "timed")
        samples.append(record.summary.elapsed_ms)
    return record.summary, samples[options.warmup :]


def _reset(options: LaunchOptions) -> None:
    for array in options.reset:
        array.fill(b"\0")
