"""A program on a pool."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator

from ..compiler.frontend.signatures import Kernels, is_same_name
from ..compiler.program_base import Program
from ..runtime.builds import Build, BuildVariants
from ..runtime.session import Loaded, Session
from ..support.compatibility import KeepsReleasedNames
from .handles import PoolHandle
from .kernel import Kernel, KernelTemplate
from .recent_steps import RecentSteps
from .variables import Variables


class Module(KeepsReleasedNames):
    """A program on a pool. `module["shift"]` is a kernel, as is `module["scale<float, 4>"]`.

    It asks for its pool at every launch, so a notebook's modules follow the notebook's pool.
    """

    def __init__(self, program: Program, get_pool: Callable[[], PoolHandle]) -> None:
        self.program = program
        self._get_pool = get_pool
        self._builds = BuildVariants(Build(program._compiled))
        self._instances: dict[str, Module] = {}

    @property
    def kernels(self) -> Kernels:
        """Each kernel's signature, by name."""
        return self.program.kernels

    @property
    def variables(self) -> Variables:
        """Its `__device__` and `__constant__` variables, which all builds of the source share."""
        return Variables(self._builds.plain, self._get_pool)

    def __getitem__(self, name: str) -> Kernel:
        template, is_instance, _ = str(name).partition("<")
        known = [each for each in self.kernels.templates if is_same_name(each, template)]
        if name in self.kernels or not (is_instance and known):
            return Kernel(self, self.kernels[name])
        self._builds.plain.require_current()
        key = "".join(name.split())
        if key not in self._instances:
            program = self.program._compiled.instantiate(known[0] + name[len(template) :])
            self._instances[key] = self._holding(self._builds.plain.further(program))
        return self._instances[key][name]

    def __contains__(self, name: object) -> bool:
        return name in self.kernels

    def __iter__(self) -> Iterator[str]:
        return iter(self.kernels)

    def _ipython_key_completions_(self) -> list[str]:
        return list(self)

    def __repr__(self) -> str:
        return repr(self.program).replace("<Program", "<Module", 1)

    @property
    def _pool(self) -> PoolHandle:
        self._builds.plain.require_current()
        return self._get_pool()

    @functools.cached_property
    def _recent_steps(self) -> RecentSteps:
        return RecentSteps(self._builds)

    def _prepare(self) -> None:
        """Build it for its pool, whose workers may still be starting."""
        self._loaded_on(self._pool._session)

    def _load(self) -> None:
        """Build and load it now rather than at the first launch."""
        session = self._pool._session
        session.load(self._loaded_on(session))

    def _loaded_on(self, session: Session) -> Loaded:
        return self._builds.plain.on(session)

    def _checked_on(self, session: Session, backend: object = None) -> Loaded:
        return self._builds.plain.on(session, is_checked=True)

    def _retire(self, reason: str) -> None:
        """From now on its kernels raise, with this message."""
        self._builds.retire(reason)
        for instance in self._instances.values():
            instance._retire(reason)

    def _template(self, name: str) -> KernelTemplate:
        return KernelTemplate(self, name)

    def _in_full_build(self) -> Module:
        return self._holding(self._builds.full)

    def _in_traced_build(self) -> Module:
        return self._holding(self._builds.traced)

    def _holding(self, build: Build) -> Module:
        build.require_current()
        if build is self._builds.plain:
            return self
        module = Module(Program(build.program), self._get_pool)
        module._builds = BuildVariants(build)
        return module
