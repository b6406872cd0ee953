"""A program on a pool."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from ..backends.contract import CheckingBackend
from ..compiler.compiled import CompiledProgram
from ..compiler.frontend.signatures import Kernels, is_same_name
from ..compiler.traced import TracedProgram
from ..errors import CompileError
from ..runtime.session import Loaded, Session
from .kernel import Kernel, KernelTemplate
from .variables import Variables

if TYPE_CHECKING:
    from .pool import Pool


class Build:
    """One build of a source, as each pool has it. It shares the variables of the `first`."""

    def __init__(self, program: CompiledProgram, first: Build | None = None) -> None:
        self.program, self.first = program, first
        self.loaded: weakref.WeakKeyDictionary[Session, Loaded] = weakref.WeakKeyDictionary()

    def on(self, session: Session) -> Loaded:
        if session not in self.loaded:
            first = self.first.on(session) if self.first else None
            self.loaded[session] = session.prepare(self.program, first)
        return self.loaded[session]


class Module:
    """`module["shift"]` is a kernel, and `module["scale<float, 4>"]` builds a template's instance.

    It asks for its pool at every launch, so a notebook's modules follow the notebook's pool.
    """

    def __init__(
        self, program: CompiledProgram, get_pool: Callable[[], Pool], first: Build | None = None
    ) -> None:
        self.program = program
        self._get_pool = get_pool
        self._build = Build(program, first)
        self._checked: weakref.WeakKeyDictionary[Session, Loaded] = weakref.WeakKeyDictionary()
        self._instances: dict[str, Module] = {}
        self._full: Module | None = None
        self._traced: Module | None = None
        self._retirement = ""

    @property
    def pool(self) -> Pool:
        if self._retirement:
            raise CompileError(self._retirement)
        return self._get_pool()

    @property
    def kernels(self) -> Kernels:
        return self.program.kernels

    @property
    def variables(self) -> Variables:
        """Its `__device__` and `__constant__` variables, which all builds of the source share."""
        return Variables(self)

    @property
    def first_build(self) -> Build:
        return self._build.first or self._build

    def loaded_on(self, session: Session) -> Loaded:
        if (loaded := self._build.loaded.get(session)) is None:
            loaded = self._build.on(session)
            # An edit of a kernel that has been timed will be timed too.
            if (
                not session.timed_kernels.isdisjoint(self.kernels)
                and (full := self.program.in_full_build()) is not self.program
            ):
                build = functools.partial(session.prepare, full, loaded.first or loaded)
                session.prefetcher.request(build)
        return loaded

    def checked_on(self, session: Session, backend: CheckingBackend) -> Loaded:
        if session not in self._checked:
            loaded = self.loaded_on(session)
            executable = backend.prepare_checked(loaded.program)
            self._checked[session] = Loaded(0, loaded.program, executable, loaded.first or loaded)
        return self._checked[session]

    def load(self) -> None:
        """Build and load it now rather than at the first launch."""
        session = self.pool.session
        session.load(self.loaded_on(session))

    def retire(self, reason: str) -> None:
        """From now on its kernels raise, with this message."""
        self._retirement = reason
        self._build.loaded.clear()
        self._checked.clear()
        self._full = self._traced = None
        for instance in self._instances.values():
            instance.retire(reason)

    def in_full_build(self) -> Module:
        """The same source with NVSHMEM's calls inlined."""
        if self._retirement:
            raise CompileError(self._retirement)
        if self._full is None:
            if (program := self.program.in_full_build()) is self.program:
                return self
            self._full = Module(program, self._get_pool, self.first_build)
        return self._full

    def in_traced_build(self) -> Module:
        """The same source with its NVSHMEM calls recorded."""
        if self._traced is None:
            self._traced = Module(TracedProgram(self.program), self._get_pool, self.first_build)
        return self._traced

    def template(self, name: str) -> KernelTemplate:
        return KernelTemplate(self, name)

    def __getitem__(self, name: str) -> Kernel:
        template, is_instance, _ = str(name).partition("<")
        is_template = any(is_same_name(known, template) for known in self.kernels.templates)
        if name in self.kernels or not (is_instance and is_template):
            return Kernel(self, self.kernels[name])
        if self._retirement:
            raise CompileError(self._retirement)
        key = "".join(name.split())
        if key not in self._instances:
            full_name = next(t for t in self.kernels.templates if is_same_name(t, template))
            program = self.program.instantiate(full_name + name[len(template) :])
            self._instances[key] = Module(program, self._get_pool, self.first_build)
        return self._instances[key][name]

    def __contains__(self, name: object) -> bool:
        return name in self.kernels

    def __iter__(self) -> Iterator[str]:
        return iter(self.kernels)

    def _ipython_key_completions_(self) -> list[str]:
        return list(self)

    def __repr__(self) -> str:
        return repr(self.program).replace("<Program", "<Module", 1)
