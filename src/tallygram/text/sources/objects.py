"""Records that a program holds: dicts, and the tables of pandas, Polars, Arrow and Hugging Face.

No such library is imported. An object is known by the names that it has.
"""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice, tee
from typing import Any

from tallygram.runtime.errors import InputError
from tallygram.text import blocks
from tallygram.text.blocks import batches, column_names, column_values
from tallygram.text.sources.documents import (
    Documents,
    Form,
    Request,
    column_texts,
    find_column,
    needs_field,
    value_at,
)

NAME = "the corpus"


def as_record(item: Any) -> Mapping[Any, Any] | None:
    """A dict, a named tuple or a row of Spark as a mapping. None for anything else."""
    if isinstance(item, Mapping):
        return item
    convert = getattr(item, "_asdict", None) or getattr(item, "asDict", None)
    return convert() if convert else None


def object_documents(source: Any, request: Request) -> Iterator[Documents]:
    """From a table, a dict of columns, an iterable of records, or an iterable of strings that are documents."""
    if request.whole_records and hasattr(source, "read_next_batch"):
        source = source.read_all()  # a stream gives each column only once
    names = list(source) if isinstance(source, Mapping) else column_names(source)
    records: Iterator[Mapping[Any, Any]]
    keys: list[str] = []
    values: Iterable[Any]
    if names is None:
        items = column_values(source)
        items, again = tee(items) if request.whole_records else (items, ())
        values, records = _field_of_each(items, request), (as_record(item) or {} for item in again)
    else:
        place, keys = find_column(names, request.decoding.field, NAME, Form.OBJECTS)
        values = _column(source, names[place])
        rows = zip(*(_column(source, name) for name in names), strict=False)
        records = (dict(zip(names, each, strict=True)) for each in rows)
    row = 1
    for batch in batches(values):
        whole = list(islice(records, len(batch))) if request.whole_records else None
        if whole is not None and len(whole) < len(batch):
            raise InputError(f"the columns of {NAME} differ in length")
        yield Documents(column_texts(batch, keys, request, NAME, row), whole, Form.OBJECTS, NAME)
        row += len(batch)


def _column(table: Any, name: Any) -> Iterable[Any]:
    if hasattr(table, "select_columns"):  # Hugging Face, which would otherwise decode the audio in other columns
        parts = table.select_columns([name]).with_format(None).iter(blocks.BLOCK_SENTENCES)
    elif hasattr(table, "collect_batches"):  # a lazy frame of Polars
        parts = table.select(name).collect_batches()
    elif hasattr(table, "scanner"):  # a dataset of Arrow
        parts = table.to_batches(columns=[name])
    elif hasattr(table, "read_next_batch"):  # a stream of Arrow
        parts = table
    else:
        parts = [table.select(name).collect() if hasattr(table, "collect") else table]
    for part in parts:
        if isinstance(part[name], (str, bytes)) or not isinstance(part[name], Iterable):
            raise InputError(f"{NAME} is one record, not a dict of columns; put it in a list")
        yield from column_values(part[name])


def _field_of_each(items: Iterable[Any], request: Request) -> Iterator[Any]:
    for row, item in enumerate(items, 1):
        if (record := as_record(item)) is None:
            if request.field and "field" not in request.decoding.optional and item is not None:
                raise InputError(
                    f"{NAME}, row {row}: {item!r:.40} is not a record, so it has no field {request.field!r}"
                )
            yield item
        elif not request.field:
            raise needs_field(NAME, Form.OBJECTS, islice(record, 100))
        else:
            try:
                yield value_at(record, request.field)
            except ValueError as error:
                raise InputError(f"{NAME}, row {row}: {error}") from None
