"""Reading and writing the footer of a Parquet file, which PyArrow gives no way to change.

The footer is a struct in Thrift's compact encoding. Here a struct is a dict from each field's number to its type and
value, so that fields that this module does not know pass through. The numbers are those of `parquet.thrift`.
"""

import io
from typing import IO, Any, TypeAlias

Struct: TypeAlias = dict[int, tuple[int, Any]]

TRUE, FALSE, BYTE, I16, I32, I64, DOUBLE, BINARY, LIST, SET, MAP, STRUCT = range(1, 13)  # Thrift's types
SCHEMA, ROW_GROUPS, KEY_VALUES = 2, 4, 5  # fields of the footer
TYPE, TYPE_LENGTH, REPETITION, NAME, CHILDREN = range(1, 6)  # fields of an element of the schema
ANNOTATIONS = range(6, 11)  # its other fields: converted type, scale, precision, field id and logical type
KEY, VALUE = 1, 2  # fields of an entry in KEY_VALUES
_CHUNKS, _CHUNK_METADATA, _STATISTICS = 1, 3, 12  # fields of a row group, of a chunk and of its metadata
INT32, INT64, INT96, FIXED_LEN_BYTE_ARRAY = 1, 2, 3, 7  # values of TYPE
_CONVERTED_TYPE, _DECIMAL = 6, 5  # an annotation, and one of its values

_MAGIC = b"PAR1"
_TAIL_BYTES = 8  # a file ends with its footer, the footer's length in 4 bytes, and _MAGIC
_LONG_LIST = 15  # from this size on, a list's size follows its header instead of being part of it


def seek_footer(file: IO[bytes]) -> int:
    file.seek(-_TAIL_BYTES, io.SEEK_END)
    return file.seek(-_TAIL_BYTES - int.from_bytes(file.read(4), "little"), io.SEEK_END)


def footer_bytes(footer: Struct) -> bytes:
    """All that follows the data in a file."""
    encoded = _encode(STRUCT, footer)
    return encoded + len(encoded).to_bytes(4, "little") + _MAGIC


def leaves(elements: list[Struct]) -> list[Struct]:
    """The elements of a schema that hold values: one for each chunk of a row group."""
    return [element for element in elements if not count_children(element) and TYPE in element]


def count_children(element: Struct) -> int:
    return int(element[CHILDREN][1]) if CHILDREN in element else 0


def is_integer_decimal(leaf: Struct) -> bool:
    return leaf.get(_CONVERTED_TYPE) == (I32, _DECIMAL) and leaf[TYPE][1] in (INT32, INT64)


def items(struct: Struct, field: int) -> list[Struct]:
    """The list in that field."""
    return list(struct[field][1][1]) if field in struct else []


def match_chunks_to_schema(footer: Struct) -> None:
    """Give each chunk the type that the schema now states. Its statistics go, as each type has an order of its own."""
    columns = leaves(items(footer, SCHEMA))
    for group in items(footer, ROW_GROUPS):
        for column, chunk in zip(columns, items(group, _CHUNKS), strict=True):
            if (metadata := chunk[_CHUNK_METADATA][1])[TYPE] != column[TYPE]:
                metadata[TYPE] = column[TYPE]
                metadata.pop(_STATISTICS, None)


def read_struct(file: IO[bytes], last_field: int | None = None) -> Struct:
    struct: Struct = {}
    field = 0
    while field != last_field and (header := file.read(1)[0]):
        step, kind = divmod(header, 16)
        field = field + step if step else _read(file, I16)
        struct[field] = kind, None if kind in (TRUE, FALSE) else _read(file, kind)
    return struct


def _read(file: IO[bytes], kind: int) -> Any:
    if kind == STRUCT:
        return read_struct(file)
    if kind in (I16, I32, I64):
        zigzag = _read_varint(file)
        return (zigzag >> 1) ^ -(zigzag & 1)
    if kind in (LIST, SET):
        size, item_kind = divmod(file.read(1)[0], 16)
        return item_kind, [_read(file, item_kind) for _ in range(_read_varint(file) if size == _LONG_LIST else size)]
    if kind == MAP:
        raise OSError("its footer holds a map, which Parquet does not use")
    return file.read(_read_varint(file) if kind == BINARY else 8 if kind == DOUBLE else 1)


def _read_varint(file: IO[bytes]) -> int:
    byte = file.read(1)[0]
    return byte if byte < 0x80 else byte & 0x7F | _read_varint(file) << 7


def _encode(kind: int, value: Any) -> bytes:
    if kind == STRUCT:
        parts, previous = [], 0
        for field, (field_kind, content) in sorted(value.items()):
            step, previous = field - previous, field
            parts.append(
                bytes([step << 4 | field_kind]) if 0 < step < 16 else bytes([field_kind]) + _encode(I16, field)
            )
            parts.append(b"" if content is None else _encode(field_kind, content))
        return b"".join(parts) + b"\0"
    if kind in (I16, I32, I64):
        return _varint((value << 1) ^ (value >> 63))
    if kind in (LIST, SET):
        item_kind, values = value
        header = bytes([min(len(values), _LONG_LIST) << 4 | item_kind])
        size = _varint(len(values)) if len(values) >= _LONG_LIST else b""
        return header + size + b"".join(_encode(item_kind, each) for each in values)
    return (_varint(len(value)) if kind == BINARY else b"") + bytes(value)


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)
