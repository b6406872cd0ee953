"""The names of GPU architectures, such as "sm_90a"."""

from __future__ import annotations


def base_arch(arch: str) -> str:
    """An architecture without the suffix that asks for its own features: "sm_90" for "sm_90a"."""
    return arch.rstrip("af")


def arch_number(arch: str) -> int:
    """An architecture's number: 90 for "sm_90a"."""
    return int(base_arch(arch).removeprefix("sm_"))
