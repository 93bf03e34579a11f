"""Records in a Parquet file."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np

from tallygram.io.extras import import_extra
from tallygram.runtime.arrays import Mask
from tallygram.runtime.budget import size_text
from tallygram.runtime.errors import InputError, option
from tallygram.text.sources.documents import (
    Documents,
    Form,
    Request,
    column_texts,
    find_column,
    joined_texts,
    needs_field,
)
from tallygram.text.sources.parquet_layout import TableLayout, largest_page, metadata_with_int96_as_bytes

_PARQUET_BATCH_BYTES = 1 << 18  # larger batches were no quicker
_PARQUET_STEP_ROWS = 32  # few enough to hold at once if they prove long, and enough to read short rows quickly
_PAGE_COPIES = 3  # Arrow holds a page as stored, decompressed, and decoded if it is a dictionary


@contextmanager
def _opened(raw: IO[bytes], name: str) -> Iterator[Any]:
    """Arrow's `ParquetFile`. In this block, an error of Arrow's is damage."""
    pyarrow = import_extra("pyarrow", "parquet", f"{name}, a Parquet file,")
    parquet = import_extra("pyarrow.parquet", "parquet", f"{name}, a Parquet file,")
    try:
        yield parquet.ParquetFile(raw)
    except (pyarrow.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"{name} is a damaged Parquet file ({error}). Fetch it again") from error


def row_group_bytes(raw: IO[bytes], name: str) -> list[int]:
    """Before compression."""
    with _opened(raw, name) as file:
        return [file.metadata.row_group(group).total_byte_size for group in range(file.num_row_groups)]


def parquet_documents(raw: IO[bytes], name: str, request: Request) -> Iterator[Documents]:
    with _opened(raw, name) as file:
        import pyarrow
        from pyarrow import parquet

        groups = range(request.share.start, request.share.stop) if request.share else range(file.num_row_groups)
        paths = {field: _text_path(file.schema_arrow, field, name) for field in request.decoding.fields or [""]}
        leaves = [".".join(path) for path in paths.values()]
        for leaf in leaves:
            _require_pages_to_fit(raw, name, file.metadata, groups, leaf, request.memory // len(leaves))
        layout = TableLayout.of(raw, file) if request.whole_records else None
        metadata = metadata_with_int96_as_bytes(raw, file) if layout else file.metadata
        file = parquet.ParquetFile(
            raw, metadata=metadata, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
        )
        row = 1 + sum(metadata.row_group(group).num_rows for group in range(groups.start))
        for batch in _batches_by_bytes(file, groups, None if layout else leaves):
            columns = [
                column_texts(_values(batch.column(column), pyarrow), field, keys, request, name, row)
                for field, (column, *keys) in paths.items()
            ]
            texts = joined_texts(columns, request.decoding)
            row += len(batch)
            if skipped := texts.count(None) if request.skip_bad else 0:
                batch = kept_rows(batch, np.array([text is not None for text in texts]))
                texts = [text for text in texts if text is not None]
            yield Documents(texts, batch if layout else None, Form.PARQUET, name, skipped, layout)
        if row == 1:  # no rows, but a writer still needs the columns
            yield Documents([], file.schema_arrow.empty_table(), Form.PARQUET, name, layout=layout)


def _values(column: Any, pyarrow: Any) -> list[Any]:
    """Arrow does not check that what it reads as a string is UTF-8. Bytes that are not get the usual treatment."""
    try:
        return list(column.to_pylist())
    except UnicodeError:
        return list(column.cast(pyarrow.large_binary()).to_pylist())


def _text_path(schema: Any, field: str, name: str) -> list[str]:
    """The name of the top-level column, and then the keys that lead from it to the text."""
    paths = list(_text_paths(schema))
    place, beyond_text = find_column([".".join(path) for path in paths], field, name, Form.PARQUET)
    if beyond_text:
        raise needs_field(name, Form.PARQUET, map(".".join, paths), field)
    find_column(schema.names, paths[place][0], name, Form.PARQUET)  # refuses a name that two columns have
    return paths[place]


def _text_paths(fields: Any) -> Iterator[list[str]]:
    for each in fields:
        kind = str(getattr(each.type, "value_type", each.type))  # of a dictionary, that of its values
        if str(each.type).startswith("struct"):
            yield from ([each.name, *path] for path in _text_paths(each.type))
        elif not each.type.num_fields and ("string" in kind or "binary" in kind or kind == "null"):
            yield [each.name]


def _require_pages_to_fit(raw: IO[bytes], name: str, metadata: Any, groups: range, field: str, memory: int) -> None:
    """A page is decompressed whole, however few of its rows are asked for."""
    column = [leaf.path for leaf in metadata.schema].index(field)
    for group in groups:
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


def _batches_by_bytes(file: Any, groups: range, columns: list[str] | None) -> Iterator[Any]:
    """Tables of about _PARQUET_BATCH_BYTES, or of one row if it is longer.

    The sizes in the footer are no bound, since rows differ, and a repeated value is stored only once.
    """
    import pyarrow

    steps, size = [], 0
    for group in groups:  # a reader of several groups keeps memory from those it has finished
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
