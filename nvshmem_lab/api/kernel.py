"""A kernel, and the ways to launch it."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from ..backends.choice import as_checking
from ..compiler.frontend.signatures import Parameter, Signature, unqualified
from ..errors import ArgumentError
from ..runtime.launch.arguments import bind, what_to_pass
from ..runtime.launch.execution import Builds, launch
from ..runtime.launch.geometry import Extent, Geometry, PerPeGeometry, geometry_of
from ..runtime.launch.options import LaunchOptions
from ..views.common.tables import Table
from .result import Result
from .timing import Timing

if TYPE_CHECKING:
    from ..compiler.binaries.resources import Resources
    from .module import Module

_DEFAULT_OPTIONS = LaunchOptions()


class Kernel:
    """Launch it with `kernel[grid, block](arguments)`, or `kernel[grid, block, shared](…)`."""

    def __init__(self, module: Module, signature: Signature) -> None:
        self.module = module
        self.signature = signature

    @property
    def name(self) -> str:
        return self.signature.name

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return self.signature.parameters

    @property
    def ptx(self) -> str:
        """That of the kernel's whole module."""
        return self.module.program.ptx

    @property
    def registers(self) -> int:
        """How many a thread takes on a GPU, with the functions that it calls."""
        return self._resources.registers

    @property
    def shared_bytes(self) -> int:
        """A block's static shared memory."""
        return self._resources.shared_bytes

    @property
    def local_bytes(self) -> int | None:
        """A thread's stack, spills included. None where recursion leaves it unknown."""
        return self._resources.local_bytes

    def __getitem__(self, shape: Any) -> Launcher:
        if self._takes_grid_alone(shape):
            shape = (shape, self.signature.block, self.signature.shared)
        if not isinstance(shape, tuple) or len(shape) not in (2, 3):
            raise ArgumentError(
                f"a launch is {unqualified(self.name)}[grid, block] or [grid, block, shared], "
                f"not [{shape!r}]"
            )
        return Launcher(self, geometry_of(*shape), _DEFAULT_OPTIONS)

    def launch(
        self, *arguments: Any, grid: Extent = 1, block: Extent = 1, shared: int = 0, **options: Any
    ) -> Result:
        """Kernel arguments go by position. The options are those of `Launcher.options`."""
        is_default = type(block) is type(shared) is int and (block, shared) == (1, 0)
        is_own = is_default and self._takes_grid_alone(grid)
        return self[grid if is_own else (grid, block, shared)].options(**options)(*arguments)

    def __call__(self, *arguments: Any, **named: Any) -> NoReturn:
        raise ArgumentError(f"give a grid and a block first: {unqualified(self.name)}[1, 32](…)")

    def __repr__(self) -> str:
        return f"<Kernel {self.signature}>"

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        program, names = self.module.program, ", ".join(p.name for p in self.parameters)
        setting = f"NVSHMEM, {program.build} build, " * program.uses_nvshmem + program.format
        rows = [[p.name, p.c_type, what_to_pass(p)] for p in self.parameters]
        shape = "grid" if self.signature.takes_grid_alone else "grid, block"
        usage = f"Launch it with {unqualified(self.name)}[{shape}]({names})"
        return Table(self.name, setting, ["parameter", "type", "takes"], rows, [usage]).forms()

    def _takes_grid_alone(self, shape: Any) -> bool:
        """Triton and cuTile choose the block, so there a tuple of numbers is one grid."""
        return self.signature.takes_grid_alone and not (
            isinstance(shape, tuple) and any(isinstance(n, tuple) for n in shape)
        )

    @functools.cached_property
    def _resources(self) -> Resources:
        from ..compiler.binaries.resources import resources

        return resources(self.module.program.cubin, self.module.program.symbol(self.name))


@dataclasses.dataclass(frozen=True, repr=False)
class Launcher:
    """A kernel with its grid and block. Call it with the kernel's arguments."""

    kernel: Kernel
    geometry: Geometry | PerPeGeometry
    settings: LaunchOptions

    def options(self, **options: Any) -> Launcher:
        """The same launch, with other options.

        timeout: the seconds after which the launch is stopped. By default there is no limit.
        check: look for races and mismatched calls, under NVSHMEM's memory model.
        seed: picks the order in which a check runs the PEs.
        trace: record the NVSHMEM calls in `result.trace`.
        trace_capacity: how many calls of each PE a trace keeps for its timeline.
        reset: arrays to zero before the launch, and so before each repeat of `time`.
        repeats, warmup: how many launches `time` measures, and how many it makes before those.
        inline: whether `time` takes the full build, or else the kernel as it was compiled.
        """
        return Launcher(self.kernel, self.geometry, self.settings.changed(options))

    def __call__(self, /, *arguments: Any, **named: Any) -> Result:
        is_checked = self.settings.check or self.kernel.module.pool.check
        return self._launch(arguments, named, is_checked)

    def time(self, /, *arguments: Any, **named: Any) -> Timing:
        """Launch it again and again, with a barrier before each, and measure the kernel alone."""
        module, settings = self.kernel.module, self.settings
        if settings.check or module.pool.check:
            self(*arguments, **named)
        if settings.inline:
            module.pool.session.prefetcher.wait()
            module.pool.session.timed_kernels.add(self.kernel.name)
        kernel = (module.in_full_build() if settings.inline else module)[self.kernel.name]
        timed = Launcher(kernel, self.geometry, dataclasses.replace(settings, trace=False))
        run = functools.partial(timed._launch, arguments, named, is_checked=False, is_timed=True)
        return Timing.of(run, settings.warmup, settings.repeats)

    def _launch(
        self,
        arguments: Sequence[Any],
        named: Mapping[str, Any],
        is_checked: bool,
        is_timed: bool = False,
    ) -> Result:
        pool = self.kernel.module.pool
        module = self.kernel.module.loaded_on(pool.session)
        signature = module.program.kernels[self.kernel.name]
        shapes = set(self.geometry.on_each(pool.pes))
        blocks = max(shape.blocks for shape in shapes)
        threads = max(shape.blocks * shape.block_size for shape in shapes)
        bindings = bind(signature, arguments, named, pool, threads, blocks)
        for array in self.settings.reset:
            array.fill_bytes(b"\0")
        running = self.kernel.module
        builds = Builds(module)
        if self.settings.trace:
            running = running.in_traced_build()
            builds = Builds(running.loaded_on(pool.session), is_traced=True)
        if is_checked:
            if backend := as_checking(pool.session.backend):
                builds = builds._replace(checked=running.checked_on(pool.session, backend))
            else:
                pool.rehearsal.run(self, arguments, named)
        return launch(
            pool.session, builds, signature, self.geometry, bindings, self.settings, is_timed
        )

    def __repr__(self) -> str:
        return f"<{self.kernel.name}{self.geometry}, not yet called>"


class KernelTemplate:
    """Pick an instance first: `scale["float", 4][grid, block](…)`."""

    def __init__(self, module: Module, name: str) -> None:
        self.module = module
        self.name = name

    def __getitem__(self, arguments: Any) -> Kernel:
        parts = arguments if isinstance(arguments, tuple) else (arguments,)
        return self.module[f"{self.name}<{', '.join(map(_template_argument, parts))}>"]

    def __repr__(self) -> str:
        return f"<KernelTemplate {self.name}>"


def _template_argument(value: object) -> str:
    if isinstance(value, type):
        return value.__name__
    return str(value).lower() if isinstance(value, bool) else str(value)
