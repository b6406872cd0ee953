"""The document that `--json` prints."""

from __future__ import annotations

import dataclasses
import json
from typing import Any, Protocol, runtime_checkable

from ..errors import CompileError, Finding, KernelFault, LaunchTimeout


class HasFindings(Protocol):
    findings: list[Finding]


@runtime_checkable
class HasOutput(Protocol):
    """A whole program's result."""

    stdout: list[str]
    stderr: list[str]
    exit_codes: list[int | None]
    notes: list[str]


def json_report(exit_status: int, result: HasFindings | None, error: BaseException | None) -> str:
    """A launch that failed has no `result`, and its findings are in its `error`."""
    source = error if isinstance(error, KernelFault | LaunchTimeout) else result
    document = {
        "exit_status": exit_status,
        "findings": [_finding(each) for each in (source.findings if source else ())],
        "error": _error(error) if error else None,
    }
    if isinstance(result, HasOutput):
        document |= {name: getattr(result, name) for name in HasOutput.__annotations__}
    return json.dumps(document, indent=2)


def _finding(finding: Finding) -> dict[str, Any]:
    places = [{"file": file, "line": line} for file, line in finding.places]
    return dataclasses.asdict(finding) | {"places": places}


def _error(error: BaseException) -> dict[str, Any]:
    diagnostics = error.diagnostics if isinstance(error, CompileError) else []
    return {
        "type": type(error).__name__,
        "message": str(error),
        "diagnostics": [dataclasses.asdict(each) for each in diagnostics],
    }
