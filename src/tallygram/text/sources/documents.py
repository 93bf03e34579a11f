"""What every source of records yields, and the rules for a field and its values that they all share."""

import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from itertools import filterfalse
from typing import TYPE_CHECKING, Any

from tallygram.io.decoding import Decoding
from tallygram.runtime.errors import InputError, either, option, quoted
from tallygram.text.blocks import MISSING_TEXT, plain_value

if TYPE_CHECKING:
    from tallygram.text.sources.parquet_layout import TableLayout

MOST_RECORD_CHARACTERS = 10**8  # a record is held whole, and a quote that is never closed must not swallow a huge file
_FIELDS_SHOWN = 12
_SURROGATE = re.compile("[\ud800-\udfff]")


class Form(Enum):
    TEXT = "plain text"
    JSON_LINES = "JSON Lines"
    JSON_ARRAY = "a JSON array"
    DELIMITED = "a CSV or TSV table"
    WORKBOOK = "an Excel workbook"
    PARQUET = "Parquet"
    OBJECTS = "a table or a list of records"
    TOKEN_IDS = "a file of token ids"

    @property
    def options(self) -> frozenset[str]:
        """Those of `Decoding.form_options` that it can honour."""
        if self == Form.TOKEN_IDS:
            return frozenset({"ids", "eos_id"})
        if self == Form.TEXT:
            return frozenset({"split_sentences"})
        of_layout = {Form.DELIMITED: ["delimiter", "quoting", "header_line"], Form.WORKBOOK: ["header_line"]}
        return frozenset({"split_sentences", "field", *of_layout.get(self, [])})


@dataclass(frozen=True)
class Share:
    """Part of a file: some of its bytes or, in Parquet, some of its row groups."""

    start: int
    stop: int
    version: tuple[int, int]  # of the file when it was cut, as `version_of` gives it


@dataclass(frozen=True)
class Request:
    """What a reader of records is asked for."""

    decoding: Decoding
    whole_records: bool = False  # whether the other fields are wanted too
    skip_bad: bool = False
    longest_line: int = -1  # in characters, as the memory budget allows; -1 for no limit
    share: Share | None = None  # all that is wanted of the file
    line_by_line: bool = False  # whether each line must be answered before a later one is waited for
    suffix: str = ""  # of the file being read, as `Input.suffix` gives it

    @property
    def field(self) -> str:
        """The first of the fields that hold the text, or "" if none was named."""
        return self.decoding.fields[0] if self.decoding.fields else ""

    @property
    def longest_record(self) -> int:
        return MOST_RECORD_CHARACTERS if self.longest_line < 0 else min(self.longest_line, MOST_RECORD_CHARACTERS)

    @property
    def memory(self) -> int:
        """The bytes for what a library reads whole: half of the 16 a character that the longest line may take."""
        return sys.maxsize if self.longest_line < 0 else 8 * self.longest_line

    def too_long(self, place: str, remedy: str) -> InputError:
        fits_limit = self.longest_record < MOST_RECORD_CHARACTERS
        problem = f"does not fit the memory budget; raise {option('memory')}" if fits_limit else "is past the limit"
        return InputError(f"{place}: a record of over {self.longest_record:,} characters {problem}. {remedy}")


@dataclass
class Documents:
    """Some records of one source, with the text of each."""

    texts: list[str]
    # Where whole records were asked for: each one's JSON text, each row's cells, or an Arrow table. Else None.
    records: Any = None
    form: Form = Form.TEXT
    name: str = ""  # of the file
    skipped: int = 0  # bad records
    layout: "TableLayout | None" = None  # of a Parquet file
    columns: Sequence[str] = ()  # the header, for rows of cells
    delimiter: str = ","
    quoting: str | None = "csv"  # "none" if quotes are part of the text, and None before the file's first quote
    sheet: str = ""  # The name of the sheet, in a workbook.


def needs_field(name: str, form: Form, fields: Iterable[object], field: str | None = None) -> InputError:
    """For a source that was given no field, or a `field` that it lacks."""
    known = f" (it has {listed})" if (listed := list_fields(fields)) else ""
    lack = f" with no text column {quoted(field)}" if field else ""
    empty = either("--field ''", "field=''")
    advice = f"; {empty} reads it as plain text" if not field and form == Form.DELIMITED else ""
    if field and "header_line" in form.options:
        advice = f". If its header is further down, give {option('header_line')}"
    return InputError(
        f"{name} is {form.value}{lack}: name the field that holds the text with {option('field')}{known}{advice}"
    )


def list_fields(fields: Iterable[object]) -> str:
    names = [quoted(str(each)) for each in fields]
    return ", ".join(names[:_FIELDS_SHOWN]) + ", ..." * (len(names) > _FIELDS_SHOWN)


def matching_places(names: Sequence[object], field: str) -> list[int]:
    """Where the field is among some names. Case and outer white space count only if that tells two apart."""
    exact = [place for place, name in enumerate(names) if name == field]
    wanted = str(field).strip().casefold()
    return exact or [place for place, name in enumerate(names) if str(name).strip().casefold() == wanted]


def find_column(names: Sequence[object], field: str | None, name: str, form: Form) -> tuple[int, list[str]]:
    """The place of the field's column, and the keys that lead on into it, for a field such as `meta.body`."""
    for column, *keys in ([field], str(field).split(".")) if field not in (None, "") else ():
        places = matching_places(names, column)
        if len(places) > 1:
            raise InputError(f"{name} has {len(places)} columns named {quoted(str(column))}; rename all but one")
        if places:
            return places[0], keys
    raise needs_field(name, form, names, field)


def value_at(record: Any, field: str) -> Any:
    """A ValueError says why the record has no such field."""
    if not isinstance(record, Mapping):
        raise ValueError("it is not an object")
    if field in record:
        return record[field]
    names = list(record)
    if len(places := matching_places(names, field)) == 1:
        return record[names[places[0]]]
    for dot in re.finditer(r"\.", field):
        if (outer := field[: dot.start()]) in record:
            if record[outer] is None:
                return None
            if isinstance(record[outer], Mapping):
                return value_at(record[outer], field[dot.end() :])
    raise ValueError(f"it has no field {quoted(field)}, only {list_fields(names) or 'none'}")


def text_of(value: Any, field: str, decoding: Decoding) -> str:
    """A missing value is an empty document. A ValueError says why any other is not text."""
    value, field = plain_value(value), quoted(field)
    remedy = f"replace what is not valid with {option('encoding_errors', 'replace')}"
    if isinstance(value, bytes):
        try:
            value = value.decode(decoding.encoding, decoding.errors)
        except UnicodeError:
            raise ValueError(
                f"its field {field} is not {decoding.encoding}; give {option('encoding')}, or {remedy}"
            ) from None
    if not isinstance(value, str):
        raise ValueError(f"its field {field} is {value!r:.20}, not text")
    if not value.isascii() and _SURROGATE.search(value):
        if decoding.errors == "strict":
            raise ValueError(f"its field {field} holds a lone surrogate, which is half a character; {remedy}")
        return _SURROGATE.sub("\ufffd", value)
    return value


def joined_texts(columns: Sequence[list[Any]], decoding: Decoding) -> list[Any]:
    """One document for each record, from the texts of each field. A record with a bad field stays None."""
    if len(columns) == 1:
        return columns[0]
    between = "\n\n" if decoding.split_sentences else "\n"  # a blank line keeps a title out of the next sentence

    def joined(texts: tuple[Any, ...]) -> str | None:
        if None in texts:
            return None
        return MISSING_TEXT if all(text is MISSING_TEXT for text in texts) else between.join(filter(None, texts))

    return list(map(joined, zip(*columns, strict=True)))


def record_text(record: Any, decoding: Decoding) -> str:
    """The document in a record that is a mapping. A ValueError says why it has none."""
    columns = [[text_of(value_at(record, field), field, decoding)] for field in decoding.fields or [""]]
    text: str = joined_texts(columns, decoding)[0]
    return text


def are_texts(values: list[Any]) -> bool:
    """Whether `text_of` would leave each as it is. Many times quicker than asking it."""
    try:
        "".join(filterfalse(str.isascii, values)).encode()
    except (TypeError, UnicodeError):
        return False
    return True


def column_texts(
    values: list[Any], field: str, keys: Sequence[str], request: Request, name: str, first_row: int
) -> list[Any]:
    """The text that the keys lead to in each value, or None for a bad one that is to be skipped."""
    if not keys and are_texts(values):
        return values
    texts: list[str | None] = []
    for row, value in enumerate(values, first_row):
        try:
            inner = value_at(value, ".".join(keys)) if keys and plain_value(value) != "" else value
            texts.append(text_of(inner, field, request.decoding))
        except ValueError as error:
            if not request.skip_bad:
                raise InputError(f"{name}, row {row}: {error}") from None
            texts.append(None)
    return texts
