"""One PE as the runtime sees it: its record, its address space, and room for its blocks."""

from __future__ import annotations

import ctypes
import math
import mmap
from collections.abc import Iterable, Mapping
from typing import Any

from ....compiler.nvshmem.device_api import TEAMS
from ....support.sizes import round_up
from ...contract import Buffer, Launch, Pointer, resolved
from ..arena import STRIDE, Arena, address_of, private_memory
from ..code import DYNAMIC, KernelCode, ObjectCode
from ..layout import STRUCTS, C, offset_of, size_of, slot_base
from .loaded import LoadedCode
from .malloc import MallocHeap
from .services import Services
from .variables import VariableStore

MAX_SHARED = 227 << 10
# As many blocks can be resident as on an H100, memory permitting.
_MULTIPROCESSORS, _BLOCKS_EACH, _THREADS_EACH = 132, 32, 2048
_BLOCK_MEMORY = 2 << 30
_KEPT_BLOCK_MEMORY = 8 << 20
_PARAMETER_BYTES = 32 << 10
_HOST_FUNCTIONS = {
    "yield": "sched_yield",
    "sleep": "usleep",
    "clock": "clock_gettime",
    "move": "memmove",
}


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


class Processor:
    def __init__(
        self, rank: int, arena: Arena, variables: VariableStore, version: tuple[int, ...]
    ) -> None:
        self.variables = variables
        self._arena, self._rank = arena, rank
        self._memory = private_memory(_BLOCK_MEMORY)
        self._regions = (STRUCTS.Region * C.SLOTS).from_buffer(
            private_memory(C.SLOTS * size_of("Region"))
        )
        self._parameters, self._grid_workspace = bytearray(_PARAMETER_BYTES), bytearray(64)
        for slot, memory in [
            (C.PARAMETER_SLOT, self._parameters),
            (C.GRID_SLOT, self._grid_workspace),
        ]:
            self._regions[slot] = (slot_base(slot), len(memory), address_of(memory), False)
        self.arrays: dict[int, Buffer] = {}
        self.malloc_heap = MallocHeap(arena, rank, self._regions)
        self._variable_slots: list[int] = []
        self._variables_version = 0
        self._shared_variables: Any = None
        self._shape: object = None
        self.code: LoadedCode
        self.record = STRUCTS.Pe(
            rank=rank,
            pes=arena.pes,
            regions=ctypes.addressof(self._regions),
            peers=ctypes.addressof(arena.peers),
            must_stop=ctypes.addressof(arena.peers[rank]) + offset_of("Peer.must_stop"),
            heap_stride=STRIDE,
            memory=address_of(self._memory),
            name=f"NVSHMEM v{'.'.join(map(str, version))}".encode(),
            version=version,
        )
        for name, handle in TEAMS.items():  # all PEs are on one node
            if handle >= 0:
                self.set_team(
                    handle, range(rank, rank + 1) if "SAME_MYPE" in name else range(arena.pes)
                )
        libc = ctypes.CDLL(None)
        for field, name in _HOST_FUNCTIONS.items():
            setattr(self.record, field, ctypes.cast(libc[name], ctypes.c_void_p).value)
        reports = (self.record.fault, self.record.waiters, self.record.cautions)
        views = [
            memoryview((ctypes.c_ubyte * ctypes.sizeof(r)).from_buffer(r)).cast("B")
            for r in reports
        ]
        self._reports = [(view, bytes(len(view))) for view in views]
        self.services = Services(self.record, self.malloc_heap, self._peek)

    def prepare(self, code: LoadedCode, launch: Launch) -> None:
        self._map_variables()
        self.malloc_heap.load()
        shape = launch.symbol, launch.grid, launch.block, launch.shared
        if self._shape != shape or self.code is not code:
            self._lay_out(code, launch)
            self.code, self._shape = code, shape
        offsets, record = code.program.kernels[launch.symbol].parameter_offsets, self.record
        for offset, argument in zip(offsets, launch.arguments, strict=True):
            data = resolved(argument, self.address_of)
            self._parameters[offset : offset + len(data)] = data
        self._grid_workspace[:] = bytes(len(self._grid_workspace))
        record.blocks_made = record.blocks_started = record.resident = record.turn = 0
        record.passes_since_retiring = record.doubtful_site = 0
        record.outcome = C.RUNNING
        if launch.trace_log is not None:
            record.trace_log = self._arena.address(self._rank, launch.trace_log)
        for report, zeros in self._reports:
            report[:] = zeros

    def set_team(self, handle: int, members: range) -> None:
        """A PE knows only the teams that it is in."""
        size = len(members) if self._rank in members else 0
        self.record.teams[handle] = (members.start, members.step, size)

    def team(self, handle: int) -> range:
        members = self.record.teams[handle]
        return range(members.first, members.first + members.size * members.stride, members.stride)

    def address_of(self, pointer: Pointer) -> int:
        """From now on, kernels can use the pointer's array."""
        self._know(pointer.buffer)
        address = slot_base(C.FIRST_ARRAY_SLOT + pointer.buffer.slot) + pointer.start
        if pointer.peer is None or pointer.peer == self._rank:
            return address
        return address | (pointer.peer + 1) << int(C.PEER_SHIFT)

    def tidy(self) -> None:
        """Give back what a launch with many resident blocks took."""
        if self.record.blocks_made * self.record.block_size > _KEPT_BLOCK_MEMORY:
            self.wipe()

    def wipe(self) -> None:
        self._memory.madvise(mmap.MADV_DONTNEED)

    def adopt(self, arrays: Mapping[int, Buffer], teams: Mapping[int, range]) -> None:
        """Know the same arrays and teams as another processor, which has seen more launches."""
        for handle, members in teams.items():
            self.set_team(handle, members)
        self.forget(self.arrays.keys() - arrays.keys())
        for buffer in arrays.values():
            self._know(buffer)

    def peek(self, address: int, nbytes: int) -> bytes:
        """Read global memory, for a report."""
        region = self._regions[(address >> C.SLOT_SHIFT) % C.SLOTS]
        return _read(region, address, nbytes)

    def _lay_out(self, code: LoadedCode, launch: Launch) -> None:
        """The part of the record that stays from one launch to the next of the same shape."""
        record, program, threads = self.record, code.program, math.prod(launch.block)
        kernel = program.kernels[launch.symbol]
        sizes = [
            (each.offset, launch.shared if each.size == DYNAMIC else each.size)
            for each in program.shared
        ]
        self._shared_variables = (STRUCTS.SharedVariable * len(sizes))(*sizes)
        record.shared_variables = ctypes.addressof(self._shared_variables)
        record.shared_count = len(sizes)
        record.shared_size = shared_bytes(program, launch.shared)
        record.dynamic_size = launch.shared
        record.grid[:], record.block[:], record.threads = launch.grid, launch.block, threads
        record.run_block = code.library.address(kernel.entry)
        record.suspends, record.saved_size = kernel.suspends, kernel.saved_size
        record.stack_size = kernel.stack_size
        record.block_size = block_bytes(program, kernel, threads, launch.shared)
        record.most_resident = resident_blocks(program, kernel, threads, launch.shared)

    def _map_variables(self) -> None:
        if self._variables_version == self.variables.version:
            return
        for slot in self._variable_slots:
            self._regions[slot] = (0, 0, 0, False)
        for slot, (_, offset, size) in self.variables.regions.items():
            self._regions[slot] = (
                slot_base(slot),
                size,
                self._arena.address(self._rank, offset),
                False,
            )
        self._variable_slots = list(self.variables.regions)
        self._variables_version = self.variables.version

    def _know(self, buffer: Buffer) -> None:
        if self.arrays.get(buffer.slot) == buffer:
            return
        self.arrays[buffer.slot] = buffer
        slot, host = (
            C.FIRST_ARRAY_SLOT + buffer.slot,
            self._arena.address(self._rank, buffer.offset),
        )
        self._regions[slot] = (slot_base(slot), buffer.nbytes, host, True)

    def forget(self, slots: Iterable[int]) -> None:
        for slot in slots:
            self.arrays.pop(slot, None)
            self._regions[C.FIRST_ARRAY_SLOT + slot] = (0, 0, 0, False)

    def _peek(self, block: int, thread: int, address: int, nbytes: int) -> bytes:
        region = STRUCTS.Region()
        self.code.runtime.native("region", 2)(block, thread, address, ctypes.addressof(region))
        return _read(region, address, nbytes)


def _read(region: Any, address: int, nbytes: int) -> bytes:
    offset = address - region.base
    if not 0 <= offset < region.size:
        return b""
    return ctypes.string_at(region.host + offset, min(nbytes, region.size - offset))
