"""A compiled program to machine code. It runs once, in the notebook's process, and is cached."""

from __future__ import annotations

import functools
import pickle
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from ....compiler.frontend.translation import Translation
from ....compiler.frontend.unit import Unit
from ....compiler.program import translate_source
from ....compiler.ptx.parser import parse
from ....compiler.toolchain.cache import cache_key, user_cache
from ....compiler.toolchain.compilers import compiler_named
from ....compiler.toolchain.release import code_digest, fingerprint
from ....support.notices import progress
from ....support.places import Place
from .. import instructions, machine  # noqa: F401 (importing them registers the instructions)
from ..code import CpuCode, ObjectCode
from ..layout import RUNTIME_FOLDER
from ..lowering.analysis import RUNTIME_STACK, ModuleAnalysis
from ..lowering.conventions import HOST_FRAME
from ..lowering.hopper import ANY_ENTRY
from ..lowering.matrices import without_matrix_moves
from ..lowering.module import ModuleLowering
from ..lowering.multimem import without_multimem
from ..lowering.variables import RESERVED


def build_program(translation: Translation, unit: Unit, is_checked: bool) -> ObjectCode:
    kernels = translation.kernels.values()
    pointers = {
        kernel.symbol: [each.is_pointer or each.may_be_pointer for each in kernel.parameters]
        for kernel in kernels
    }
    # Triton's shared memory is its compiler's, which has many threads store the same value there.
    is_triton = any(kernel.language == "Triton" for kernel in kernels)
    return build_ptx(translation.ptx, pointers, unit, is_checked, ignores_shared_races=is_triton)


def build_ptx(
    ptx: str,
    pointers: Mapping[str, Sequence[bool]],
    unit: Unit,
    is_checked: bool,
    ignores_shared_races: bool = False,
) -> ObjectCode:
    """`pointers` has each kernel to build, and which of its parameters are known to be pointers."""

    def build() -> ObjectCode:
        module = parse(
            without_multimem(without_matrix_moves(ptx)),
            lambda name: unit.file_named(name) is not None,
        )
        module.variables[RESERVED.name] = RESERVED
        kernels = [module.functions[symbol] for symbol in pointers]
        names = {
            declared.name
            for kernel, kinds in zip(kernels, pointers.values(), strict=True)
            for declared, is_pointer in zip(kernel.parameters, kinds, strict=False)
            if is_pointer
        }
        analysis = ModuleAnalysis(
            module,
            [kernel.name for kernel in kernels],
            names,
            is_runtime=False,
            is_checked=is_checked,
            ignores_shared_races=ignores_shared_races,
        )
        lowering = ModuleLowering(analysis)
        return ObjectCode(
            machine_code=machine.compile_ir(lowering.text),
            kernels={kernel.name: lowering.kernel(kernel) for kernel in kernels},
            variables=analysis.variables.initial_values(),
            shared=analysis.variables.shared,
            sites=list(analysis.sites),
            exports=[],
            lacking=tuple(analysis.lacking),
            has_clusters=analysis.has_clusters,
            needs_hopper_runtime=any(ANY_ENTRY in each for each in analysis.callees.values()),
        )

    files = [file.name for file in unit.files]
    return _cached(build, ptx, files, pointers, is_checked, ignores_shared_races)


def with_runtime(program: ObjectCode, is_checked: bool) -> CpuCode:
    return CpuCode(program, build_runtime(is_checked, program.needs_hopper_runtime))


@functools.cache
def build_runtime(is_checked: bool, for_hopper: bool = False) -> ObjectCode:
    what = ("checker" if is_checked else "runtime") + (
        " for Hopper's instructions" if for_hopper else ""
    )

    @progress(f"Building the CPU backend's {what}. This happens once.")
    def build() -> ObjectCode:
        source = RUNTIME_FOLDER / "runtime.cu"
        module = parse(
            translate_source(
                source, {"defines": {"CHECKED": is_checked, "HOPPER": for_hopper}}
            ).ptx,
            lambda name: False,
        )
        roots = [
            name for name in module.functions if name.startswith(("call_", "native_", "step_"))
        ]
        lowering = ModuleLowering(
            ModuleAnalysis(module, roots, set(), is_runtime=True, is_checked=False)
        )
        assert not lowering.analysis.lacking, lowering.analysis.lacking
        assert max(lowering.frames.values()) <= HOST_FRAME
        assert all(
            lowering.depth(name) <= RUNTIME_STACK for name in roots if name.startswith("call_")
        )
        steps = [name for name in roots if name.startswith("step_")]
        exports = [name.replace("native_", "nvlab_") for name in roots if name not in steps]
        kernels = {name: lowering.kernel(module.functions[name]) for name in steps}
        return ObjectCode(machine.compile_ir(lowering.text), kernels, [], [], [], exports)

    return _cached(build, "runtime", is_checked, for_hopper)


def _cached(build: Callable[[], ObjectCode], *inputs: object) -> ObjectCode:
    key = cache_key("cpu", _own_version(), *inputs)
    # The cache is private to its user, and holds machine code as it is.
    code: ObjectCode = pickle.loads(user_cache().fetch(key, lambda: (pickle.dumps(build()),))[0])
    return code


@functools.cache
def _own_version() -> str:
    here = Path(__file__).parents[1]
    files = sorted(path for path in here.rglob("*") if path.suffix in (".py", ".h", ".cu", ".cuh"))
    outside = (fingerprint(), code_digest(Place), compiler_named("nvrtc").identity())
    return cache_key(machine.describe_host(), outside, *(path.read_bytes() for path in files))
