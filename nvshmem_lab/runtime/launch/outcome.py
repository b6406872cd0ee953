"""Turns what each PE reported of a launch that went wrong into one error."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from ...backends.contract import Finding, Place, Status
from ...compiler.frontend.unit import Unit
from ...errors import KernelFault, LaunchTimeout
from ...support.notices import say
from ...support.wording import name_pes
from ...workers.commands import Report
from ..supervisor import Outcome, with_recovery_note

_SHOWN_FINDINGS = 8
_SHOWN_OUTPUT = 1000
_DRIVER_ASSERT = re.compile(
    r"^(.+?):(\d+): .*block: \[(.+?)\], thread: \[(.+?)\] (Assertion .*)", re.MULTILINE
)


def raise_if_failed(outcome: Outcome, title: str, unit: Unit, timeout: float | None) -> None:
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

    def message(headline: str, shown: Mapping[int, Status]) -> str:
        parts = [headline, describe(shown, unit), _output(reports), outcome.recovery_note]
        return "\n".join(filter(None, parts))

    if outcome.was_interrupted:
        raise KeyboardInterrupt(message(f"{title} was interrupted.", statuses))
    if faulted:
        findings = [found for pe in sorted(faulted) for found in statuses[pe].findings]
        kind = next(found.kind for found in findings if found.kind)
        # The PEs that were only stopped by another's fault matter to a deadlock alone.
        shown = statuses if kind == "deadlock" else {pe: statuses[pe] for pe in faulted}
        faulted += [found.other[0] for found in findings if found.other]
        places = [place for found in findings for place in _places(found)]
        lines = [line for file, line in places if unit.file_named(file) is unit.main]
        lines = lines or [line for file, line in places if unit.file_named(file)]
        raise KernelFault(message(f"{kind} in {title}", shown), kind, faulted, lines)
    if outcome.error:
        raise with_recovery_note(outcome.error, outcome.recovery_note)
    headline = f"{title} did not finish within {timeout:g} s."
    raise LaunchTimeout(message(headline, statuses), unfinished or outcome.statuses)


def warn_of_findings(reports: Sequence[Report], unit: Unit) -> None:
    """What PEs that have finished still have to say."""
    if statuses := {pe: each.status for pe, each in enumerate(reports) if each.status.findings}:
        say(f"warning: {describe(statuses, unit)}")


def _went_well(outcome: Outcome) -> bool:
    if outcome.statuses or outcome.error or outcome.was_interrupted:
        return False
    lasts = [values[-1] for values in outcome.values.values()]  # a worker stops at a failed launch
    return not [last for last in lasts if type(last) is Report and last.status.state != "finished"]


def _places(finding: Finding) -> tuple[Place, ...]:
    return finding.places + (finding.other[1].places if finding.other else ())


def _with_assertion(report: Report) -> Status:
    """The driver tells where an assert failed only by printing it."""
    match = _DRIVER_ASSERT.search(report.stderr)
    if report.status.state != "faulted" or not match:
        return report.status
    file, line, block, thread, text = match.groups()
    finding = Finding(
        "assert", text, (Place(file, int(line)),), f"block ({block}), thread ({thread})"
    )
    return report.status._replace(findings=(finding,))


def describe(statuses: Mapping[int, Status], unit: Unit) -> str:
    """PEs that have the same to say share a line."""
    findings: dict[Finding, list[int]] = defaultdict(list)
    quiet: dict[str, list[int]] = defaultdict(list)
    for pe, status in sorted(statuses.items()):
        for finding in status.findings:
            findings[finding].append(pe)
        if not status.findings:
            quiet["finished" if status.state == "finished" else "running"].append(pe)
    shown = list(findings)[:_SHOWN_FINDINGS]
    lines = [_finding(finding, findings[finding], unit) for finding in shown]
    if hidden := [pe for finding in list(findings)[_SHOWN_FINDINGS:] for pe in findings[finding]]:
        lines.append(f"… and more on {name_pes(hidden)}")
    remedies = list(dict.fromkeys(each.remedy for each in shown if each.remedy))
    if pes := quiet["running"]:
        lines.append(f"{name_pes(pes)} {'was' if len(pes) == 1 else 'were'} still running")
    if pes := quiet["finished"]:
        finished = f"{name_pes(pes)} {'has' if len(pes) == 1 else 'have'} finished"
        lines[-1:] = ["; ".join([*lines[-1:], finished])]
    return "\n".join(
        lines + _excerpts((place for each in shown for place in _places(each)), unit) + remedies
    )


def _finding(finding: Finding, pes: list[int], unit: Unit) -> str:
    where = [name_pes(pes), *(_spelled(place, unit) for place in finding.places[:1])]
    threads = f" ({finding.threads})" if finding.threads else ""
    other = f"\n{_finding(finding.other[1], [finding.other[0]], unit)}" if finding.other else ""
    return f"{', '.join(where)}: {finding.text}{threads}{other}"


def _spelled(place: Place, unit: Unit) -> str:
    file = unit.file_named(place.file)
    if file is unit.main:
        return f"line {place.line}"
    return f"{file.name if file else place.file}, line {place.line}"


def _excerpts(places: Iterable[Place], unit: Unit) -> list[str]:
    return [
        f"{'' if file is unit.main else file.name + ':'}{place.line:>5} | {file.line(place.line)}"
        for place in sorted(set(places))
        if (file := unit.file_named(place.file))
    ]


def _output(reports: Mapping[int, Report]) -> str:
    return "\n".join(
        f"PE {pe} printed: {report.stdout[-_SHOWN_OUTPUT:].rstrip()}"
        for pe, report in sorted(reports.items())[:_SHOWN_FINDINGS]
        if report.stdout
    )
