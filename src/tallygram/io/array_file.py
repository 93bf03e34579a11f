"""The file that holds named columns behind a header. docs/formats.md gives the layout."""

import json
import struct
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tallygram.io.output import Writer
from tallygram.ngrams.layout import RECORD, TOP_RECORD, WIDE_RECORD
from tallygram.runtime import parallel, progress
from tallygram.runtime.errors import InputError

FORMAT_VERSION = 2

_PREAMBLE = struct.Struct("<16sIII")  # magic, format version, size of the header, its CRC-32
_ALIGNMENT = 64
_CHUNK = 1 << 22
_TYPES = {name: np.dtype(name) for name in ("uint8", "uint32", "int32", "int64", "float32")} | {
    "record": RECORD,
    "wide record": WIDE_RECORD,
    "top record": TOP_RECORD,
}
_TYPE_NAMES = {dtype: name for name, dtype in _TYPES.items()}


def write_container(
    out: Writer,
    magic: bytes,
    settings: Mapping[str, Any],
    columns: Mapping[str, NDArray[Any]],
) -> None:
    listing = [
        {"name": name, "type": _TYPE_NAMES[column.dtype], "length": len(column), "crc32": crc32(column)}
        for name, column in columns.items()
    ]
    header = json.dumps({**settings, "columns": listing}, allow_nan=False).encode()
    out.write(_PREAMBLE.pack(magic, FORMAT_VERSION, len(header), zlib.crc32(header)) + header)
    with progress.stage("Writing", sum(column.nbytes for column in columns.values())) as advance:
        for column in columns.values():
            out.write(bytes(-out.written % _ALIGNMENT))
            out.write(column, advance)


@dataclass(frozen=True, eq=False)
class Container:
    name: str
    settings: dict[str, Any]
    columns: dict[str, NDArray[Any]]
    checksums: dict[str, int]
    fingerprint: int  # the header's checksum, which covers those of the columns

    @classmethod
    def parse(cls, buffer: Any, name: str) -> "Container":
        """Reads only the header. The columns are views of the buffer."""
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
        header = bytes(buffer[_PREAMBLE.size : offset])
        if version < 1 or zlib.crc32(header) != fingerprint:
            raise damaged(name, "its header does not match its checksum")
        try:
            settings = json.loads(header)
            places, checksums = {}, {}
            for column in settings.pop("columns"):
                dtype, length = _TYPES[column["type"]], column["length"]
                if not (isinstance(column["name"], str) and isinstance(length, int) and length >= 0):
                    raise ValueError(length)
                offset += -offset % _ALIGNMENT
                places[column["name"]], checksums[column["name"]] = (dtype, length, offset), column["crc32"]
                offset += length * dtype.itemsize
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            raise damaged(name, "its header makes no sense") from None
        if offset != len(buffer):
            problem = "cut short" if offset > len(buffer) else "too long"
            raise damaged(name, f"it is {problem}, with {len(buffer):,} bytes where the header says {offset:,}")
        columns = {column: np.frombuffer(buffer, *place) for column, place in places.items()}
        return cls(name, settings, columns, checksums, fingerprint)

    def column(self, name: str, *types: DTypeLike) -> NDArray[Any]:
        column = self.columns.get(name)
        if column is None or column.dtype not in types:
            raise damaged(self.name, f"its column {name} is missing or of the wrong type")
        return column

    def verify(self, names: list[str] | None = None) -> None:
        """Check these columns, or all, against their checksums."""
        for name in names or self.columns:
            if crc32(self.columns[name]) != self.checksums[name]:
                raise damaged(self.name, f"its column {name} does not match its checksum")


def damaged(name: str, problem: str) -> InputError:
    return InputError(f"{name} is damaged: {problem}. Copy or build it again")


def crc32(column: NDArray[Any]) -> int:
    from zlib_ng import zlib_ng  # the same values as zlib, about ten times faster

    data, checksum = column.view(np.uint8).data, 0
    chunks = [data[start : start + _CHUNK] for start in range(0, len(data), _CHUNK)]
    for chunk, part in zip(chunks, parallel.stream(zlib_ng.crc32, chunks), strict=True):
        checksum = zlib_ng.crc32_combine(checksum, part, len(chunk))
    return checksum
