"""Turns what each PE reported of a run that went wrong into one error."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ...backends.contract import Finding, Status
from ...errors import KernelFault, LaunchTimeout
from ...support.notices import warn
from ...support.places import Place
from ...workers.commands import Report
from ..supervisor import Outcome, with_recovery_note
from .wording import Labels, describe, lines_of

_SHOWN_PES = 8
_SHOWN_OUTPUT = 1000
_DRIVER_ASSERT = re.compile(
    r"^(.+?):(\d+): .*block: \[(.+?)\], thread: \[(.+?)\] (Assertion .*)", re.MULTILINE
)


def raise_if_failed(outcome: Outcome, labels: Labels, timeout: float | None) -> None:
    if _went_well(outcome):
        return
    reports = {
        pe: Report.of(value)
        for pe, values in outcome.values.items()
        for value in values
        if isinstance(value, Report | float)
    }
    statuses = outcome.statuses | {pe: _with_assertion(report) for pe, report in reports.items()}
    faulted = [pe for pe, status in statuses.items() if status.state == "faulted"]
    unfinished = [pe for pe, status in statuses.items() if status.state != "finished"]

    def message(headline: str, shown: dict[int, Status]) -> str:
        parts = [headline, describe(shown, labels), _output(reports), outcome.recovery_note]
        return "\n".join(filter(None, parts))

    if outcome.was_interrupted:
        raise KeyboardInterrupt(message(f"{labels.title} was interrupted.", statuses))
    if faulted:
        findings = [found for pe in sorted(faulted) for found in statuses[pe].findings]
        kind = next(found.kind for found in findings if found.kind)
        # The PEs that were only stopped by another's fault matter to a deadlock alone.
        shown = statuses if kind == "deadlock" else {pe: statuses[pe] for pe in faulted}
        faulted += [found.other[0] for found in findings if found.other]
        text = message(f"{kind} in {labels.title}", shown)
        raise KernelFault(text, kind, faulted, lines_of(findings, labels))
    if outcome.error:
        raise with_recovery_note(outcome.error, outcome.recovery_note)
    headline = f"{labels.title} did not finish within {timeout:g} s."
    raise LaunchTimeout(message(headline, statuses), unfinished or outcome.statuses)


def warn_of_findings(reports: Sequence[Report], labels: Labels) -> None:
    """Show what PEs that have finished still have to say."""
    if statuses := {pe: each.status for pe, each in enumerate(reports) if each.status.findings}:
        warn(f"warning: {describe(statuses, labels)}")


def _went_well(outcome: Outcome) -> bool:
    if outcome.statuses or outcome.error or outcome.was_interrupted:
        return False
    lasts = [values[-1] for values in outcome.values.values()]  # a worker stops at a failed run
    return not [last for last in lasts if type(last) is Report and last.status.state != "finished"]


def _with_assertion(report: Report) -> Status:
    """The driver tells where an assert failed only by printing it."""
    match = _DRIVER_ASSERT.search(report.stderr)
    if report.status.state != "faulted" or not match:
        return report.status
    file, line, block, thread, text = match.groups()
    places, threads = (Place(file, int(line)),), f"block ({block}), thread ({thread})"
    finding = Finding("assert", text, places, threads, step=report.status.findings[0].step)
    return report.status._replace(findings=(finding,))


def _output(reports: dict[int, Report]) -> str:
    return "\n".join(
        f"PE {pe} printed: {report.stdout[-_SHOWN_OUTPUT:].rstrip()}"
        for pe, report in sorted(reports.items())[:_SHOWN_PES]
        if report.stdout
    )
