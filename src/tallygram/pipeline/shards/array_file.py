"""A scratch file of named arrays. It gets its name only when whole, so a task may be killed or run twice."""

import json
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from zlib_ng import zlib_ng

_END = struct.Struct("<QI")  # the size of the JSON listing before it, and the CRC-32 of all before it


class ArrayWriter:
    def __init__(self, stream: BinaryIO) -> None:
        self.notes: dict[str, Any] = {}
        self.listing: dict[str, tuple[str, int, int]] = {}  # type, length, offset
        self._stream, self.checksum = stream, 0

    def __setitem__(self, name: str, array: NDArray[Any]) -> None:
        self.listing[name] = (array.dtype.str, array.size, self._stream.tell())
        self.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
        self.write(bytes(-array.nbytes % 8))

    def write(self, data: bytes | memoryview) -> None:
        self.checksum = zlib_ng.crc32(data, self.checksum)
        self._stream.write(data)


@contextmanager
def writing(path: Path) -> Iterator[ArrayWriter]:
    partial = path.with_name(f"{path.name}.{os.urandom(6).hex()}.partial")
    try:
        with open(partial, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as stream:
            writer = ArrayWriter(stream)
            yield writer
            listing = json.dumps([writer.listing, writer.notes]).encode()
            writer.write(listing)
            stream.write(_END.pack(len(listing), writer.checksum))
        os.replace(partial, path)
    finally:
        with suppress(FileNotFoundError):
            partial.unlink()


class ArrayFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        with open(path, "rb") as stream:
            stream.seek(-_END.size, os.SEEK_END)
            size, _ = _END.unpack(stream.read())
            stream.seek(-_END.size - size, os.SEEK_END)
            self._listing, self.notes = json.loads(stream.read(size))

    def __contains__(self, name: str) -> bool:
        return name in self._listing

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.read(name, slice(None))

    def get(self, name: str) -> NDArray[Any] | None:
        return self.read(name, slice(None)) if name in self else None

    def length(self, name: str) -> int:
        return int(self._listing[name][1])

    def read(self, name: str, rows: slice) -> NDArray[Any]:
        kind, length, offset = self._listing[name]
        start, stop, _ = rows.indices(length)
        array = np.empty(stop - start, kind)
        with open(self.path, "rb") as stream:
            stream.seek(offset + start * array.itemsize)
            if stream.readinto(array.view(np.uint8).data) != array.nbytes:
                raise OSError(f"{self.path.name} is cut short")
        return array

    def mapped(self, name: str, mode: str = "r") -> NDArray[Any]:
        """For reading or changing a few places."""
        kind, length, offset = self._listing[name]
        return np.memmap(self.path, kind, mode, offset, length) if length else np.empty(0, kind)  # type: ignore[call-overload]


def is_whole(path: Path) -> bool:
    """Scratch files are not synced, so one left by an earlier run is checked before it is trusted."""
    try:
        with open(path, "rb") as stream:
            checksum, left = 0, path.stat().st_size - _END.size
            while left > 0 and (data := stream.read(min(left, 1 << 22))):
                checksum, left = zlib_ng.crc32(data, checksum), left - len(data)
            return left == 0 and _END.unpack(stream.read())[1] == checksum
    except OSError:
        return False
