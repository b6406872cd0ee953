"""Messages over a socket pair, with bulk data in memory that both ends have mapped.

The two ends take turns, so one window serves both directions. What `receive` returns may point
into it, and is valid until the next message in either direction.
"""

from __future__ import annotations

import itertools
import mmap
import os
import pickle
import socket
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

WINDOW_BYTES = 16 << 20
_BULK_BYTES = 16 << 10
_HEADER = struct.Struct("<QI")


class Packet(NamedTuple):
    """A message that is only passed on, with its part of the window."""

    ends: Sequence[int]
    body: bytes
    bulk: bytes


class Channel:
    def __init__(self, socket_descriptor: int, window_descriptor: int) -> None:
        """Takes over both descriptors."""
        self._socket = socket.socket(fileno=socket_descriptor)
        self._socket.set_inheritable(False)
        self._socket.setblocking(True)  # whatever default timeout the user has set
        self._window = memoryview(mmap.mmap(window_descriptor, WINDOW_BYTES))
        os.close(window_descriptor)

    @classmethod
    def open(cls) -> tuple[Channel, tuple[int, int]]:
        """Our end, and the descriptors that make the other."""
        ours, theirs = socket.socketpair()
        window = os.memfd_create("nvshmem_lab-window")  # it has no name that could be left behind
        os.ftruncate(window, WINDOW_BYTES)
        return cls(ours.detach(), os.dup(window)), (theirs.detach(), window)

    def fileno(self) -> int:
        return self._socket.fileno()

    def send(self, message: object) -> None:
        ends = [0]

        def stays_inline(buffer: pickle.PickleBuffer) -> bool:
            data = buffer.raw()
            if not _BULK_BYTES <= len(data) <= WINDOW_BYTES - ends[-1]:
                return True
            ends.append(ends[-1] + len(data))
            self._window[ends[-2] : ends[-1]] = data
            return False

        body = pickle.dumps(message, protocol=5, buffer_callback=stays_inline)
        self._send_frame(ends, body)

    def receive(self) -> Any:
        """Raises EOFError or ConnectionError if the other end has gone."""
        ends, body = self._receive_frame()
        buffers = [self._window[start:end] for start, end in itertools.pairwise(ends)]
        return pickle.loads(body, buffers=buffers)

    def send_packet(self, packet: Packet) -> None:
        self._window[: len(packet.bulk)] = packet.bulk
        self._send_frame(packet.ends, packet.body)

    def receive_packet(self) -> Packet:
        ends, body = self._receive_frame()
        return Packet(ends, bytes(body), bytes(self._window[: ends[-1]]))

    def close(self) -> None:
        if self._socket.fileno() >= 0:
            # A fork of this process may hold a copy, and the other end must see the end anyway.
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()
        self._window = memoryview(b"")

    def _send_frame(self, ends: Sequence[int], body: bytes) -> None:
        body = struct.pack(f"<{len(ends)}Q", *ends) + body
        self._socket.sendall(_HEADER.pack(len(body), len(ends)) + body, socket.MSG_NOSIGNAL)

    def _receive_frame(self) -> tuple[tuple[int, ...], memoryview]:
        size, count = _HEADER.unpack(self._exactly(_HEADER.size))
        body = self._exactly(size)
        return struct.unpack_from(f"<{count}Q", body), memoryview(body)[8 * count :]

    def _exactly(self, size: int) -> bytes:
        data = self._socket.recv(size, socket.MSG_WAITALL)
        while len(data) < size:  # a signal cut the wait short
            if not (more := self._socket.recv(size - len(data), socket.MSG_WAITALL)):
                raise EOFError
            data += more
        return data
