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
    joined_texts,
    needs_field,
    record_text,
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
    fields = request.decoding.fields or ("",)
    if (request.whole_records or len(fields) > 1) and hasattr(type(source), "read_next_batch"):
        source = source.read_all()  # a stream gives each column only once
    names = list(source) if isinstance(source, Mapping) else column_names(source)
    records: Iterator[Any]  # mappings, or else rows of cells under the header
    header: list[str] = []
    sources: list[tuple[str, list[str], Iterator[Any]]] = []  # each field, the keys into its values, and the values
    if names is None:
        items = column_values(source)
        items, again = tee(items) if request.whole_records else (items, ())
        records = (as_record(item) or {} for item in again)
        sources.append((request.field, [], _field_of_each(items, request)))
    else:
        for field in fields:
            place, keys = find_column(names, field, NAME, Form.OBJECTS)
            sources.append((field, keys, _column(source, names[place])))
        columns = _all_columns(source, names) if request.whole_records else []
        header, records = [str(name) for name, _ in columns], zip(*(cells for _, cells in columns), strict=False)
    row = 1
    first_values, *other_values = (values for _, _, values in sources)
    for batch in batches(first_values):
        of_fields = [batch, *(list(islice(values, len(batch))) for values in other_values)]
        whole = list(islice(records, len(batch))) if request.whole_records else None
        if any(each is not None and len(each) < len(batch) for each in (*of_fields, whole)):
            raise InputError(f"the columns of {NAME} differ in length")
        texts = [
            column_texts(values, field, keys, request, NAME, row)
            for (field, keys, _), values in zip(sources, of_fields, strict=True)
        ]
        yield Documents(joined_texts(texts, request.decoding), whole, Form.OBJECTS, NAME, columns=header)
        row += len(batch)
    if any(list(islice(values, 1)) for values in other_values):
        raise InputError(f"the columns of {NAME} differ in length")


def _all_columns(table: Any, names: list[Any]) -> list[tuple[Any, Iterable[Any]]]:
    """Each column's name and values. Columns are taken by position in the tables that let two have one name."""
    if hasattr(type(table), "itercolumns"):  # Arrow
        return list(zip(names, map(column_values, table.itercolumns()), strict=True))
    if not hasattr(type(table), "iloc"):
        return [(name, _column(table, name)) for name in names]
    # In pandas a named level of the index counts as a column too, unless it only repeats one.
    columns = list(table.items())
    named_levels = []
    for number, level_name in enumerate(table.index.names):
        level = table.index.get_level_values(number)
        is_repeat = any(name == level_name and list(cells) == list(level) for name, cells in columns)
        if level_name is not None and not is_repeat:
            named_levels.append((level_name, level))
    return named_levels + columns


def _column(table: Any, name: Any) -> Iterator[Any]:
    if hasattr(type(table), "select_columns"):  # Hugging Face, which would otherwise decode the audio in other columns
        parts = table.select_columns([name]).with_format(None).iter(blocks.BLOCK_SENTENCES)
    elif hasattr(type(table), "collect_batches"):  # a lazy frame of Polars
        parts = table.select(name).collect_batches()
    elif hasattr(type(table), "scanner"):  # a dataset of Arrow
        parts = table.to_batches(columns=[name])
    elif hasattr(type(table), "read_next_batch"):  # a stream of Arrow
        parts = table
    else:
        parts = [table.select(name).collect() if hasattr(type(table), "collect") else table]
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
                is_joined = len(request.decoding.fields) > 1
                yield record_text(record, request.decoding) if is_joined else value_at(record, request.field)
            except ValueError as error:
                raise InputError(f"{NAME}, row {row}: {error}") from None
