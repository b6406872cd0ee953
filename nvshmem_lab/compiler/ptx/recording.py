"""Makes a traced build: PTX that tells include/recorder.cuh of each NVSHMEM call that it makes.

Both backends run the result. The calls themselves stay as they are, so the GPU's wrappers and the
CPU's checker serve traced and untraced builds alike.
"""

from __future__ import annotations

import re

from ...errors import Unsupported
from ..nvshmem.device_api import Call, primitive_of
from ..nvshmem.traffic import kind_of
from . import ptx_text
from .locator import LOC, FileFilter, Locator
from .sites import Site

BEGIN, CLOCK, RECORD = FUNCTIONS = ("nvlab_trace_begin", "nvlab_trace_clock", "nvlab_trace_record")
LOG = "nvlab_trace_log"

_RECORD_BITS = (32, 32, 64, 64, 32, 32, 64)  # the fields of recorder::Call
_RECORD_PARAMETERS = ", ".join(f".param .b{bits} p{n}" for n, bits in enumerate(_RECORD_BITS))
_DECLARATIONS = f"""
.extern .func {BEGIN}();
.extern .func (.param .b64 result) {CLOCK}();
.extern .func (.param .b64 result) {RECORD}({_RECORD_PARAMETERS});"""
_GROUP_SIZES = {"thread": 1, "warp": 32, "block": 1024}
# The register that keeps each argument that the recorder needs, for after the call.
_KEPT = {
    "nelems": ("nvlab_count", "s64"),
    "pe": ("nvlab_peer", "s32"),
    "PE_root": ("nvlab_peer", "s32"),
    "team": ("nvlab_team", "s32"),
}
_REGISTERS = (
    " .reg .b64 nvlab_ticket, nvlab_start, nvlab_count; .reg .b32 nvlab_peer, nvlab_team;"
    " mov.b64 nvlab_ticket, 0;"
)

_STEP = re.compile(LOC + r"|\{ // callseq (?s:.*?)\} // callseq \d+", re.MULTILINE)
_CALL = re.compile(r"\bcall(?:\.uni)?\s+(?:\([^)]*\)[\s,]*)?(nvlab_\w+)[\s,]*(?:\(([^)]*)\))?")
_STORE = re.compile(r"st\.param\.\w+\s+\[(\w+)(?:\+0)?\],\s*([^;]+);")


def with_recorder(ptx: str, is_users_file: FileFilter, numbers: dict[Site, int]) -> str:
    """`numbers` gains the sites that it lacks. PTX with no call to record stays as it is."""
    if not any(map(kind_of, ptx_text.primitives(ptx))):
        return ptx
    rewriter, kernels = _Rewriter(Locator(ptx, is_users_file), numbers), ptx_text.entries(ptx)

    def rewrite(name: str, body: str) -> str:
        begin = _call(BEGIN) if name in kernels else ""
        return _REGISTERS + begin + _STEP.sub(rewriter.step, body)

    recorded = ptx_text.with_bodies(ptx, rewrite)
    if recorded.count(RECORD) != sum(map(_is_recorded, _CALL.finditer(ptx))):
        raise Unsupported("this compiler lays out its calls in a way that cannot be traced")
    return ptx_text.with_declarations(recorded, _DECLARATIONS)


def _is_recorded(call: re.Match[str]) -> bool:
    primitive = primitive_of(call[1])
    return bool(primitive and kind_of(primitive))


class _Rewriter:
    """Goes through the PTX in order. The compiler puts each call in braces of its own."""

    def __init__(self, locator: Locator, numbers: dict[Site, int]) -> None:
        self._locator, self._numbers = locator, numbers

    def step(self, step: re.Match[str]) -> str:
        text, call = step[0], _CALL.search(step[0])
        primitive = primitive_of(call[1]) if call else None
        if not (call and primitive and kind_of(primitive)):
            self._locator.pass_over(text)
            return text
        setup, rest = text[: call.start()], text[call.start() :]
        self._locator.pass_over(setup)
        record = self._record(primitive)
        self._locator.pass_over(rest)
        setup = _keeping(setup, primitive, re.findall(r"\w+", call[2] or ""))
        return f"{_call(CLOCK, result='nvlab_start')}\n{setup}{rest}\n{record}"

    def _record(self, call: Call) -> str:
        site = Site(call.symbol, *self._locator.place)
        number = self._numbers.setdefault(site, len(self._numbers) + 1)
        names, kind = {name for _, name in call.parameters}, kind_of(call)
        size = call.element.size if kind in ("put", "get", "atomic", "collective") else 0
        arguments = [
            number,
            _GROUP_SIZES[call.scope],
            "nvlab_start",
            "nvlab_count",
            "nvlab_peer" if names & {"pe", "PE_root"} else -1,
            "nvlab_team" if kind == "collective" else -1,
            "nvlab_ticket" if kind == "test" else 0,
        ]
        nbytes = (
            f"mul.lo.s64 nvlab_count, nvlab_count, {size};"
            if "nelems" in names
            else f"mov.b64 nvlab_count, {size};"
        )
        return nbytes + _call(
            RECORD, *zip(_RECORD_BITS, arguments, strict=True), result="nvlab_ticket"
        )


def _keeping(setup: str, call: Call, variables: list[str]) -> str:
    """Copies arguments as they are passed, since the call's result may take their register."""
    names = dict(zip(variables, (name for _, name in call.parameters), strict=True))

    def keep(store: re.Match[str]) -> str:
        if names[store[1]] not in _KEPT:
            return store[0]
        register, ptx_type = _KEPT[names[store[1]]]
        # Like st and unlike mov, cvt takes a register that is wider than its type.
        return f"cvt.{ptx_type}.{ptx_type} {register}, {store[2]}; {store[0]}"

    return _STORE.sub(keep, setup)


def _call(function: str, *arguments: tuple[int, object], result: str = "") -> str:
    """Each argument is a width in bits and an operand."""
    names = [f"nvlab_argument{n}" for n in range(len(arguments))]
    parts = [
        f".param .b{bits} {name}; st.param.b{bits} [{name}], {operand};"
        for name, (bits, operand) in zip(names, arguments, strict=True)
    ]
    call = f"{function}, ({', '.join(names)});"
    if result:
        parts += [".param .b64 nvlab_result;", f"call.uni (nvlab_result), {call}"]
        parts += [f"ld.param.b64 {result}, [nvlab_result];"]
    else:
        parts += [f"call.uni {call}"]
    return f" {{ {' '.join(parts)} }}"
