"""Writing the documents that a filter keeps, in the form that they came in and with their scores."""

import csv
import io
import math
import re
from dataclasses import replace
from itertools import compress
from typing import Any

from tallygram.io.listing import data_suffix
from tallygram.io.output import Writer
from tallygram.runtime.arrays import Floats, Mask
from tallygram.runtime.errors import UsageError
from tallygram.text.sources.documents import Documents, Form
from tallygram.text.sources.json_records import DECODER
from tallygram.text.sources.parquet import kept_rows

_SEPARATOR = re.compile(r"\s*[,:]?\s*")


class RecordWriter:
    """`name` is the field for the score, or None to leave the records as they are."""

    def __init__(self, out: Writer, name: str | None, output_name: str) -> None:
        self._out, self._name, self._as_parquet = out, name, output_name.lower().endswith(".parquet")
        if data_suffix(output_name) == "xlsx":
            raise UsageError("filter writes the rows of a workbook as CSV, so give -o NAME.csv")
        self._parquet: Any = None
        self._first: Documents | None = None  # without its records; the output takes its form
        self._written = 0

    def write(self, documents: Documents, scores: Floats, keep: Mask) -> None:
        values = [float(f"{each:.7g}") if math.isfinite(each) else None for each in scores[keep]]
        form, first = documents.form, self._first or documents
        if (form, documents.columns) != (first.form, first.columns):
            difference = "have other columns" if form == first.form else f"are {first.form.value} and {form.value}"
            raise UsageError(f"{first.name} and {documents.name} {difference}, so filter them one by one")
        self._check_format(form == Form.PARQUET)
        if form == Form.PARQUET:
            self._write_table(documents, values, keep)
        elif documents.columns:
            self._write_text(self._delimited(list(compress(documents.records, keep)), values, first))
        else:
            lines = list(compress(documents.texts if form == Form.TEXT else documents.records, keep))
            self._write_text(self._lines(lines, values, form))
        self._first, self._written = replace(first, texts=[], records=None), self._written + len(values)

    def finish(self) -> None:
        """Empty text brings no documents for `write` to check."""
        self._check_format(is_table=self._parquet is not None)
        if self._first and self._first.form == Form.JSON_ARRAY:
            self._write_text("\n]\n" if self._written else "[]\n")

    def _write_text(self, text: str) -> None:
        self._out.write(text.encode(errors="backslashreplace"))

    def _lines(self, lines: list[str], values: list[float | None], form: Form) -> str:
        if self._name and form == Form.TEXT:
            lines = [f"{'nan' if value is None else value}\t{line}" for line, value in zip(lines, values, strict=True)]
        elif self._name:
            lines = [_with_field(line, self._name, value) for line, value in zip(lines, values, strict=True)]
        if form == Form.JSON_ARRAY:
            return "".join(f"{',' if place else '['}\n{line}" for place, line in enumerate(lines, self._written))
        return "\n".join([*lines, ""])

    def _delimited(self, rows: list[list[str]], values: list[float | None], first: Documents) -> str:
        """The score goes last, and replaces any column of its name."""
        header, text = list(first.columns), io.StringIO()
        table: list[list[Any]] = [header, *rows]
        if self._name:
            is_kept = [column != self._name for column in header]
            table = [[*compress(row, is_kept), value] for row, value in zip(table, [self._name, *values], strict=True)]
        csv.writer(text, delimiter=first.delimiter, lineterminator="\n").writerows(table[1:] if self._first else table)
        return text.getvalue()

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
    if line.startswith('"'):  # an array of strings has no fields
        return f'{{"text": {line}, "{name}": {number}}}'
    if f'"{name}"' in line and (old := _value_places(line).get(name)):
        return f"{line[: old.start]}{number}{line[old.stop :]}"
    return f'{line[:-1]}, "{name}": {number}}}'


def _value_places(line: str) -> dict[str, slice]:
    """Where the value of each field lies in the text of a JSON object."""
    decode, places = DECODER.raw_decode, {}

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
