"""Writing rows of Parquet files with the types, metadata, compression and size of row group that they came with."""

import base64
import io
import json
from contextlib import suppress
from typing import Any

import pyarrow
import pyarrow.parquet

from tallygram.io.output import Writer
from tallygram.runtime.errors import UsageError
from tallygram.text.sources import parquet_footer as thrift
from tallygram.text.sources.parquet_layout import Storage, TableLayout, restore_types

_GROUP_BYTES = 1 << 26  # a row group waits in memory, and beyond this size it compresses no better
_ARROW_SCHEMA, _SPARK_SCHEMA = b"ARROW:schema", b"org.apache.spark.sql.parquet.row.metadata"
_CODECS = {"UNCOMPRESSED": "NONE", "LZ4_HADOOP": "LZ4", "UNKNOWN": "LZ4"}  # PyArrow's names for reading and for writing
_SPECIAL_ENCODINGS = {"DELTA_BINARY_PACKED", "DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY", "BYTE_STREAM_SPLIT"}


class ParquetOutput:
    """The `added` columns go last, and replace any of their names. Arrow and Spark both know their types' names."""

    def __init__(self, out: Writer, added: dict[str, str], layout: TableLayout, schema: Any) -> None:
        self._out, self._added, self._layout = out, added, layout
        self._columns = [layout.columns[place] for place in self._kept_places(schema)]
        self._waiting: list[Any] = []
        self._waiting_rows = self._waiting_bytes = 0
        self._sink = _OutputStream(out)
        self._schema = self._with_score(schema)
        self._writer = pyarrow.parquet.ParquetWriter(self._sink, self._schema, **self._options())

    def write(self, rows: Any, added: dict[str, list[Any]], layout: TableLayout) -> None:
        if not self._with_score(layout.schema).equals(self._with_score(self._layout.schema)):
            raise UsageError("the Parquet files have different columns, so filter them one by one")
        if not self._with_score(rows.schema).equals(self._schema):
            raise UsageError("only some of the Parquet files store times as INT96, so filter them one by one")
        if not len(rows):
            return
        columns = [rows.column(place) for place in self._kept_places(rows.schema)]
        columns += [pyarrow.array(added[name], kind) for name, kind in self._added.items()]
        self._waiting.append(pyarrow.Table.from_arrays(columns, schema=self._schema))
        self._waiting_rows += len(rows)
        self._waiting_bytes += rows.get_total_buffer_size()  # older PyArrow has no `nbytes` for string_view
        if self._waiting_rows >= layout.group_rows or self._waiting_bytes >= _GROUP_BYTES:
            self._write_group()

    def close(self) -> None:
        with self._writer:
            self._write_group()
            self._sink.target = ending = io.BytesIO()
        footer_start = thrift.seek_footer(ending)
        footer = thrift.read_struct(ending)
        restore_types(footer, self._columns)
        entries = [
            {thrift.KEY: (thrift.BINARY, key), thrift.VALUE: (thrift.BINARY, value)}
            for key, value in self._metadata().items()
        ]
        if entries:
            footer[thrift.KEY_VALUES] = thrift.LIST, (thrift.STRUCT, entries)
        self._out.write(ending.getvalue()[:footer_start] + thrift.footer_bytes(footer))

    def _write_group(self) -> None:
        waiting, self._waiting, self._waiting_rows, self._waiting_bytes = self._waiting, [], 0, 0
        if waiting:
            group = pyarrow.concat_tables(waiting)
            self._writer.write_table(group, row_group_size=len(group))

    def _kept_places(self, schema: Any) -> list[int]:
        return [place for place, name in enumerate(schema.names) if name not in self._added]

    def _with_score(self, schema: Any) -> Any:
        score = [pyarrow.field(name, kind) for name, kind in self._added.items()]
        return pyarrow.schema([*map(schema.field, self._kept_places(schema)), *score], schema.metadata)

    def _options(self) -> dict[str, Any]:
        leaves = [leaf for column in self._columns for leaf in thrift.leaves(column.elements)]
        options = {
            "store_schema": False,
            "use_compliant_nested_type": any(
                element[thrift.NAME][1] == b"element" for column in self._columns for element in column.elements[1:]
            ),  # the items of a list keep their name, which is either this one or Arrow's own
            "store_decimal_as_integer": any(map(thrift.is_integer_decimal, leaves)),
        }
        # Options for a leaf go by its path in the new file, which an empty file with the same schema shows.
        pyarrow.parquet.write_table(self._schema.empty_table(), empty := io.BytesIO(), **options)
        written = list(pyarrow.parquet.read_metadata(empty).schema)
        storage = [each for column in self._columns for each in column.storage]
        storage += [Storage(storage[0].compression if storage else "NONE")] * len(self._added)
        compression, dictionary, encoding = {}, [], {}
        for leaf, stored in zip(written, storage, strict=True):
            compression[leaf.path] = _CODECS.get(stored.compression, stored.compression)
            if any("DICTIONARY" in each for each in stored.encodings):
                dictionary.append(leaf.path)
            elif (special := _SPECIAL_ENCODINGS.intersection(stored.encodings)) and not _is_decimal(leaf):
                encoding[leaf.path] = min(special)
        return {**options, "compression": compression, "use_dictionary": dictionary, "column_encoding": encoding}

    def _metadata(self) -> dict[bytes, bytes]:
        """The input's. Arrow and Spark keep schemas of their own there, which must list the score too."""
        metadata = dict(self._layout.metadata)
        if self._added and _ARROW_SCHEMA in metadata:
            metadata[_ARROW_SCHEMA] = base64.b64encode(self._with_score(self._layout.schema).serialize())
        if self._added and _SPARK_SCHEMA in metadata:
            with suppress(ValueError, LookupError, TypeError):  # before version 1.2, it was not JSON
                schema = json.loads(metadata[_SPARK_SCHEMA])
                added = [
                    {"name": name, "type": kind, "nullable": True, "metadata": {}} for name, kind in self._added.items()
                ]
                schema["fields"] = [*(field for field in schema["fields"] if field["name"] not in self._added), *added]
                metadata[_SPARK_SCHEMA] = json.dumps(schema).encode()
        return metadata


def _is_decimal(leaf: Any) -> bool:
    """A decimal may be written in another physical type than it had, which its old encoding need not suit."""
    return bool(leaf.converted_type == "DECIMAL")


class _OutputStream(io.RawIOBase):
    def __init__(self, target: Writer | io.BytesIO) -> None:
        self.target = target

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.target.write(bytes(data))
        return len(data)
