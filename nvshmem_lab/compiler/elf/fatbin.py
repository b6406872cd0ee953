"""The container in which nvcc keeps PTX and cubins for several architectures."""

from __future__ import annotations

import struct
from collections.abc import Iterator

from .damaged import Damaged

MAGIC = struct.pack("<I", 0xBA55ED50)
MAX_BYTES = 1 << 30

_HEADER = struct.Struct("<4s2xHQ")
# The kind, the lengths of this header, of the payload and of its packed part, flags, and the
# length when unpacked.
_ENTRY = struct.Struct("<H2xIQI20xQ8xQ")
_PTX, _CUBIN = 1, 2
_LZ4, _ZSTD = 0x2000, 0x8000


def contents(data: bytes) -> Iterator[bytes]:
    """Each PTX text and cubin. Other kinds, such as LTO-IR, are passed over."""
    _, position, length = _unpack(_HEADER, data, 0)
    end = position + length
    if end > len(data):
        raise Damaged(f"the fatbin is cut short: it has {len(data)} bytes of {end}")
    room = MAX_BYTES
    while position < end:
        kind, header, length, packed, flags, unpacked = _unpack(_ENTRY, data, position)
        start, position = position + header, position + header + length
        room -= unpacked
        if header < _ENTRY.size or position > end or room < 0:
            raise Damaged("the fatbin is damaged: an entry's size cannot be right")
        if kind in (_PTX, _CUBIN) and flags & (_LZ4 | _ZSTD):
            yield _decompressed(data[start : start + packed], flags, unpacked)
        elif kind in (_PTX, _CUBIN):
            yield data[start:position]


def _unpack(layout: struct.Struct, data: bytes, position: int) -> tuple[int, ...]:
    if position + layout.size > len(data):
        raise Damaged("the fatbin is cut short")
    return layout.unpack_from(data, position)


def _decompressed(packed: bytes, flags: int, length: int) -> bytes:
    import cramjam

    data = bytearray(length)
    try:
        if flags & _ZSTD:
            written = cramjam.zstd.decompress_into(packed, data)
        else:
            written = cramjam.lz4.decompress_block_into(packed, data, output_len=length)
    except cramjam.DecompressionError as error:
        raise Damaged(f"the fatbin is damaged: an entry does not decompress ({error})") from None
    return bytes(data[:written])
