"""What a trace makes of each call of the device API."""

from __future__ import annotations

from typing import Literal

from .device_api import Call

Kind = Literal["put", "get", "signal", "atomic", "wait", "test", "order", "barrier", "collective"]

_OPERATIONS: dict[Kind, str] = {
    "put": "p put iput put_signal",
    "get": "g get iget",
    "signal": "signal_op",
    "atomic": "atomic",
    "wait": "wait wait_many signal_wait",
    "test": "test test_many signal_fetch",
    "order": "fence quiet",
    "barrier": "barrier barrier_all",
    "collective": "broadcast exchange reduce reducescatter",
}
_KINDS = {operation: kind for kind, names in _OPERATIONS.items() for operation in names.split()}


def kind_of(call: Call) -> Kind | None:
    """None for a query such as nvshmem_my_pe, which is not recorded."""
    return _KINDS.get(call.family.operation)


def is_inbound(call: Call) -> bool:
    """Whether its bytes move from the peer to the caller."""
    return kind_of(call) in ("get", "collective") or call.variant == "fetch"
