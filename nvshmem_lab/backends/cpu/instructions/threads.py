"""Instructions that involve other threads. Each leaves a request, and the scheduler answers it."""

from __future__ import annotations

from ....compiler.ptx.syntax import Constant
from ..layout import C, offset_of
from ..lowering.builder import Value
from ..lowering.context import THREAD
from ..lowering.step import Step, handles


@handles("bar cta? sync|arrive", "barrier cta? sync|arrive aligned?")
def barrier(step: Step) -> None:
    if step.has("sync") and step.operands == (Constant(0),):
        step.function.suspend(C.SYNC)
        return
    count = step.read(1, "u32") if len(step.operands) > 1 else 0
    request = C.BAR_SYNC if step.has("sync") else C.BAR_ARRIVE
    _ask(step, C.BARRIER, request, a=step.read(0, "u32"), b=count, c=0)


@handles("bar|barrier cta? red aligned? popc u32", "bar|barrier cta? red aligned? and|or pred")
def reducing_barrier(step: Step) -> None:
    count = step.read(2, "u32") if len(step.operands) > 3 else 0
    request = _request("BAR", step, "popc", "and", "or")
    step.write(
        _ask(step, C.BARRIER, request, a=step.read(1, "u32"), b=count, c=step.read(-1, "pred"))
    )


@handles("bar warp sync")
def warp_barrier(step: Step) -> None:
    _ask(step, C.WARP, C.WARP_SYNC, mask=step.read(0, "b32"))


@handles("activemask b32")
def active_mask(step: Step) -> None:
    # Lanes are active together if they are at the same instruction, so the "mask" tells which it
    # is.
    here = list(step.function.plan.functions).index(step.function.source.name) << 16
    _answer(step, _ask(step, C.WARP, C.ACTIVEMASK, mask=here + len(step.function.resume_labels)))


@handles("elect sync")
def elect(step: Step) -> None:
    _answer(step, _ask_warp(step, C.ELECT))


@handles("shfl sync up|down|bfly|idx b32")
def shuffle(step: Step) -> None:
    value, lane, clamp, _ = step.sources()
    _answer(
        step,
        _ask_warp(
            step, _request("SHFL", step, "up", "down", "bfly", "idx"), a=value, b=lane, c=clamp
        ),
    )


@handles("vote sync all|any|uni pred", "vote sync ballot b32")
def vote(step: Step) -> None:
    request = _request("VOTE", step, "all", "any", "uni", "ballot")
    _answer(step, _ask_warp(step, request, a=step.read(1, "pred")))


@handles("match any|all sync b32|b64")
def match(step: Step) -> None:
    _answer(step, _ask_warp(step, _request("MATCH", step, "any", "all"), a=step.read(1)))


@handles("redux sync add|min|max u32|s32", "redux sync and|or|xor b32")
def reduce(step: Step) -> None:
    request = _request("REDUX", step, "add", "min", "max", "and", "or", "xor")
    _answer(
        step,
        _ask_warp(step, request, a=step.ir.resize(step.read(1), 64, signed=step.type == "s32")),
    )


def _request(family: str, step: Step, *modes: str) -> int:
    return int(vars(C)[f"{family}_{step.pick(*modes).upper()}"])


def _ask_warp(step: Step, request: int, **fields: Value) -> Value:
    return _ask(step, C.WARP, request, mask=step.read(-1, "b32"), **fields)


def _ask(step: Step, status: int, request: int, **fields: Value | int) -> Value:
    for name, value in {"request": request, **fields}.items():
        step.function.context.tell(name, value)
    step.function.suspend(status)
    return step.ir.load("i64", THREAD, offset_of("Thread.result"))


def _answer(step: Step, result: Value) -> None:
    """Write a result. The value is in the low half, and the predicate of d|p in the high one."""
    for position, target in enumerate(step.parts(0)):
        step.write(step.ir.resize(step.ir.binary("lshr", result, 32 * position), 32), target)
