"""The steps that can be queued on a stream. A single launch is a list of one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from ...compiler.frontend.signatures import Signature
from ...errors import ArgumentError
from ..arrays import HeapArray
from ..builds import BuildVariants
from ..session import Session
from .arguments import Binder, by_name
from .bindings import Binding, ByValue, Symmetric
from .geometry import Geometry, PerPeGeometry

_IMMUTABLE = {HeapArray, int, float, bool}
_WITHOUT_OUTPUT = {Symmetric, ByValue}


class LaunchStep:
    """A kernel with its arguments, which are checked at once. `shapes` has each PE's geometry."""

    kind: ClassVar[Literal["launch"]] = "launch"

    def __init__(
        self,
        session: Session,
        builds: BuildVariants,
        name: str,
        geometry: Geometry | PerPeGeometry,
        positional: Sequence[Any],
        named: Mapping[str, Any],
        stream: int = 0,
    ) -> None:
        self.builds, self.geometry, self.stream = builds, geometry, stream
        self.signature: Signature = builds.plain.on(session).program.kernels[name]
        self.label = f"{self.signature.name}{geometry}"
        self.shapes = geometry.on_each(session.backend.pes)
        self.values = by_name(self.signature, positional, named)
        self.session = session
        self._bind()

    @property
    def is_python(self) -> bool:
        """Whether the kernel's source lines are Python."""
        return self.signature.language != "CUDA"

    @property
    def is_reusable(self) -> bool:
        """Whether the same objects would make the same step again, and it keeps no run's output."""
        return (
            type(self.geometry) is Geometry
            and _IMMUTABLE.issuperset(map(type, self.values.values()))
            and _WITHOUT_OUTPUT.issuperset(map(type, self._arguments))
        )

    def current_arguments(self) -> list[Binding]:
        """A binding for each of the kernel's parameters."""
        if self._has_teams:  # new workers give a team new handles
            self._bind()
        return self._arguments

    def _bind(self) -> None:
        binder = Binder(self.session)
        self._arguments = binder.arguments(self.signature, self.values, *self.geometry.largest())
        self._has_teams = binder.has_met_team


@dataclass(frozen=True)
class FillStep:
    """Sets every element of an array. `value` is the `pattern` as text."""

    array: HeapArray
    pattern: bytes
    value: str
    stream: int
    kind: ClassVar[Literal["fill"]] = "fill"

    @property
    def label(self) -> str:
        return f"fill with {self.value}"


@dataclass(frozen=True)
class CopyStep:
    """Copies one array to another, within each PE."""

    destination: HeapArray
    source: HeapArray
    stream: int
    kind: ClassVar[Literal["copy"]] = "copy"
    label: ClassVar = "copy"

    def __post_init__(self) -> None:
        to, source = self.destination, self.source
        if (to.dtype, to.shape) != (source.dtype, source.shape):
            raise ArgumentError(
                f"copy needs arrays of one dtype and shape, not {to.dtype}{list(to.shape)} and "
                f"{source.dtype}{list(source.shape)}"
            )
        if to.overlaps(source):
            raise ArgumentError("copy needs arrays that do not overlap")


@dataclass(frozen=True)
class BarrierStep:
    """Holds a stream until every PE has reached it, and their earlier puts have arrived."""

    stream: int
    kind: ClassVar[Literal["barrier"]] = "barrier"
    label: ClassVar = "barrier"


@dataclass(frozen=True)
class WaitStep:
    """Holds a stream until the stream `on` has done what it has been given so far."""

    stream: int
    on: int
    kind: ClassVar[Literal["wait"]] = "wait"

    @property
    def label(self) -> str:
        return f"wait for stream {self.on}"


Step = LaunchStep | FillStep | CopyStep | BarrierStep | WaitStep
