"""Documents that are one field of a record: JSON Lines and Parquet."""

import io
import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from tallygram.runtime.arrays import Mask
from tallygram.runtime.budget import size_text
from tallygram.runtime.errors import InputError, UsageError, option, quoted
from tallygram.text.parquet_layout import TableLayout, largest_page, metadata_with_int96_as_bytes

_PARQUET_BATCH_BYTES = 1 << 18  # larger batches were no quicker
_PARQUET_STEP_ROWS = 32  # few enough to hold at once if they prove long, and enough to read short rows quickly
_PAGE_COPIES = 3  # Arrow holds a page as stored, decompressed, and decoded if it is a dictionary
_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")


@dataclass
class Documents:
    """Some records, as the file had them, with the text of each."""

    texts: list[str]
    records: Any  # a list of lines, or an Arrow table
    skipped: int = 0
    layout: TableLayout | None = None  # of the Parquet file, where whole records were asked for


def json_fields(head: bytes) -> list[str] | None:
    """If a file with this start is JSON Lines: the fields of an early record that hold text."""
    lines = head.removeprefix(b"\xef\xbb\xbf").strip().splitlines()[:3]
    for line in lines:
        with suppress(ValueError, RecursionError):
            if line.lstrip().startswith(b"{") and (record := json.loads(line.decode(errors="replace"))):
                return [name for name, value in record.items() if isinstance(value, str)]
    return [] if lines and lines[0].startswith(b'{"') and len(lines[0]) > 30_000 else None  # cut off by the head


def is_json_lines(name: str, head: bytes) -> bool:
    return json_fields(head) is not None or any(suffix in name.lower()[-12:] for suffix in _JSON_SUFFIXES)


def needs_field(name: str, kind: str, fields: list[str]) -> InputError:
    known = f" (it has {', '.join(map(quoted, fields[:8]))})" if fields else ""
    return InputError(f"{name} is {kind}: name the field that holds the text with {option('field')}{known}")


def json_documents(blocks: Iterable[tuple[int, bytes]], name: str, field: str, skip_bad: bool) -> Iterator[Documents]:
    decode = json.JSONDecoder(strict=False).decode
    for first_line, data in blocks:
        documents = Documents([], [])
        for number, line in enumerate(data.decode().split("\n"), first_line):
            if not (line := line.strip(" \t\ufeff")):
                continue
            try:
                documents.texts.append(_text_of(decode(line), field))
                documents.records.append(line)
            except (ValueError, RecursionError) as error:
                if not skip_bad:
                    problem = f"it is not JSON ({error.msg})" if isinstance(error, json.JSONDecodeError) else error
                    raise InputError(f"{name}, line {number}: {problem}. Each line must be one JSON object") from None
                documents.skipped += 1
        yield documents


def _text_of(record: Any, field: str) -> str:
    if not isinstance(record, dict):
        raise ValueError("it is not an object")
    value: Any = record
    for key in [field] if field in record else field.split("."):
        if not isinstance(value, dict) or key not in value:
            raise ValueError(
                f"it has no field {quoted(field)}, only {', '.join(map(quoted, list(record)[:8])) or 'none'}"
            )
        value = value[key]
    if not isinstance(value, str):
        raise ValueError(f"its field {quoted(field)} is {json.dumps(value)[:20]}, not text")
    return value


def parquet_documents(
    raw: io.BufferedReader, name: str, field: str | None, skip_bad: bool, whole_records: bool, memory: int = -1
) -> Iterator[Documents]:
    """`memory` is the bytes that a page of the text column may take up, or negative for no limit."""
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise UsageError(f"{name} is Parquet, which needs PyArrow: install `tallygram[parquet]`") from None
    if not raw.seekable():
        raise InputError(f"{name} is Parquet, which is read from its end, so it must be a file and not a pipe")
    try:
        file = pyarrow.parquet.ParquetFile(raw)
        fields = [
            each.name
            for each in file.schema_arrow
            if "string" in str(getattr(each.type, "value_type", each.type)) and not each.type.num_fields
        ]
        if field not in fields:
            raise needs_field(name, "Parquet" + f" with no text column {quoted(field or '')}" * bool(field), fields)
        if memory >= 0:
            _require_pages_to_fit(raw, name, file.metadata, field, memory)
        layout = TableLayout.of(raw, file) if whole_records else None
        metadata = metadata_with_int96_as_bytes(raw, file) if whole_records else file.metadata
        file = pyarrow.parquet.ParquetFile(raw, metadata=metadata, buffer_size=1 << 20, pre_buffer=False)
        row = 1
        for batch in _batches_by_bytes(file, None if whole_records else [field]):
            column = batch.column(field)
            if column.null_count and not skip_bad:
                raise InputError(
                    f"{name}, row {row + column.to_pylist().index(None)}: its field {quoted(field or '')} is null"
                )
            kept = kept_rows(batch, np.asarray(column.is_valid())) if column.null_count else batch
            yield Documents(kept.column(field).to_pylist(), kept, column.null_count, layout)
            row += len(batch)
        if row == 1:  # no rows, but a writer still needs the columns
            yield Documents([], file.schema_arrow.empty_table(), layout=layout)
    except (pyarrow.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"{name} is a damaged Parquet file ({error}). Fetch it again") from error


def _require_pages_to_fit(raw: io.BufferedReader, name: str, metadata: Any, field: str | None, memory: int) -> None:
    """A page is decompressed whole, however few of its rows are asked for."""
    column = [leaf.path for leaf in metadata.schema].index(field)
    for group in range(metadata.num_row_groups):
        chunk = metadata.row_group(group).column(column)
        could_be_too_large = _PAGE_COPIES * chunk.total_uncompressed_size > memory
        if could_be_too_large and _PAGE_COPIES * (size := largest_page(raw, chunk)) > memory:
            raise InputError(
                f"{name} has a Parquet page of {size_text(size)}, which is read whole and does not fit the memory "
                f"budget. Raise {option('memory')}, or write the file with smaller row groups"
            )


def kept_rows(table: Any, keep: Mask) -> Any:
    import pyarrow

    try:
        return table if keep.all() else table.filter(keep)
    except pyarrow.ArrowNotImplementedError:  # Arrow cannot filter some types, such as string_view, but slices all
        runs = np.flatnonzero(np.diff(keep, prepend=False, append=False)).reshape(-1, 2)
        return pyarrow.concat_tables([table[:0], *(table[start:stop] for start, stop in runs)]).combine_chunks()


def _batches_by_bytes(file: Any, columns: list[str | None] | None) -> Iterator[Any]:
    """Tables of about _PARQUET_BATCH_BYTES, or of one row if it is longer.

    The sizes in the footer are no bound, since rows differ, and a repeated value is stored only once.
    """
    import pyarrow

    steps, size = [], 0
    for group in range(file.num_row_groups):  # a reader of several groups keeps memory from those it has finished
        stored = file.metadata.row_group(group)
        rows_that_fit = _PARQUET_BATCH_BYTES * stored.num_rows // max(stored.total_byte_size, 1)
        for step in file.iter_batches(min(max(rows_that_fit, 1), _PARQUET_STEP_ROWS), [group], columns, False):
            steps.append(step)
            size += step.get_total_buffer_size()
            if size >= _PARQUET_BATCH_BYTES:
                yield pyarrow.Table.from_batches(steps).combine_chunks()
                steps, size = [], 0
    if steps:
        yield pyarrow.Table.from_batches(steps).combine_chunks()
