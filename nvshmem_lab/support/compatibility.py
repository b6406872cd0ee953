"""Members that a release offered and the manual does not describe.

They keep working, but `dir()` and Tab completion do not list them.
"""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

# For each public class, where each such member is now. A bare name is under a leading underscore.
RELEASED = {
    "Program": """for_arch in_full_build instantiate _compiled.check_image _compiled.options
        _compiled.portable _compiled.sites _compiled.symbol _compiled.unit""",
    "Pool": "rehearsal remarks session",
    "Module": "checked_on in_full_build in_traced_build load loaded_on pool retire template",
    "Kernel": "signature",
    "Launcher": "geometry kernel settings",
    "JitKernel": """latest outline pool _source.constants _source.language
        _source.option_names""",
    "JitLauncher": "grid kernel settings",
    "SymmetricArray": """allocate fill_bytes pool same_view_of target whole _array.column
        _array.edges _array.lend _array.pointer _array.source""",
    "PerPE": "is_literal",
    "Team": "handles pool",
    "Result": "summary",
    "Timing": "of",
}


def _path_of(owner: type, name: str) -> str:
    for base in owner.__mro__:
        for entry in RELEASED.get(base.__name__, "").split():
            if entry.rpartition(".")[2] == name:
                return entry if "." in entry else f"_{entry}"
    raise AttributeError(f"{owner.__name__!r} object has no attribute {name!r}", name=name)


class _KeepsReleasedClassNames(type):
    def __getattr__(cls, name: str) -> Any:
        path = _path_of(cls, name)
        return getattr(cls, path, property(operator.attrgetter(path)))


class KeepsReleasedNames(metaclass=_KeepsReleasedClassNames):
    """A public class that answers to its names in `RELEASED`."""

    if not TYPE_CHECKING:  # or any misspelt name would pass the type checker

        def __getattr__(self, name: str) -> Any:
            return operator.attrgetter(_path_of(type(self), name))(self)
