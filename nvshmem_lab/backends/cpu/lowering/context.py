"""The runtime's records, as generated code reads and writes them."""

from __future__ import annotations

from ..layout import STRUCTS, C, offset_of
from .builder import Builder, Value, constant

BLOCK, THREAD, FRAME = Value("ptr", "%block"), Value("ptr", "%thread"), Value("ptr", "%frame")
# Where registers are kept across a suspension.
SAVED = Value("ptr", "%saved")
# The frame of whatever this function calls.
NEXT_FRAME = Value("ptr", "%next_frame")


class RuntimeContext:
    """Access to the runtime's Pe, Grid, Block and Thread records.

    What stays the same while a block runs is read once, in the function's `head`.
    """

    def __init__(self, ir: Builder, head: Builder) -> None:
        self._ir, self._head = ir, head
        self._fields: dict[tuple[str, int], Value] = {}

    @property
    def pe(self) -> Value:
        return self.field("Block.pe", "ptr")

    def field(self, path: str, llvm_type: str, index: int = 0) -> Value:
        """A field of the Block, the Grid or the Pe. `index` picks an element of an array of u32."""
        if (path, index) not in self._fields:
            owner = path.partition(".")[0]
            record = BLOCK if owner == "Block" else self.field(f"Block.{owner.lower()}", "ptr")
            self._fields[path, index] = self._head.load(
                llvm_type, record, offset_of(path) + 4 * index
            )
        return self._fields[path, index]

    def set_thread_field(self, name: str, value: Value | int) -> None:
        """Set a field of the Thread."""
        bits = 8 * getattr(STRUCTS.Thread, name).size
        wide = (
            constant(f"i{bits}", value) if isinstance(value, int) else self._ir.resize(value, bits)
        )
        self._ir.store(wide, THREAD, offset_of(f"Thread.{name}"))

    def note_progress(self) -> None:
        self._ir.store(constant("i32", 1), self.pe, offset_of("Pe.has_progressed"))

    def note_progress_if(self, condition: Value) -> None:
        with self._ir.when(condition):
            self.note_progress()

    def must_stop(self) -> Value:
        flag = self._ir.emit("i32", f"load volatile i32, {self.field('Pe.must_stop', 'ptr')}")
        return self._ir.compare("ne", flag, 0)

    def native(self, name: str, result: str, *arguments: Value | int) -> Value:
        """Call one of the runtime's NATIVE functions."""
        ir = self._ir
        wide = [
            constant("i64", each) if isinstance(each, int) else ir.resize(each, 64)
            for each in arguments
        ]
        answer = ir.call(f"nvlab_{name}", "i64", BLOCK, THREAD, *wide)
        return ir.cast("inttoptr", answer, result)


def status(name: str) -> Value:
    return constant("i32", vars(C)[name])
