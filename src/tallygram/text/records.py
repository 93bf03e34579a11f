"""Documents that are one field of a record: JSON Lines and Parquet."""

import io
import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from tallygram.errors import InputError, UsageError, quoted

_PARQUET_ROWS = 512
_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")


@dataclass
class Documents:
    """Some records, as the file had them, with the text of each."""

    texts: list[str]
    records: Any  # a list of lines, or an Arrow record batch
    skipped: int = 0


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
    return InputError(f"{name} is {kind}: name the field that holds the text with --field{known}")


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
    raw: io.BufferedReader, name: str, field: str | None, skip_bad: bool, whole_records: bool
) -> Iterator[Documents]:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise UsageError(f"{name} is Parquet, which needs PyArrow: install `tallygram[parquet]`") from None
    if not raw.seekable():
        raise InputError(f"{name} is Parquet, which is read from its end, so it must be a file and not a pipe")
    try:
        file = pyarrow.parquet.ParquetFile(raw, buffer_size=1 << 20, pre_buffer=False)
        fields = [
            each.name
            for each in file.schema_arrow
            if "string" in str(getattr(each.type, "value_type", each.type)) and not each.type.num_fields
        ]
        if field not in fields:
            raise needs_field(name, "Parquet" + f" with no text column {quoted(field or '')}" * bool(field), fields)
        row = 1
        for batch in file.iter_batches(_PARQUET_ROWS, columns=None if whole_records else [field], use_threads=False):
            column = batch.column(field)
            if column.null_count and not skip_bad:
                raise InputError(
                    f"{name}, row {row + column.to_pylist().index(None)}: its field {quoted(field or '')} is null"
                )
            kept = batch.filter(column.is_valid()) if column.null_count else batch
            yield Documents(kept.column(field).to_pylist(), kept, column.null_count)
            row += len(batch)
        if row == 1:  # no rows, but a writer still needs the columns
            yield Documents([], pyarrow.RecordBatch.from_pylist([], schema=file.schema_arrow))
    except (pyarrow.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"{name} is a damaged Parquet file ({error}). Fetch it again") from error
