"""Writing the documents that a filter keeps, in the form that they came in and with their scores."""

import json
import math
import re
from itertools import compress
from typing import Any

from tallygram.io.output import Writer
from tallygram.runtime.arrays import Floats, Mask
from tallygram.runtime.errors import UsageError
from tallygram.text.records import Documents, kept_rows

_SEPARATOR = re.compile(r"\s*[,:]?\s*")


class RecordWriter:
    """`name` is the field for the score, or None to leave the records as they are."""

    def __init__(self, out: Writer, name: str | None, as_parquet: bool) -> None:
        self._out, self._name, self._as_parquet = out, name, as_parquet
        self._parquet: Any = None

    def write(self, documents: Documents, scores: Floats, keep: Mask) -> None:
        records = documents.records
        values = [float(f"{each:.7g}") if math.isfinite(each) else None for each in scores[keep]]
        is_table = records is not None and not isinstance(records, list)
        self._check_format(is_table)
        if is_table:
            self._write_table(documents, values, keep)
            return
        lines = list(compress(documents.texts if records is None else records, keep))
        if self._name and records is None:
            lines = [f"{'nan' if value is None else value}\t{line}" for line, value in zip(lines, values, strict=True)]
        elif self._name:
            lines = [_with_field(line, self._name, value) for line, value in zip(lines, values, strict=True)]
        self._out.write("\n".join([*lines, ""]).encode(errors="backslashreplace"))

    def finish(self) -> None:
        """Empty text brings no documents for `write` to check."""
        self._check_format(is_table=self._parquet is not None)

    def _check_format(self, is_table: bool) -> None:
        if is_table and not self._as_parquet:
            raise UsageError("filter writes the format that it reads: the input is Parquet, so give -o NAME.parquet")
        if self._as_parquet and not is_table:
            raise UsageError(
                "filter writes the format that it reads: the input is not Parquet, so -o cannot end in .parquet"
            )

    def _write_table(self, documents: Documents, values: list[float | None], keep: Mask) -> None:
        from tallygram.filtering.parquet_output import ParquetOutput

        assert documents.layout
        rows = documents.records
        self._parquet = self._parquet or ParquetOutput(self._out, self._name, documents.layout, rows.schema)
        self._parquet.write(kept_rows(rows, keep), values, documents.layout)

    def close(self) -> None:
        if self._parquet:
            self._parquet.close()


def _with_field(line: str, name: str, value: float | None) -> str:
    """Set in the text of the line, so that every other field keeps its exact spelling."""
    number = "null" if value is None else value
    if f'"{name}"' in line and (old := _value_places(line).get(name)):
        return f"{line[: old.start]}{number}{line[old.stop :]}"
    return f'{line[:-1]}, "{name}": {number}}}'


def _value_places(line: str) -> dict[str, slice]:
    """Where the value of each field lies in the text of a JSON object."""
    decode, places = json.JSONDecoder(strict=False).raw_decode, {}

    def next_item(at: int) -> int:
        separator = _SEPARATOR.match(line, at)
        return separator.end() if separator else at

    at = next_item(line.index("{") + 1)
    while line[at] != "}":
        name, at = decode(line, at)
        start = next_item(at)
        _, stop = decode(line, start)
        places[name], at = slice(start, stop), next_item(stop)
    return places
