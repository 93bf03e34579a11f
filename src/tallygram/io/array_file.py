"""The one container for named arrays: model files, counts files and scratch files. docs/formats.md gives its layout."""

import json
import re
import struct
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tallygram.io.mapping import MappedFile
from tallygram.io.output import Writer
from tallygram.runtime import parallel
from tallygram.runtime.errors import InputError
from tallygram.runtime.progress import Advance

FORMAT_VERSION = 2

_PREAMBLE = struct.Struct("<16sIII")  # magic, format version, size of the header, its CRC-32
_ALIGNMENT = 64
_CHECKSUM_CHUNK = 1 << 22
_SIMPLE_TYPE = re.compile(r"bool|u?int(8|16|32|64)|float(32|64)|S[1-9]\d{0,3}")

RecordTypes: TypeAlias = Mapping[str, np.dtype[Any]]  # the names that a header may use for structured types


def write_array_file(
    out: Writer,
    magic: bytes,
    header: Mapping[str, Any],
    arrays: Mapping[str, NDArray[Any]],
    record_types: RecordTypes | None = None,
    advance: Advance | None = None,
) -> None:
    """`header` holds any settings that JSON can, and `magic` is the 16 bytes that say what kind of file this is."""
    names = {dtype: name for name, dtype in (record_types or {}).items()}
    flat = {name: np.ascontiguousarray(array).reshape(-1) for name, array in arrays.items()}
    listing = []
    for name, array in flat.items():
        kind = names.get(array.dtype) or (f"S{array.itemsize}" if array.dtype.kind == "S" else array.dtype.name)
        shape = {"shape": arrays[name].shape} if arrays[name].ndim > 1 else {}
        listing.append({"name": name, "type": kind, "length": len(array), "crc32": crc32(array), **shape})
    encoded = json.dumps({**header, "columns": listing}, allow_nan=False).encode()
    out.write(_PREAMBLE.pack(magic, FORMAT_VERSION, len(encoded), zlib.crc32(encoded)) + encoded)
    for array in flat.values():
        out.write(bytes(-out.written % _ALIGNMENT))
        out.write(array, advance)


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
                start = offset + -offset % _ALIGNMENT
                if (offset := start + length * dtype.itemsize) <= len(buffer):
                    arrays[column["name"]] = np.frombuffer(buffer, dtype, length, start).reshape(
                        column.get("shape", -1)
                    )
                checksums[column["name"]] = column["crc32"]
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

    data, checksum = column.view(np.uint8).data, 0
    chunks = [data[start : start + _CHECKSUM_CHUNK] for start in range(0, len(data), _CHECKSUM_CHUNK)]
    for chunk, part in zip(chunks, parallel.stream(zlib_ng.crc32, chunks), strict=True):
        checksum = zlib_ng.crc32_combine(checksum, part, len(chunk))
    return checksum
