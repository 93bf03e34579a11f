"""How a Parquet file stores its columns, so that rows taken from it can be stored in the same way.

Arrow has no type that holds every INT96 time: nanoseconds overflow after the year 2262, and coarser units drop digits.
Parquet encodes INT96 just as it does strings of 12 bytes, so such a column is read and written as those.
"""

import io
from dataclasses import dataclass
from typing import IO, Any

from tallygram.text.sources import parquet_footer as thrift
from tallygram.text.sources.parquet_footer import Struct

_INT96_BYTES = 12
_PAGE_BYTES, _STORED_PAGE_BYTES = 2, 3  # fields of the header of a page


@dataclass(frozen=True)
class Storage:
    """Of one leaf column, in PyArrow's words."""

    compression: str = "SNAPPY"
    encodings: tuple[str, ...] = ()


@dataclass(frozen=True)
class TableColumn:
    """A top-level column."""

    elements: list[Struct]  # its part of the file's schema, each parent before its children
    storage: list[Storage]  # for each of its leaves


@dataclass(frozen=True)
class TableLayout:
    schema: Any  # Arrow's, with INT96 as times
    columns: list[TableColumn]
    metadata: dict[bytes, bytes]
    group_rows: int  # of the largest row group

    @classmethod
    def of(cls, raw: IO[bytes], file: Any) -> "TableLayout":
        """`file` is the ParquetFile over `raw`."""
        groups = [file.metadata.row_group(number) for number in range(file.num_row_groups)]
        largest = max(groups, key=lambda group: group.num_rows, default=None)
        chunks = map(largest.column, range(largest.num_columns)) if largest else ()
        storage = (Storage(chunk.compression, chunk.encodings) for chunk in chunks)
        thrift.seek_footer(raw)
        columns = [
            TableColumn(elements, [next(storage, Storage()) for _ in thrift.leaves(elements)])
            for elements in top_level_columns(thrift.read_struct(raw, last_field=thrift.SCHEMA))
        ]
        return cls(file.schema_arrow, columns, file.metadata.metadata or {}, largest.num_rows if largest else 0)


def largest_page(raw: IO[bytes], chunk: Any) -> int:
    """In bytes, once decompressed. Only the headers of the pages say it."""
    place = chunk.dictionary_page_offset or chunk.data_page_offset
    end, largest = place + chunk.total_compressed_size, 0
    while place < end:
        raw.seek(place)
        try:
            header = thrift.read_struct(raw)
            largest = max(largest, header[_PAGE_BYTES][1])
            place = raw.tell() + abs(header[_STORED_PAGE_BYTES][1])
        except (LookupError, TypeError, ValueError, OverflowError, RecursionError):
            raise OSError("the header of a page cannot be read") from None
    return largest


def top_level_columns(footer: Struct) -> list[list[Struct]]:
    columns: list[list[Struct]] = []
    awaited = 0
    for element in thrift.items(footer, thrift.SCHEMA)[1:]:  # the first is the root
        if not awaited:
            columns.append([])
            awaited = 1
        columns[-1].append(element)
        awaited += thrift.count_children(element) - 1
    return columns


def metadata_with_int96_as_bytes(raw: IO[bytes], file: Any) -> Any:
    import pyarrow.parquet

    if all(column.physical_type != "INT96" for column in file.schema):
        return file.metadata
    thrift.seek_footer(raw)
    footer = thrift.read_struct(raw)
    for leaf in thrift.leaves(thrift.items(footer, thrift.SCHEMA)):
        if leaf[thrift.TYPE][1] == thrift.INT96:
            leaf[thrift.TYPE] = thrift.I32, thrift.FIXED_LEN_BYTE_ARRAY
            leaf[thrift.TYPE_LENGTH] = thrift.I32, _INT96_BYTES
    thrift.match_chunks_to_schema(footer)
    return pyarrow.parquet.read_metadata(io.BytesIO(thrift.footer_bytes(footer)))


def restore_types(footer: Struct, originals: list[TableColumn]) -> None:
    """Give the first columns of a new file the types that they came with, and that Arrow may have no word for."""
    for written, original in zip(top_level_columns(footer), originals, strict=False):
        pairs = zip(written, original.elements, strict=True)
        if list(map(_shape, written)) != list(map(_shape, original.elements)):  # an old form of list was modernised
            pairs = zip(thrift.leaves(written), thrift.leaves(original.elements), strict=True)
        for new, old in pairs:
            if old.get(thrift.TYPE) == (thrift.I32, thrift.INT96):
                new[thrift.TYPE] = old[thrift.TYPE]
                del new[thrift.TYPE_LENGTH]
            if thrift.count_children(new) or new[thrift.TYPE] == old[thrift.TYPE]:
                for field in thrift.ANNOTATIONS:
                    new.pop(field, None)
                new.update({field: old[field] for field in thrift.ANNOTATIONS if field in old})
    thrift.match_chunks_to_schema(footer)


def _shape(element: Struct) -> tuple[int, object]:
    return thrift.count_children(element), element.get(thrift.REPETITION)
