"""The document that `nvshmem-lab run --json` prints."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Sequence
from typing import Any

from ..errors import CompileError, Finding, KernelFault, LaunchTimeout


def json_report(exit_status: int, findings: Sequence[Finding], error: BaseException | None) -> str:
    """`findings` are those of a launch that succeeded. One that did not has them in its `error`."""
    if isinstance(error, KernelFault | LaunchTimeout):
        findings = error.findings
    document = {
        "exit_status": exit_status,
        "findings": [_finding(each) for each in findings],
        "error": _error(error) if error else None,
    }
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
