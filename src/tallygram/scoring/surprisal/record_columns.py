"""Naming the user's own columns in a table of scores, where they may be unnamed, repeated, or named as ours are."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from tallygram.text.blocks import Block
from tallygram.text.grouped_rows import GroupBlock
from tallygram.text.record_corpus import RecordBlock


class RecordColumn(NamedTuple):
    key: str  # unique in its record, as JSON and dicts need
    heading: str  # for TSV and pandas, which allow empty and repeated names


def named_records(block: Block, taken: Collection[str]) -> list[dict[RecordColumn, Any]]:
    """The fields of each record of a block, without its text. `taken` holds the names of the columns of scores."""
    if not isinstance(block, (RecordBlock, GroupBlock)):
        return []
    records = block.other_cells()
    headers = [tuple(name for name, _ in cells) for cells in records]
    columns = {header: _columns_of(header, taken) for header in set(headers)}
    return [
        {column: value for column, (_, value) in zip(columns[header], cells, strict=True)}
        for header, cells in zip(headers, records, strict=True)
    ]


def _columns_of(header: Sequence[str], taken: Collection[str]) -> list[RecordColumn]:
    """Keys for empty and repeated names take the forms that pandas gives them, and avoid the names in `header`."""
    columns: list[RecordColumn] = []
    used_keys: set[str] = set()
    for index, name in enumerate(header):
        heading = name
        while heading in taken or (heading != name and heading in header):
            heading = f"record_{heading}"
        key = stem = heading or f"Unnamed: {index}"
        repeats = 0
        while key in used_keys or (key != name and key in header):
            repeats += 1
            key = f"{stem}.{repeats}"
        used_keys.add(key)
        columns.append(RecordColumn(key, heading))
    return columns
