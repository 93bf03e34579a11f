"""Records in JSON: one object a line, or one array of them, which is read as a stream too."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from operator import itemgetter
from typing import Any

from tallygram.runtime.errors import InputError
from tallygram.text.sources.documents import Documents, Form, Request, are_texts, joined_texts, record_text, text_of
from tallygram.text.tokenizing._listing import lines_of

# No number is ever used, and `int` refuses one of over 4,300 digits.
DECODER = json.JSONDecoder(strict=False, parse_int=float)

ARRAY_OF_STRINGS = re.compile(r'\s*\[\s*["\]]')  # or an empty one
_OBJECT_START = r'\{\s*"(?:[^"\\\n]|\\.)*"\s*:'
_ARRAY_OF_OBJECTS = re.compile(rf"\s*\[\s*{_OBJECT_START}")
_OBJECT_ON_AN_EARLY_LINE = re.compile(rf"\s*+(?:.*+\n\s*+){{0,2}}?(?={_OBJECT_START})")
_TEXT_FIELD = re.compile(r'"((?:[^"\\\n]|\\.){1,60})"\s*:\s*"')
_SEPARATOR = re.compile(r"\s*[,:]?\s*")
_SPACE = re.compile(r"\s*")
_LONGEST_CUT_TOKEN = 12  # an error so near the end of what was read may be a word or an escape that is cut in two


def json_form(head: str, is_named_json: bool) -> Form | None:
    """Of a file that starts so."""
    if "{" not in head and not is_named_json:
        return None
    if _ARRAY_OF_OBJECTS.match(head) or (is_named_json and ARRAY_OF_STRINGS.match(head)):
        return Form.JSON_ARRAY
    if match := _OBJECT_ON_AN_EARLY_LINE.match(head):
        try:
            _, stop = DECODER.raw_decode(head, match.end())
        except json.JSONDecodeError as error:
            return Form.JSON_LINES if is_named_json or _is_cut_short(error) else None
        except RecursionError:
            return Form.JSON_LINES
        if is_named_json or not head[stop:].partition("\n")[0].strip():  # or else it is prose that quotes JSON
            return Form.JSON_LINES
    return None


def text_fields(head: str) -> list[str]:
    """The names of fields that hold text, for a message."""
    return list(dict.fromkeys(_TEXT_FIELD.findall(head)))


def _is_cut_short(error: json.JSONDecodeError) -> bool:
    return error.msg.startswith("Unterminated string") or error.pos >= len(error.doc) - _LONGEST_CUT_TOKEN


def _problem(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "it is nested deeper than the JSON parser's limit"
    return f"it is not JSON ({error.msg})" if isinstance(error, json.JSONDecodeError) else str(error)


def _texts_at_once(items: str, request: Request) -> list[str] | None:
    """From records with commas between them, in one call of the parser. None if any needs a closer look."""
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        records, columns = DECODER.decode(f"[{items}]"), []
        for field in request.decoding.fields:
            values = records
            for key in [field] if field in records[0] else field.split("."):
                values = list(map(itemgetter(key), values))
            columns.append(values)
        if columns and all(map(are_texts, columns)):
            return joined_texts(columns, request.decoding)
    return None


def json_lines_documents(blocks: Iterable[tuple[int, bytes]], name: str, request: Request) -> Iterator[Documents]:
    for first_line, data in blocks:
        lines = lines_of(data)
        texts = _texts_at_once(",".join(lines), request)
        if texts is not None and len(texts) == len(lines):
            records = [line.strip(" \t") for line in lines] if request.whole_records else None
            yield Documents(texts, records, Form.JSON_LINES, name)
            continue
        documents = Documents([], [], Form.JSON_LINES, name)
        for number, line in enumerate(lines, first_line):
            if not (line := line.strip(" \t\ufeff")):
                continue
            try:
                documents.texts.append(record_text(DECODER.decode(line), request.decoding))
                documents.records.append(line)
            except (ValueError, RecursionError) as error:
                if not request.skip_bad:
                    rule = ". Each line must be one JSON object" * isinstance(error, json.JSONDecodeError)
                    raise InputError(f"{name}, line {number}: {_problem(error)}{rule}") from None
                documents.skipped += 1
        yield documents


def json_array_documents(pieces: Iterable[tuple[int, bytes]], name: str, request: Request) -> Iterator[Documents]:
    """The pieces may end anywhere. With no field, the items must be strings."""
    array, waiting, size = _JsonArray(name, request), list[str](), 0
    for _, data in pieces:
        waiting.append(data.decode())
        size += len(waiting[-1])
        if size >= len(array.rest):  # so a long record is parsed again only each time that it has doubled
            yield array.read("".join(waiting), is_last=False)
            waiting, size = [], 0
    yield array.read("".join(waiting), is_last=True)


class _JsonArray:
    def __init__(self, name: str, request: Request) -> None:
        self._name, self._request = name, request
        self.rest = ""  # what has not been parsed yet
        self._line = 1  # where `rest` starts
        self._records = 0
        self._marks = "["  # those that may come next, or "" once the array is closed

    def read(self, more: str, is_last: bool) -> Documents:
        text, at, request = self.rest + more, 0, self._request
        documents = Documents([], [] if request.whole_records else None, Form.JSON_ARRAY, self._name)
        may_parse_at_once = not request.whole_records
        while (at := _skip_space(text, at)) < len(text):
            if text[at] not in self._marks:
                raise self._error(text, at, f"it is not one JSON array (found {text[at]!r})")
            start = _skip_space(text, at + 1)
            if text[at] == "]" or text[at] + text[start : start + 1] == "[]":
                at, self._marks = at + 1 if text[at] == "]" else start + 1, ""
                continue
            # If all up to some brace is a list of records, then that brace was the end of one.
            stop = text.rfind("},", start) + 1 if may_parse_at_once else 0
            may_parse_at_once = False
            if stop and (texts := _texts_at_once(text[start:stop], request)) is not None:
                documents.texts += texts
                self._records += len(texts)
            elif not (stop := self._read_record(text, start, documents, is_last)):
                break
            at, self._marks = stop, ",]"
        if is_last and self._marks:
            raise self._error(text, len(text), "the JSON array is cut short; fetch or write it again")
        if len(text) - at > request.longest_record:
            raise request.too_long(f"{self._name}, record {self._records + 1}", "Split it into several")
        self.rest, self._line = text[at:], self._line + text.count("\n", 0, at)
        return documents

    def _read_record(self, text: str, start: int, documents: Documents, is_last: bool) -> int:
        """Returns where it ends, or 0 if it may go on in the next piece."""
        request = self._request
        try:
            record, stop = DECODER.raw_decode(text, start)
        except (json.JSONDecodeError, RecursionError) as error:
            if (
                isinstance(error, json.JSONDecodeError)
                and _is_cut_short(error)
                and "]" not in text[error.pos :] * is_last
            ):
                return 0
            raise self._error(text, getattr(error, "pos", start), _problem(error)) from None
        if stop == len(text):
            return 0
        try:
            is_bare = isinstance(record, str) and (not request.field or "field" in request.decoding.optional)
            documents.texts.append(
                text_of(record, request.field, request.decoding) if is_bare else record_text(record, request.decoding)
            )
            if request.whole_records:
                documents.records.append(text[start:stop])
        except ValueError as error:
            if not request.skip_bad:
                raise self._error(text, start, str(error)) from None
            documents.skipped += 1
        self._records += 1
        return stop

    def _error(self, text: str, at: int, problem: str) -> InputError:
        line = self._line + text.count("\n", 0, at)
        return InputError(f"{self._name}, line {line}, record {self._records + 1}: {problem}")


def _skip_space(text: str, at: int) -> int:
    return match.end() if (match := _SPACE.match(text, at)) else at


def value_places(line: str) -> dict[str, slice]:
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


class JsonText(str):
    """A value that is not a string, in its own spelling, since parsing and printing would turn 1.10 into 1.1."""

    @staticmethod
    def parsed(value: Any) -> Any:
        """What a JsonText stands for. Any other value stays as it is."""
        return json.loads(value, strict=False) if isinstance(value, JsonText) else value


def fields_as_written(record: str) -> dict[str, str | None]:
    """Of the text of an object, or of a string, which has none."""
    values = {} if record.startswith('"') else {name: record[place] for name, place in value_places(record).items()}
    return {
        name: DECODER.decode(text) if text.startswith('"') or text == "null" else JsonText(text)
        for name, text in values.items()
    }
