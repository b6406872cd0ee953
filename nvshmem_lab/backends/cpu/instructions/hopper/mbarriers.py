"""mbarrier, and the fences that go with asynchronous operations."""

from __future__ import annotations

from ...lowering.addresses import is_shared
from ...lowering.builder import Value
from ...lowering.handlers import InstructionContext, handles
from .. import checks
from ..memory import SCOPES
from .entries import address, call, tell_checker

_OWN = "shared|shared::cta?"
_ANY = "shared|shared::cta|shared::cluster?"
_SCOPE = "cta|cluster?"
_RESTRICTED = "sync_restrict::shared::cta|sync_restrict::shared::cluster"
# See `Mbarrier` in the runtime.
_PENDING_SHIFT, _PENDING_MASK, _PARITY_SHIFT = 21, (1 << 20) - 1, 63


@handles(f"mbarrier init {_OWN} b64")
def initialise(inst: InstructionContext) -> None:
    call(inst, "mbarrier_init", _barrier(inst, 0), inst.read(1, "u32"))


@handles(f"mbarrier inval {_OWN} b64")
def invalidate(inst: InstructionContext) -> None:
    call(inst, "mbarrier_invalidate", _barrier(inst, 0))


@handles(f"mbarrier arrive|arrive_drop expect_tx|noComplete? release|relaxed? {_SCOPE} {_ANY} b64")
def arrive(inst: InstructionContext) -> None:
    number = inst.read(2, "u32") if len(inst.operands) > 2 else 1
    arrivals, nbytes = (1, number) if inst.has("expect_tx") else (number, 0)
    manner = inst.has("arrive_drop"), inst.has("relaxed")
    inst.write(call(inst, "mbarrier_arrive", _barrier(inst, 1), arrivals, nbytes, *manner))


@handles(f"mbarrier expect_tx|complete_tx relaxed? {_SCOPE} {_ANY} b64")
def count_bytes(inst: InstructionContext) -> None:
    nbytes = inst.read(1, "u32")
    change = nbytes if inst.has("expect_tx") else inst.ir.binary("sub", 0, nbytes)
    call(inst, "mbarrier_arrive", _barrier(inst, 0), 0, change, False, True)


@handles(f"mbarrier test_wait|try_wait parity? acquire|relaxed? {_SCOPE} {_OWN} b64")
def test(inst: InstructionContext) -> None:
    """try_wait may give up at any time, and here does so at once."""
    if inst.has("parity"):
        parity = inst.read(2, "u32")
    else:
        parity = inst.ir.binary("lshr", inst.read(2), _PARITY_SHIFT)
    inst.write(inst.ir.compare("ne", call(inst, "mbarrier_test", _barrier(inst, 1), parity), 0))


@handles("mbarrier pending_count b64")
def pending_count(inst: InstructionContext) -> None:
    ir = inst.ir
    inst.write(ir.binary("and", ir.binary("lshr", inst.read(1), _PENDING_SHIFT), _PENDING_MASK))


@handles(f"cp async mbarrier arrive noinc? {_OWN} b64")
def arrive_after_copies(inst: InstructionContext) -> None:
    """Without noinc it also adds one to the arrivals that are awaited, which comes to none."""
    call(inst, "mbarrier_arrive_after_copies", _barrier(inst, 0), inst.has("noinc"))


@handles("fence proxy async global|shared::cta|shared::cluster?")
def proxy_fence(inst: InstructionContext) -> None:
    covers_global = not is_shared(inst.instruction)
    tell_checker(inst, "proxy_fence", covers_global, not inst.has("global"))


@handles(
    "fence mbarrier_init release cluster",
    f"fence acquire|release {_RESTRICTED} cluster",
    f"fence proxy async::generic acquire|release {_RESTRICTED} cluster",
    f"fence proxy tensormap::generic acquire|release {SCOPES}",
)
def restricted_fence(inst: InstructionContext) -> None:
    """Each is taken for a fence on all memory."""
    checks.note_fence(inst, inst.pick("acquire", "release"))
    if inst.has("async::generic"):
        tell_checker(inst, "proxy_fence", False, True)


@handles("fence|membar proxy alias")
def alias_fence(inst: InstructionContext) -> None:
    """Two addresses of the same memory are always coherent here."""


def _barrier(inst: InstructionContext, position: int) -> Value:
    return address(inst, inst.operands[position], is_shared(inst.instruction))
