"""The one container for named arrays: model files, counts files and scratch files. docs/formats.md gives its layout."""

import json
import math
import re
import struct
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tallygram.io.mapping import MappedFile
from tallygram.io.output import Writer
from tallygram.runtime import parallel
from tallygram.runtime.errors import InputError
from tallygram.runtime.progress import Advance

FORMAT_VERSION = 3

_PREAMBLE = struct.Struct("<16sIII")  # magic, format version, size of the header, its CRC-32
_ALIGNMENT = 64
_CHECKSUM_CHUNK = 1 << 22
_CHECKSUM_DIGITS = 10
_SIMPLE_TYPE = re.compile(r"bool|u?int(8|16|32|64)|float(32|64)|S[1-9]\d{0,3}")

RecordTypes: TypeAlias = Mapping[str, np.dtype[Any]]  # the names that a header may use for structured types
Shape: TypeAlias = tuple[np.dtype[Any], tuple[int, ...]]  # an array's type and dimensions


@dataclass(frozen=True)
class Outline:
    """All that a file's header says but the checksums, which is enough to know where each array will lie."""

    magic: bytes  # the 16 bytes that say what kind of file this is
    header: Mapping[str, Any]  # any settings that JSON can hold
    shapes: Mapping[str, Shape]
    record_types: RecordTypes | None = None

    def head(self, checksums: Mapping[str, int]) -> bytes:
        """The start of the file. Spaces follow the JSON, so that its size does not depend on the checksums."""
        names = {dtype: name for name, dtype in (self.record_types or {}).items()}
        listing = []
        for name, (dtype, shape) in self.shapes.items():
            kind = names.get(dtype) or (f"S{dtype.itemsize}" if dtype.kind == "S" else dtype.name)
            column = {"name": name, "type": kind, "length": math.prod(shape), "crc32": checksums[name]}
            listing.append(column | {"shape": shape} if len(shape) > 1 else column)
        encoded = json.dumps({**self.header, "columns": listing}, allow_nan=False).encode()
        encoded += b" " * sum(_CHECKSUM_DIGITS - len(str(checksums[name])) for name in self.shapes)
        return _PREAMBLE.pack(self.magic, FORMAT_VERSION, len(encoded), zlib.crc32(encoded)) + encoded

    def extents(self) -> dict[str, range]:
        """The bytes of the file that each array takes."""
        extents, end = {}, len(self.head(dict.fromkeys(self.shapes, 0)))
        for name, (dtype, shape) in self.shapes.items():
            start = _aligned(end)
            extents[name] = range(start, end := start + math.prod(shape) * dtype.itemsize)
        return extents


def shapes_of(arrays: Mapping[str, NDArray[Any]]) -> dict[str, Shape]:
    return {name: (array.dtype, array.shape) for name, array in arrays.items()}


def write_array_file(
    out: Writer,
    magic: bytes,
    header: Mapping[str, Any],
    arrays: Mapping[str, NDArray[Any]],
    record_types: RecordTypes | None = None,
    advance: Advance | None = None,
) -> None:
    """From start to end. joint_file.py writes the same bytes from several processes."""
    flat = {name: np.ascontiguousarray(array).reshape(-1) for name, array in arrays.items()}
    checksums = {name: crc32(array) for name, array in flat.items()}
    out.write(Outline(magic, header, shapes_of(arrays), record_types).head(checksums))
    for array in flat.values():
        out.write(bytes(_aligned(out.written) - out.written))
        out.write(array, advance)


def _aligned(offset: int) -> int:
    return offset + -offset % _ALIGNMENT


@dataclass(frozen=True, eq=False)
class ArrayFile:
    name: str
    version: int
    header: dict[str, Any]
    arrays: dict[str, NDArray[Any]]  # views of the file's bytes
    checksums: dict[str, int]
    fingerprint: int  # the header's checksum, which covers those of the arrays
    mapped: MappedFile | None

    @classmethod
    def parse(cls, content: Any, name: str, record_types: RecordTypes | None = None) -> "ArrayFile":
        """Reads only the header of a `MappedFile` or of any buffer, and checks that the arrays fill the rest."""
        mapped = content if isinstance(content, MappedFile) else None
        buffer = mapped.memory if mapped else content
        if len(buffer) < _PREAMBLE.size:
            raise damaged(name, "it is cut short inside its header")
        _, version, header_size, fingerprint = _PREAMBLE.unpack_from(buffer)
        if version > FORMAT_VERSION:
            raise InputError(
                f"{name} has format version {version}, which is newer than this tallygram reads "
                f"({FORMAT_VERSION}); upgrade tallygram"
            )
        offset = _PREAMBLE.size + header_size
        if offset > len(buffer):
            raise damaged(name, "it is cut short inside its header")
        encoded = bytes(buffer[_PREAMBLE.size : offset])
        if version < 1 or zlib.crc32(encoded) != fingerprint:
            raise damaged(name, "its header does not match its checksum")
        try:
            header, arrays, checksums = json.loads(encoded), {}, {}
            for column in header.pop("columns"):
                kind, length = column["type"], column["length"]
                dtype = np.dtype(kind) if _SIMPLE_TYPE.fullmatch(kind) else (record_types or {})[kind]
                if not (isinstance(column["name"], str) and isinstance(length, int) and length >= 0):
                    raise ValueError(length)
                start = _aligned(offset)
                if (offset := start + length * dtype.itemsize) <= len(buffer):
                    arrays[column["name"]] = np.frombuffer(buffer, dtype, length, start).reshape(
                        column.get("shape", -1)
                    )
                checksums[column["name"]] = int(column["crc32"])
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError):
            raise damaged(name, "its header makes no sense") from None
        if offset != len(buffer):
            problem = "cut short" if offset > len(buffer) else "too long"
            raise damaged(name, f"it is {problem}, with {len(buffer):,} bytes where the header says {offset:,}")
        return cls(name, version, header, arrays, checksums, fingerprint, mapped)

    def column(self, name: str, *types: DTypeLike) -> NDArray[Any]:
        """An array of one dimension, and of one of these types."""
        column = self.arrays.get(name)
        if column is None or column.dtype not in types or column.ndim != 1:
            raise damaged(self.name, f"its column {name} is missing or of the wrong type")
        return column

    def verify(self, prefix: str = "") -> None:
        """Check the arrays whose names start so against their checksums."""
        for name, array in self.arrays.items():
            if name.startswith(prefix) and crc32(array.reshape(-1)) != self.checksums[name]:
                raise damaged(self.name, f"its column {name} does not match its checksum")


def damaged(name: str, problem: str) -> InputError:
    return InputError(f"{name} is damaged: {problem}. Copy or build it again")


def crc32(column: NDArray[Any]) -> int:
    from zlib_ng import zlib_ng  # the same values as zlib, about ten times faster

    data = column.view(np.uint8).data
    chunks = [data[start : start + _CHECKSUM_CHUNK] for start in range(0, len(data), _CHECKSUM_CHUNK)]
    return joined_crc32(zip(parallel.stream(zlib_ng.crc32, chunks), map(len, chunks), strict=True))


def joined_crc32(parts: Iterable[tuple[int, int]]) -> int:
    """The checksum of some parts end to end, from the checksum and the size of each."""
    from zlib_ng import zlib_ng

    checksum = 0
    for part, size in parts:
        checksum = zlib_ng.crc32_combine(checksum, part, size)
    return checksum
