"""A submission's operations, as the grids that the runtime's scheduler takes."""

from __future__ import annotations

import ctypes
import math
import mmap
import struct
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from ....support.sizes import round_up
from ...contract import Launch, Memcpy, Memset, Operation, Pointer, StreamBarrier, resolved
from ...streams import Schedule
from ..arena import address_of, private_memory
from ..code import DYNAMIC, KernelCode, ObjectCode
from ..layout import STRUCTS, C, size_of
from .loaded import LoadedCode, Runtime

MAX_SHARED = 227 << 10
# As many blocks can be resident as on an H100, memory permitting.
_MULTIPROCESSORS, _BLOCKS_EACH, _THREADS_EACH = 132, 32, 2048
_BLOCK_MEMORY = 2 << 30
_KEPT_BLOCK_MEMORY = 8 << 20
_ONE = (1, 1, 1)


class StepCode(NamedTuple):
    """What reports need of an operation: the code that it runs, and how that was launched."""

    program: ObjectCode
    launch: Launch


def shared_bytes(program: ObjectCode, dynamic: int) -> int:
    ends = (
        each.offset + (dynamic if each.size == DYNAMIC else each.size) for each in program.shared
    )
    return round_up(max(ends, default=0), 64)


def block_bytes(program: ObjectCode, kernel: KernelCode, threads: int, dynamic: int) -> int:
    """See `make_block` in the runtime."""
    stacks = kernel.stack_size * (threads if kernel.suspends else 1)
    header = round_up(size_of("Block"), 64) + (5 + kernel.saved_size) * round_up(threads, 32)
    return round_up(header + shared_bytes(program, dynamic) + stacks, 64)


def resident_blocks(program: ObjectCode, kernel: KernelCode, threads: int, dynamic: int) -> int:
    each = min(_BLOCKS_EACH, _THREADS_EACH // round_up(threads, 32))
    return min(
        _MULTIPROCESSORS * each, _BLOCK_MEMORY // block_bytes(program, kernel, threads, dynamic)
    )


class StreamMemory:
    """Room for the blocks of each of a PE's streams. It costs nothing until it is touched."""

    def __init__(self) -> None:
        self._memories: dict[int, tuple[mmap.mmap, int]] = {}

    def address(self, stream: int) -> int:
        if stream not in self._memories:
            memory = private_memory(C.WORKSPACE_BYTES + _BLOCK_MEMORY)
            self._memories[stream] = memory, address_of(memory)
        return self._memories[stream][1]

    def release(self) -> None:
        for memory, _ in self._memories.values():
            memory.madvise(mmap.MADV_DONTNEED)


class Grids:
    """A `Grid` record for each operation, with the memory that those point to."""

    def __init__(
        self,
        operations: Sequence[Operation],
        modules: Mapping[int, LoadedCode],
        runtime: Runtime,
        memory: StreamMemory,
        address_of_pointer: Callable[[Pointer], int],
    ) -> None:
        self.operations, self.runtime = operations, runtime
        self.records = (STRUCTS.Grid * len(operations))()
        self.steps: list[StepCode | None] = []
        self._kept: list[Any] = []
        templates: dict[object, Any] = {}
        awaited, blocks = Schedule(operations).awaited, 0
        for index, operation in enumerate(operations):
            code = modules[operation.module] if type(operation) is Launch else runtime
            launch = self._as_launch(operation)
            self.steps.append(StepCode(code.program, launch) if launch else None)
            if launch:
                key = code, launch.symbol, launch.grid, launch.block, launch.shared
                if key not in templates:
                    templates[key] = self._template(*key)
                self.records[index] = templates[key]
                self._pass_arguments(self.records[index], code, launch, address_of_pointer)
            grid = self.records[index]
            grid.step, grid.stream, grid.first_block = index, operation.stream, blocks
            grid.memory = memory.address(operation.stream)
            blocks += math.prod(launch.grid) if launch else 0
            if index in awaited:
                grid.awaited = ctypes.addressof(self.records[awaited[index]])
        self.block_count = blocks
        self._is_large = any(
            g.most_resident * g.block_size > _KEPT_BLOCK_MEMORY for g in self.records
        )

    @property
    def took_much_memory(self) -> bool:
        taken = (grid.blocks_made * grid.block_size for grid in self.records)
        return self._is_large and max(taken) > _KEPT_BLOCK_MEMORY

    def _as_launch(self, operation: Operation) -> Launch | None:
        """The runtime has a kernel for each operation but a wait."""
        if type(operation) is Launch:
            return operation
        if type(operation) is StreamBarrier:
            return _step_launch("barrier")
        if type(operation) is Memcpy:
            return _step_launch("copy", operation.destination, operation.source, operation.nbytes)
        if type(operation) is Memset:
            self._kept.append(pattern := bytearray(operation.pattern))
            place = address_of(pattern), len(pattern)
            return _step_launch("fill", operation.destination, operation.nbytes, *place)
        return None

    def _pass_arguments(
        self,
        grid: Any,
        code: LoadedCode | Runtime,
        launch: Launch,
        address_of_pointer: Callable[[Pointer], int],
    ) -> None:
        parameters = bytearray()
        offsets = code.program.kernels[launch.symbol].parameter_offsets
        for offset, argument in zip(offsets, launch.arguments, strict=True):
            parameters += bytes(offset - len(parameters)) + resolved(argument, address_of_pointer)
        parameters += bytes(16)  # the compiler may load a struct's last member with its padding
        self._kept.append(parameters)
        grid.parameters, grid.parameter_bytes = address_of(parameters), len(parameters)

    def _template(
        self, code: LoadedCode | Runtime, symbol: str, size: Any, block: Any, shared: int
    ) -> Any:
        """The part of a record that launches of one kernel and shape have in common."""
        program, threads = code.program, math.prod(block)
        kernel = program.kernels[symbol]
        sizes = [(v.offset, shared if v.size == DYNAMIC else v.size) for v in program.shared]
        self._kept.append(variables := (STRUCTS.SharedVariable * len(sizes))(*sizes))
        return STRUCTS.Grid(
            size=size,
            block=block,
            threads=threads,
            run_block=code.library.address(kernel.entry),
            suspends=kernel.suspends,
            dynamic_size=shared,
            stack_size=kernel.stack_size,
            saved_size=kernel.saved_size,
            shared_size=shared_bytes(program, shared),
            uses_shared=bool(kernel.static_shared or shared),
            shared_variables=ctypes.addressof(variables),
            shared_count=len(sizes),
            block_size=block_bytes(program, kernel, threads, shared),
            most_resident=resident_blocks(program, kernel, threads, shared),
        )


def _step_launch(name: str, *values: Pointer | int) -> Launch:
    arguments = tuple(struct.pack("<Q", each) if isinstance(each, int) else each for each in values)
    return Launch(0, f"step_{name}", _ONE, _ONE, 0, False, arguments)
