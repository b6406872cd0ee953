"""The part of NVSHMEM's device library that one architecture needs.

The archive holds every architecture, compressed, and the linker would unpack it on every edit.
"""

from __future__ import annotations

import functools
import io
from collections.abc import Iterator

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from ..elf import fatbin, sections
from ..elf.damaged import Damaged
from ..toolchain import installation
from ..toolchain.architectures import arch_number
from ..toolchain.cache import Entry, cache_key, user_cache
from ..toolchain.installation import Nvshmem
from ..toolchain.release import fingerprint
from ..toolchain.stamps import stamp

_BLACKWELL = 100
_ARCHIVE_MAGIC = b"!<arch>\n"
_MEMBER_HEADER_BYTES, _MEMBER_SIZE = 60, slice(48, 58)


def library_problem(arch: str) -> str:
    """Why linking for this GPU would take minutes, with the remedy. Empty if it would not."""
    number, nvshmem = arch_number(arch), installation.find_nvshmem()
    if number < _BLACKWELL or installation.cuda_major() > 12 or not nvshmem:
        return ""
    if library_objects(nvshmem, number // 10 * 10):  # which later minor versions can run too
        return ""
    return (
        f"NVSHMEM {nvshmem.version} for CUDA 12 has no machine code for {arch}, and every link "
        "would assemble all of it, for minutes. With a driver of release 580 or later, make a new "
        f"environment, and in a clone of nvshmem_lab run: {installation.install_command('cu13')}"
    )


def library_objects(nvshmem: Nvshmem, sm_number: int) -> Entry:
    """The library's relocatable cubins, or nothing if it has none for just this architecture."""
    key = cache_key("library", fingerprint(), nvshmem, stamp(nvshmem.device_library), sm_number)
    return _fetched(key, nvshmem, sm_number)


@functools.lru_cache(2)
def _fetched(key: str, nvshmem: Nvshmem, sm_number: int) -> Entry:
    return user_cache().fetch(
        key, lambda: _unpacked(nvshmem.device_library.read_bytes(), sm_number)
    )


def _unpacked(archive: bytes, sm_number: int) -> Entry:
    def suits(piece: bytes) -> bool:
        if not piece.startswith(sections.MAGIC):
            return False
        return sections.sm_number(ELFFile(io.BytesIO(piece))) == sm_number

    try:
        choices = [list(filter(suits, fatbin.contents(each))) for each in _fatbins(archive)]
    except (Damaged, ELFError, ImportError):  # the linker can still read it
        return ()
    return tuple(cubins[0] for cubins in choices) if all(choices) else ()


def _fatbins(archive: bytes) -> Iterator[bytes]:
    position = len(_ARCHIVE_MAGIC) if archive.startswith(_ARCHIVE_MAGIC) else len(archive)
    while position < len(archive):
        start = position + _MEMBER_HEADER_BYTES
        size = int(archive[position:start][_MEMBER_SIZE])
        member, position = archive[start : start + size], start + size + size % 2
        if member.startswith(sections.MAGIC):
            section = ELFFile(io.BytesIO(member)).get_section_by_name("__nv_relfatbin")
            if section:
                yield section.data()
