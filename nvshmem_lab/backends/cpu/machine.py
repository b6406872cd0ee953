"""LLVM: from IR to an object file in the notebook's process, and into memory in a worker."""

from __future__ import annotations

import functools
import threading

import llvmlite.binding as llvm

from ...compiler.toolchain.compilers import ToolOutput
from ...compiler.toolchain.steps import run_step

# More IR than this takes over a second to compile.
_LONG_IR = 500_000

_lock = threading.Lock()


def describe_host() -> str:
    """Machine code is good for any host with the same description."""
    return f"{llvm.llvm_version_info} {llvm.get_process_triple()} {_cpu()}"


def compile_ir(text: str) -> bytes:
    return run_step(functools.partial(_compile, text), is_slow=len(text) > _LONG_IR).code


def _compile(text: str) -> ToolOutput:
    with _lock, llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        machine = _shared_machine()
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        # NVVM has unrolled what is worth it, and bounds checks rule out vectors.
        tuning = llvm.create_pipeline_tuning_options(speed_level=1)
        tuning.loop_unrolling = tuning.loop_vectorization = tuning.slp_vectorization = False
        with tuning, llvm.create_pass_builder(machine, tuning) as builder:
            passes = builder.getModulePassManager()
            passes.run(module, builder)
            # `close` finds a base class's empty `_dispose` first, and would leak every pass.
            llvm.NewPassManager._dispose(passes)
            passes.detach()
        return ToolOutput(bytes(machine.emit_object(module)), "")


class Library:
    """An object file in memory. What it `imports` comes from another, and the rest from libc."""

    def __init__(self, machine_code: bytes, imports: dict[str, int] | None = None) -> None:
        machine = _new_machine()
        for name, address in (imports or {}).items():
            llvm.add_symbol(name, address)
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(machine_code))
        self._engine.finalize_object()

    def address(self, name: str) -> int:
        return int(self._engine.get_function_address(name))

    def close(self) -> None:
        self._engine.close()


@functools.cache
def _cpu() -> tuple[str, str]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def _new_machine() -> llvm.TargetMachine:
    name, features = _cpu()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    # The loader may put an object's code and its constants any distance apart.
    return target.create_target_machine(name, features, opt=1, reloc="static", codemodel="large")


_shared_machine = functools.cache(_new_machine)
