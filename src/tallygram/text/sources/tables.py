"""Rows of cells under a header, as CSV and TSV files and the sheets of a workbook have them."""

from collections.abc import Iterable, Iterator
from operator import itemgetter

from tallygram.runtime.errors import InputError, option, warn
from tallygram.text.sources.delimited import ONE_COLUMN, Dialect, Row, RowBatch, row_batches
from tallygram.text.sources.documents import Documents, Form, Request, find_column, joined_texts, needs_field
from tallygram.text.sources.headers import dialect_of, find_header, likely_columns, samples_of


class Table:
    """Turns the rows below a header into documents."""

    def __init__(self, header: Row, name: str, form: Form, request: Request) -> None:
        self._header, self._name, self._form, self._request = header, name, form, request
        self._warned: set[str] = set()
        self.text_columns = []
        for field in request.decoding.fields:
            column, keys = find_column(header, field, name, form)
            if keys:
                raise needs_field(name, form, header, field)
            self.text_columns.append(column)
        # Joined files repeat their header, perhaps after a byte-order mark. In a single column it is just a word.
        may_repeat = len(header) > 1 and not request.decoding.header_line
        self._repeats = [header, ["\ufeff" + header[0], *header[1:]]] if may_repeat else []

    def documents(self, batch: RowBatch) -> Documents:
        rows, lines, dialect = batch
        documents = Documents([], None, self._form, self._name, columns=self._header)
        if set(map(len, rows)) != {len(self._header)} or any(repeat in rows for repeat in self._repeats):
            rows = list(self._records(zip(rows, lines, strict=True), dialect, documents))
        columns = [list(map(itemgetter(column), rows)) for column in self.text_columns]
        documents.texts = joined_texts(columns, self._request.decoding)
        documents.records = rows if self._request.whole_records else None
        if dialect.delimiter == ONE_COLUMN:  # a writer that adds a column needs a real delimiter, and quotes with it
            usual = "\t" if self._request.suffix == "tsv" else ","
            dialect = Dialect(self._request.decoding.delimiter or usual, "csv")
        documents.delimiter, documents.quoting = dialect.delimiter, dialect.quoting
        return documents

    def _records(self, rows: Iterable[tuple[Row, int]], dialect: Dialect, documents: Documents) -> Iterator[Row]:
        """The rows that are records, each as wide as the header. Bad rows that are skipped count in `documents`."""
        width = len(self._header)
        is_assumed_unquoted = dialect.quoting == "none" and not self._request.decoding.quoting
        for row, line in rows:
            if len(row) < width and not any(map(str.strip, row)):  # a blank line
                continue
            may_be_quoted = is_assumed_unquoted and len(row) != width and any('"' in cell for cell in row)
            if row in self._repeats:
                keep = option("header_line")
                self.warn_once(line, f"it repeats the header, so it is left out. To keep such rows, give {keep}")
            elif not may_be_quoted and not any(map(str.strip, row[width:])):
                if len(row) <= max(self.text_columns):
                    self.warn_once(line, "it ends before the text column. Is a line break in a cell not in quotes?")
                yield row[:width] + [""] * (width - len(row))
            elif self._request.skip_bad:
                documents.skipped += 1
            else:
                remedy = f"Put quotes around any text that holds {dialect.delimiter!r}"
                if may_be_quoted:
                    as_csv = option("quoting", "csv")
                    remedy = f"Earlier quotes were read as part of the text. If quotes enclose cells, give {as_csv}"
                raise InputError(
                    f"{self._name}, line {line}: it has {len(row)} cells, but the header has {width}. {remedy}"
                )

    def warn_once(self, line: int, problem: str) -> None:
        if problem not in self._warned:
            self._warned.add(problem)
            warn(f"{self._name}, line {line}: {problem}")


def delimited_documents(
    blocks: Iterable[tuple[int, bytes]], head: str, name: str, request: Request
) -> Iterator[Documents]:
    samples = samples_of(head, request.decoding)
    if not (header := find_header(samples, name, request.decoding, request.suffix)):
        next(iter(blocks), None)  # a wrong encoding hides the header too, and is then the error to give
        raise needs_field(name, Form.DELIMITED, likely_columns(samples), request.field)
    table = None
    for batch in row_batches(blocks, dialect_of(header, head, request.decoding), name, request, header.line):
        if table is None:
            table = Table(batch.rows.pop(0), name, Form.DELIMITED, request)
            del batch.lines[0]
        yield table.documents(batch)
