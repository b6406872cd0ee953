"""The zip file around a saved program. Its members are read by name, and never extracted."""

from __future__ import annotations

import io
import json
import os
import secrets
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from ...errors import ArgumentError, Unsupported
from ...support.paths import absolute, printable
from ..elf.damaged import Damaged
from ..frontend.source import read_bytes

VERSION = 1
MAX_BYTES = 256 << 20

_FORMAT = "nvshmem_lab program"
_MANIFEST = "manifest.json"
_UNREADABLE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, OverflowError, RuntimeError)

T = TypeVar("T")


class Archive:
    """A saved program's zip file, open for reading."""

    def __init__(self, path: Path) -> None:
        try:
            self._zip = zipfile.ZipFile(io.BytesIO(read_bytes(path, MAX_BYTES)))
        except _UNREADABLE:
            raise Damaged("it is cut short, or was not written by program.save()") from None
        if sum(member.file_size for member in self._zip.infolist()) > MAX_BYTES:
            raise Damaged(f"it would unpack to more than {MAX_BYTES >> 20} MiB")
        try:
            self.manifest = json.loads(self.read(_MANIFEST))
        except (ValueError, RecursionError):
            raise Damaged(f"its {_MANIFEST} is not JSON") from None
        if field(self.manifest, "format", str) != _FORMAT:
            raise Damaged("it was not written by program.save()")
        if (version := field(self.manifest, "version", int)) > VERSION:
            raise Unsupported(
                f"{printable(path)} is in version {version} of the format, and this release "
                f"reads up to {VERSION}. Update nvshmem_lab."
            )

    def __contains__(self, name: str) -> bool:
        return name in self._zip.namelist()

    def read(self, name: str) -> bytes:
        try:
            member = self._zip.getinfo(name)
        except KeyError:
            raise Damaged(f"it lacks {name}") from None
        # zipfile bounds what it unpacks at a time only for these.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise Damaged(f"its {name} is packed in an unknown way")
        try:
            with self._zip.open(member) as file:
                return file.read(member.file_size + 1)  # to its end, where the checksum is tested
        except _UNREADABLE as error:
            raise Damaged(f"its {name} is damaged ({error})") from None

    def text(self, name: str) -> str:
        return self.read(name).decode(errors="replace")


def field(record: Any, name: str, kind: type[T]) -> T:
    value = record.get(name) if isinstance(record, dict) else None
    if not isinstance(value, kind):
        raise Damaged(f"its manifest lacks a {kind.__name__} for {name!r}")
    return value


def write_archive(path: Path, manifest: Mapping[str, Any], members: Mapping[str, bytes]) -> None:
    text = json.dumps({"format": _FORMAT, "version": VERSION, **manifest}, indent=1)
    members = {_MANIFEST: text.encode(), **members}
    if sum(map(len, members.values())) > MAX_BYTES:
        raise Unsupported(f"a saved program can hold at most {MAX_BYTES >> 20} MiB")
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, data in members.items():  # with no dates, so that equal programs give equal files
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    try:
        _replace(Path(os.path.realpath(absolute(path))), packed.getvalue())
    except OSError as error:
        raise ArgumentError(f"cannot write {printable(path)}: {error.strerror}") from None


def _replace(path: Path, data: bytes) -> None:
    """Write a file atomically: the path has either what it had or all of the data."""
    partial = path.parent / f".nvlab-{secrets.token_hex(8)}"
    try:
        with partial.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
