"""Turns the PEs' statuses into the findings that users get."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping

from ...backends.contract import PeFinding, Status
from ...errors import Finding
from .allow_comments import allows
from .wording import Labels, describe, lines_of, places_of, sides_of, source_lines


def findings_in(statuses: Mapping[int, Status], labels: Labels) -> list[Finding]:
    """What one run went on after, less what comments allow, and then what stopped it."""
    return [*_noted(statuses, labels), *_fatal(statuses, labels)]


def _noted(statuses: Mapping[int, Status], labels: Labels) -> list[Finding]:
    pes_with: dict[PeFinding, list[int]] = defaultdict(list)
    for pe, status in sorted(statuses.items()):
        for noted_pe, found in status.noted:
            pes_with[found].append(noted_pe)
        if status.state == "finished":  # what it still has to say did not stop it
            for found in status.findings:
                kind = found.kind or "needs-peer-access"
                pes_with[found._replace(kind=kind, is_warning=True)].append(pe)
    findings = []
    for found, pes in pes_with.items():
        if not _is_allowed(found, labels):
            text = describe(dict.fromkeys(pes, Status("finished", findings=(found,))), labels)
            findings.append(_merged([found], pes, text, labels))
    return findings


def _fatal(statuses: Mapping[int, Status], labels: Labels) -> list[Finding]:
    faulted = {pe: status for pe, status in sorted(statuses.items()) if status.state == "faulted"}
    findings = []
    for group in _by_cause(faulted):
        causes = [found for status in group.values() for found in status.findings]
        kind = next(found.kind for found in causes if found.kind)
        # The PEs that were only stopped by another's fault matter to a deadlock alone.
        text = describe(statuses if kind == "deadlock" else group, labels)
        if any(_is_allowed(found, labels) for found in causes):
            text += "\nAn allow comment cannot drop this, since the kernel cannot go on after it."
        findings.append(_merged(causes, group, text, labels))
    return findings


def _by_cause(faulted: dict[int, Status]) -> list[dict[int, Status]]:
    """Faults of one kind at one place are one finding, and so are all the waits of a deadlock."""
    groups: dict[object, dict[int, Status]] = defaultdict(dict)
    for pe, status in faulted.items():
        kinds = {found.kind for found in status.findings}
        if not kinds or kinds & {None, "deadlock"}:
            return [faulted]
        first = status.findings[0]
        groups[first.kind, first.places, first.step][pe] = status
    return list(groups.values())


def _is_allowed(found: PeFinding, labels: Labels) -> bool:
    return any(allows(line, found.kind) for line in source_lines([found], labels))


def _merged(parts: list[PeFinding], pes: Iterable[int], message: str, labels: Labels) -> Finding:
    other_pes = [part.other[0] for part in parts if part.other]
    steps = {side.step + 1 for side in sides_of(parts) if side.step is not None}
    return Finding(
        kind=next((part.kind for part in parts if part.kind), "device-error"),
        pes=sorted({*pes, *other_pes}),
        lines=sorted(set(lines_of(parts, labels))),
        message=message,
        is_warning=all(part.is_warning for part in parts),
        remedy="\n".join(dict.fromkeys(part.remedy for part in parts if part.remedy)),
        places=sorted(set(places_of(parts, labels))),
        steps=sorted(steps) if labels.is_sequence else [],
    )
