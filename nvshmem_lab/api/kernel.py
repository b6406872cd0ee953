"""A kernel, and the ways to launch it."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from ..compiler.frontend.signatures import Parameter, Signature, unqualified
from ..errors import ArgumentError
from ..runtime.builds import BuildVariants
from ..runtime.launch.arguments import what_to_pass
from ..runtime.launch.geometry import Extent, Geometry, PerPeGeometry, geometry_of
from ..runtime.launch.options import LaunchOptions
from ..runtime.launch.steps import LaunchStep
from ..runtime.running import run_steps, time_steps
from ..support.compatibility import KeepsReleasedNames
from ..views.common.tables import Table
from .handles import PoolHandle
from .recent_steps import RecentSteps
from .records import Records, changed_options
from .result import Result, result_of
from .timing import Timing

if TYPE_CHECKING:
    from ..compiler.binaries.resources import Resources
    from ..views.sass import Sass
    from .profile import Profile

_DEFAULT_OPTIONS = LaunchOptions()
_NOT_EXPORTED = ("watch", "trace", "check", "seeds", "delivery")


class Kernel(KeepsReleasedNames):
    """A `__global__` function. Launch it with `kernel[grid, block](…)`, or `[grid, block, shared]`.

    `module` is the `Module` that it came from.
    """

    def __init__(self, module: Any, signature: Signature) -> None:
        self.module = module
        self._signature = signature
        self._builds: BuildVariants = module._builds
        self._recent_steps: RecentSteps = module._recent_steps

    @property
    def name(self) -> str:
        return self._signature.name

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return self._signature.parameters

    @property
    def ptx(self) -> str:
        """That of the kernel's whole module."""
        return self._builds.plain.program.ptx

    @functools.cached_property
    def sass(self) -> Sass:
        """Its machine code, with source lines. That is a `str`, and needs no GPU."""
        from ..compiler.binaries.sass import listing
        from ..views.sass import Sass

        return Sass._of(listing(self._builds.plain.program, self.name))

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
            shape = (shape, self._signature.block, self._signature.shared)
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
        return f"<Kernel {self._signature}>"

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        program, names = self._builds.plain.program, ", ".join(p.name for p in self.parameters)
        setting = str(program.format)
        if program.uses_nvshmem:
            setting = f"NVSHMEM, {program.build} build, {setting}"
        rows = [[p.name, p.c_type, what_to_pass(p)] for p in self.parameters]
        shape = "grid" if self._signature.takes_grid_alone else "grid, block"
        usage = f"Launch it with {unqualified(self.name)}[{shape}]({names})"
        return Table(self.name, setting, ["parameter", "type", "takes"], rows, [usage]).forms()

    @property
    def _module_pool(self) -> PoolHandle:
        pool: PoolHandle = self.module._pool
        return pool

    def _takes_grid_alone(self, shape: Any) -> bool:
        """Triton and cuTile choose the block, so there a tuple of numbers is one grid."""
        return self._signature.takes_grid_alone and not (
            isinstance(shape, tuple) and any(isinstance(n, tuple) for n in shape)
        )

    @functools.cached_property
    def _resources(self) -> Resources:
        from ..compiler.binaries.resources import resources

        return resources(
            self._builds.plain.program.cubin, self._builds.plain.program.symbol(self.name)
        )


class Launcher(KeepsReleasedNames):
    """A kernel with its grid and block. Call it with the kernel's arguments."""

    def __init__(
        self, kernel: Kernel, geometry: Geometry | PerPeGeometry, settings: LaunchOptions
    ) -> None:
        self._kernel, self._geometry, self._settings = kernel, geometry, settings

    def options(self, **options: Any) -> Launcher:
        """The same launch, with other options.

        timeout: the seconds after which the launch is stopped. By default there is no limit.
        check: look for races and mismatched calls, under NVSHMEM's memory model.
        seed: picks the order in which a check runs the PEs.
        seeds: check so many schedules, from `seed` on, each from the same initial data.
        delivery: with "late", transfers on the CPU land as late as NVSHMEM's model allows.
        trace: record the NVSHMEM calls in `result.trace`.
        trace_capacity: how many calls of each PE a trace keeps for its timeline.
        watch: variables to record at lines, as in {12: ["i", "sum"]}, in `result.watched`. With
            "fault", a fault on the CPU shows those of its thread.
        watch_capacity: how many rows of each PE a watched line keeps.
        reset: arrays to zero before the launch, and so before each repeat of `time`.
        repeats, warmup: how many launches `time` measures, and how many it makes before those.
        inline: whether `time` and `profile` take the full build, or else the kernel as compiled.
        profile_pe: the PE that `profile` measures.
        """
        return Launcher(self._kernel, self._geometry, changed_options(self._settings, options))

    def __call__(self, /, *arguments: Any, **named: Any) -> Result:
        records = Records()
        step = self._step(records, arguments, named)
        run = functools.partial(run_steps, step.session, [step], self._settings)
        return result_of(run, records, step.session.backend.name)

    def time(self, /, *arguments: Any, **named: Any) -> Timing:
        """Launch it again and again, with a barrier before each, and measure the kernel alone."""
        step = self._step(Records(), arguments, named)
        return Timing._measured(*time_steps(step.session, [step], self._settings))

    def profile(self, /, *arguments: Any, **named: Any) -> Profile:
        """Nsight Compute's main figures for one PE. It runs on copies of the arguments."""
        from ..runtime.profiling.runner import profile_step
        from .profile import Profile

        return Profile(profile_step(self._step(Records(), arguments, named), self._settings))

    def export(self, folder: str | os.PathLike[str], /, *arguments: Any, **named: Any) -> Path:
        """Write the launch as a stand-alone program, with the values that its arrays have now."""
        from ..export.folder import export_steps, folder_path

        self._settings.refuse(_NOT_EXPORTED, "exported", "the program has only your own code")
        path, step = folder_path(folder), self._step(Records(), arguments, named)
        return export_steps(step.session, [step], path, step.label, self._settings.reset)

    def __repr__(self) -> str:
        return f"<{self._kernel.name}{self._geometry}, not yet called>"

    def _step(
        self, records: Records, arguments: Sequence[Any], named: Mapping[str, Any], stream: int = 0
    ) -> LaunchStep:
        kernel, positional = self._kernel, [records.of(value) for value in arguments]
        by_name = {name: records.of(value) for name, value in named.items()}
        session = kernel._module_pool._session
        return kernel._recent_steps.step_for(
            session, kernel.name, self._geometry, positional, by_name, stream, records
        )


class KernelTemplate:
    """A kernel template. Pick an instance first: `scale["float", 4][grid, block](…)`."""

    def __init__(self, module: Any, name: str) -> None:
        self.module = module
        self.name = name

    def __getitem__(self, arguments: Any) -> Kernel:
        parts = arguments if isinstance(arguments, tuple) else (arguments,)
        kernel: Kernel = self.module[f"{self.name}<{', '.join(map(_template_argument, parts))}>"]
        return kernel

    def __repr__(self) -> str:
        return f"<KernelTemplate {self.name}>"


def _template_argument(value: object) -> str:
    if isinstance(value, type):
        return value.__name__
    return str(value).lower() if isinstance(value, bool) else str(value)
