"""A group's loads and stores.

If the lanes' addresses follow each other, or a load's are all the same, one check of the bounds
serves them all. Otherwise a function out of line checks each lane's, and gathers or scatters.
"""

from __future__ import annotations

from collections.abc import Sequence

from ....compiler.ptx.syntax import Address, Operand, Register, bits_of
from ..instructions.memory import access_bytes
from ..layout import C
from ..lowering.addresses import Region, displaced, is_shared, lies_outside
from ..lowering.builder import Value, constant
from ..lowering.context import BLOCK, RuntimeContext
from ..lowering.emitter import llvm_type
from ..lowering.failures import CannotLower
from ..lowering.handlers import InstructionContext
from .builder import LANES, MASK, LaneBuilder, Lanes, lane_constants, vector_type
from .groups import ALIVE, FIRST

# The parameters of the functions that gather and scatter.
_SITE, _HINT, _RUNNING = Value("i64", "%site"), Value("i64", "%hint"), Value(MASK, "%running")
_ADDRESSES = Lanes("i64", "%addresses")
_REGION = Region(Value("i64", "%base"), Value("i64", "%size"), Value("ptr", "%host"))
_PARAMETERS = (BLOCK, ALIVE, FIRST, _SITE, _HINT, _RUNNING, _ADDRESSES, *_REGION)


class GroupAccess:
    """One `ld` or `st` of some lanes. Its data is a vector with each lane's elements in turn."""

    def __init__(self, ir: LaneBuilder, inst: InstructionContext, lanes: Value) -> None:
        self._ir, self._inst, self._lanes = ir, inst, lanes
        is_store = inst.name == "st"
        self._direction = C.WRITES if is_store else C.READS
        self._operands = inst.parts(int(is_store))
        self._count, self._element = len(self._operands), llvm_type(inst.type)
        self._nbytes = access_bytes(inst, self._count)
        self._length = LANES * self._count
        self._type = vector_type(self._element, self._length)
        letter = "f" if self._element in ("float", "double") else "i"
        self._suffix = f"v{self._length}{letter}{bits_of(inst.type)}"  # of LLVM's intrinsics
        base, self._displacement, guess = self._split(inst.operands[int(not is_store)])
        self._indexed = ir.indexed.get(base)
        if self._indexed and self._nbytes % self._indexed.scale:
            self._indexed = None
        # What tells the lanes' addresses apart. Lane 0 may not be running, but has most often
        # computed a value that fits the others'.
        self._varying = self._indexed.indices if self._indexed else base
        first = self._address(ir.first_lane(self._varying))
        self._region = guess or inst.function.addresses.region_at(ir, first)
        self._hint = guess.base if guess else constant("i64", 0)
        self._offset = ir.binary("sub", first, self._region.base)
        self._host = ir.offset(self._region.host, self._offset)

    def load(self) -> None:
        ir, count, done = self._ir, self._count, self._ir.new_label()
        otherwise = self._begin_if_spaced(self._nbytes)
        outcomes = [(ir.load(self._type, self._host), ir.block)]
        ir.jump(done)
        ir.begin(otherwise)
        otherwise = self._begin_if_spaced(0)
        shared = ir.load(vector_type(self._element, count), self._host)
        outcomes.append((ir.shuffle(self._element, [*range(count)] * LANES, shared), ir.block))
        ir.jump(done)
        ir.begin(otherwise)
        outcomes.append((self._call("gather", self._type), ir.block))
        ir.jump(done)
        ir.begin(done)
        data = ir.phi(*outcomes)
        for part, target in enumerate(self._operands):
            own = ir.shuffle(self._element, range(part, self._length, count), data)
            self._inst.write(Lanes(self._element, own.ref), target, self._inst.type[0] == "s")

    def store(self) -> None:
        ir, done = self._ir, self._ir.new_label()
        data = self._interleaved([ir.spread(self._inst.read(each)) for each in self._operands])
        otherwise = self._begin_if_spaced(self._nbytes)
        with ir.unless_stored_whole(data, self._host, self._lanes):
            mask = self._for_each_element(ir, ir.is_in(self._lanes))
            name = f"llvm.masked.store.{self._suffix}.p0"
            ir.call(name, "void", data, self._host, constant("i32", 1), mask)
        ir.jump(done)
        ir.begin(otherwise)
        self._call("scatter", "void", data)
        ir.jump(done)
        ir.begin(done)

    def _split(self, operand: Operand) -> tuple[Value, int, Region | None]:
        """An address's base and displacement, and the region that it probably points into."""
        if not isinstance(operand, Address):
            raise CannotLower("with an address of this kind")
        inst, addresses = self._inst, self._inst.function.addresses
        guess = addresses.guess(operand.base)
        if not isinstance(operand.base, Register):
            return addresses.generic(operand, inst.instruction), 0, guess
        base = inst.read(operand.base, "u32" if is_shared(inst.instruction) else "u64")
        return base, operand.offset, guess

    def _address(self, varying: Value) -> Value:
        ir, base = self._ir, varying
        if indexed := self._indexed:
            scaled = ir.binary("mul", ir.resize(varying, 64, indexed.is_signed), indexed.scale)
            base = ir.binary("add", scaled, indexed.base)
        return displaced(ir, base, self._displacement)

    def _begin_if_spaced(self, stride: int) -> str:
        """Begin a block for addresses that are in bounds and this far apart. Returns its `else`."""
        ir, varying, indexed = self._ir, self._varying, self._indexed
        first, step = ir.first_lane(varying), stride // indexed.scale if indexed else stride
        steps = lane_constants(first.type, [lane * step for lane in range(LANES)])
        differs = ir.compare("ne", varying, ir.binary("add", first, steps))
        strays = ir.binary("and", ir.mask_of(differs), self._lanes)
        count = LANES if stride else 1
        is_outside = lies_outside(ir, self._offset, self._nbytes, self._region, count)
        otherwise, spaced = ir.new_label(), ir.new_label()
        fails = ir.binary("or", is_outside, ir.compare("ne", strays, 0))
        if indexed and step:  # an index that wraps round leads elsewhere
            condition, end = ("sge", 1 << 31) if indexed.is_signed else ("uge", 1 << 32)
            fails = ir.binary("or", fails, ir.compare(condition, first, end - LANES * step))
        is_last_try = not stride or self._direction == C.WRITES
        ir.branch(fails, otherwise, spaced, is_rare=is_last_try)
        ir.begin(spaced)
        return otherwise

    def _interleaved(self, parts: Sequence[Lanes]) -> Value:
        vectors = [each.whole for each in parts]
        length = LANES
        while len(vectors) > 1:
            length *= 2
            pairs = zip(vectors[::2], vectors[1::2], strict=True)
            vectors = [self._ir.shuffle(self._element, range(length), *pair) for pair in pairs]
        picks = [part * LANES + lane for lane in range(LANES) for part in range(self._count)]
        return self._ir.shuffle(self._element, picks, *vectors)

    def _for_each_element(self, ir: LaneBuilder, value: Value) -> Value:
        return ir.shuffle(value.type, [n // self._count for n in range(self._length)], value)

    def _call(self, operation: str, result: str, *data: Value) -> Value:
        ir, name = self._ir, f"lanes.{operation}.{self._suffix}"
        if not ir.has_function(name):
            self._define(name, operation, result)
        # Frozen, so that LLVM computes the addresses here, and not on the common path.
        varying = Lanes(*ir.emit(self._varying.type, f"freeze {ir.spread(self._varying)}"))
        addresses = ir.spread(self._address(varying)).whole
        site = constant("i64", self._inst.function.site)
        where = site, self._hint, self._lanes, addresses, *self._region
        return ir.call(name, result, BLOCK, ALIVE, FIRST, *where, *data)

    def _define(self, name: str, operation: str, result: str) -> None:
        ir, alignment = self._ir.new_function(), constant("i32", 1)
        pointers, lanes = self._locate(ir)
        steps = [n % self._count * self._nbytes // self._count for n in range(self._length)]
        offsets = Value(vector_type("i64", self._length), lane_constants("i64", steps).ref)
        repeated = self._for_each_element(ir, pointers)
        elements = Value(repeated.type, ir.offset(repeated, offsets).ref)
        mask = self._for_each_element(ir, ir.is_in(lanes))
        intrinsic = f"llvm.masked.{operation}.{self._suffix}.v{self._length}p0"
        if result == "void":
            data = Value(self._type, "%data")
            ir.call(intrinsic, result, data, elements, alignment, mask)
            ir.statement("ret void")
            self._ir.define(name, result, [*_PARAMETERS, data], ir)
        else:
            zeros = Value(self._type, "zeroinitializer")
            ir.statement(f"ret {ir.call(intrinsic, result, elements, alignment, mask, zeros)}")
            self._ir.define(name, result, _PARAMETERS, ir)

    def _locate(self, ir: LaneBuilder) -> tuple[Lanes, Value]:
        """Each lane's host pointer, and the lanes that are to use theirs."""
        places = ir.emit("ptr", f"alloca {_ADDRESSES.whole.type}")
        offsets = ir.binary("sub", _ADDRESSES, _REGION.base)
        is_outside = lies_outside(ir, offsets, self._nbytes, _REGION)
        direct = ir.binary("add", offsets, ir.as_integer(_REGION.host))
        outside = ir.binary("and", ir.mask_of(is_outside), _RUNNING)
        before = ir.block
        with ir.when(ir.compare("ne", outside, 0), is_rare=True):
            ir.store(ir.select(is_outside, _ADDRESSES, direct), places)
            access = constant("i64", self._nbytes), constant("i64", self._direction), _HINT
            arguments = FIRST, _SITE, places, outside, ALIVE, *access
            wide = (ir.resize(each, 64) for each in arguments)
            ir.call("nvlab_locate_lanes", "i64", BLOCK, self._thread_among(ir, outside), *wide)
            found, after = ir.load_lanes("i64", places), ir.block
        hosts = Lanes("i64", ir.phi((ir.spread(direct).whole, before), (found.whole, after)).ref)
        lanes = ir.binary("and", _RUNNING, ir.load(MASK, ALIVE))
        return ir.spread(ir.cast("inttoptr", hosts, "ptr")), lanes

    def _thread_among(self, ir: LaneBuilder, lanes: Value) -> Value:
        """A running lane's `Thread`, for the runtime to write to. Others may be inside a call."""
        context = RuntimeContext(ir, ir)
        stacks = context.field("Block.stacks", "ptr")
        if not self._inst.function.suspends:  # all threads use the first stack
            return stacks
        lane = ir.resize(ir.intrinsic("cttz", lanes, constant("i1", 1)), 32)
        index = ir.resize(ir.binary("add", FIRST, lane), 64)
        return ir.offset(stacks, ir.binary("mul", index, context.field("Grid.stack_size", "i64")))
