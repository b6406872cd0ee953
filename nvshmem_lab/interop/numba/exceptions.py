"""Makes an exception in a Numba kernel a failed assertion. It imports Numba.

Numba's functions return a status, which its kernels ignore unless they are built for debugging.
"""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba.cuda import nvvmutils

_I8, _I32, _I64 = (ir.IntType(bits) for bits in (8, 32, 64))
_TEXT = _I8.as_pointer()
_RETURNED, _RETURNED_NONE = 0, -2
_CHECK = "nvlab_check_status"
_CHECK_TYPE = ir.FunctionType(ir.VoidType(), [_I32, _TEXT, _TEXT, _I32, _TEXT])


def report_exceptions(kernel: Any, compiled: Any, function: Any, target: Any) -> None:
    """Check the status at each of the kernel's returns. The check is defined in `target`."""
    _define_check(target)
    check = ir.Function(kernel.module, _CHECK_TYPE, _CHECK)
    for block in kernel.blocks:
        end = block.terminator
        if not isinstance(end, ir.Ret):
            continue
        code = getattr(end.return_value, "constant", None)
        if code in (_RETURNED, _RETURNED_NONE):
            continue
        builder = ir.IRBuilder()
        builder.position_before(end)
        builder.debug_metadata = place = end.metadata.get("dbg")
        message, file, name = (
            nvvmutils.declare_string(builder, text)
            for text in (_message(code, compiled), function.__code__.co_filename, function.__name__)
        )
        line = _I32(dict(place.operands)["line"] if place else 0)
        builder.call(check, [end.return_value, message, file, line, name])


def _message(code: int | None, compiled: Any) -> str:
    if code is None:
        return "a function that is called here raised an exception"
    kind, arguments, _ = compiled.call_helper.get_exception(code)
    return ": ".join([getattr(kind, "__name__", "Exception"), *map(str, arguments or ())])


def _define_check(module: Any) -> None:
    fail_type = ir.FunctionType(ir.VoidType(), [*_CHECK_TYPE.args[1:], _I64])
    fail = ir.Function(module, fail_type, "__assertfail")
    check = ir.Function(module, _CHECK_TYPE, _CHECK)
    check.linkage = "linkonce_odr"
    check.attributes.add("alwaysinline")
    builder = ir.IRBuilder(check.append_basic_block())
    status, *details = check.args
    differs = [builder.icmp_signed("!=", status, _I32(n)) for n in (_RETURNED, _RETURNED_NONE)]
    with builder.if_then(builder.and_(*differs), likely=False):
        builder.call(fail, [*details, _I64(1)])
    builder.ret_void()
