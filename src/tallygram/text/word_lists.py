"""Reading the words of a vocabulary file.

The file may be a plain list, JSON, a CSV or TSV table, a *symbol table* with a number after each word, or a
pronunciation *lexicon* with phones after each word.
"""

import json
import re
import unicodedata
from collections import Counter
from itertools import chain
from typing import Any, NamedTuple

from tallygram.io.decoding import Decoding
from tallygram.io.files import PathName, display_name
from tallygram.io.listing import data_suffix
from tallygram.io.opening import HEAD_BYTES
from tallygram.runtime.errors import InputError, lone_surrogate, option, quoted, warn
from tallygram.text.corpus import Corpus
from tallygram.text.sources.code_fences import without_enclosing_fence
from tallygram.text.sources.delimited import ONE_COLUMN, Dialect
from tallygram.text.sources.headers import samples_of
from tallygram.text.sources.word_tables import (
    COUNT_HEADING,
    NUMBER,
    WORD_HEADING,
    WordTableLayout,
    cell_of,
    has_quoted_cells,
    is_padded_as_by_uniq,
    table_with_header,
    table_without_header,
    total_row,
)
from tallygram.text.tokenizing.tokenizer import Tokenizer

_JSON_STRING = r'"(?:[^"\\\n]|\\.)*"'
_JSON_START = re.compile(rf"\s*(\{{\s*{_JSON_STRING}[ \t]*:|\[\s*{_JSON_STRING}[ \t]*[,\]])")
_NUMBER_HEADING = re.compile(rf"{COUNT_HEADING.pattern}|id|index|rank|score", re.IGNORECASE)
# A phone has at most two ASCII letters, with any marks of stress, tone or length and Kaldi's suffix for its position in
# the word. The symbols for silence and noise are phones too.
_PHONE = re.compile(r"([^A-Za-z]*[A-Za-z]){0,2}[^A-Za-z]*(_[BEIS])?|(?i:sil|spn|nsn)")
_MOST_LETTERS_IN_A_PHONE = 3  # letters of any alphabet, as in a triphthong of the IPA
# In a lexicon, at least this fraction of the symbols look like phones. In running text, under a third of words do.
_LEAST_FRACTION_OF_PHONES = 0.9
_KALDI_SYMBOL = re.compile(r"<eps>|#\d+|#nonterm\S*")
_AS_JSON = "list them in JSON"  # advice for error messages, since JSON can give any word without ambiguity


class _Line(NamedTuple):
    """A line of a vocabulary file, with its number from 1 and its text split at white space."""

    number: int
    text: str
    fields: list[str]


def read_word_list(path: PathName, decoding: Decoding) -> list[str]:
    """Return the words that a vocabulary file lists.

    The file's layout is decided once, from all of its lines. A layout that is ambiguous raises an InputError.
    """
    plain = Tokenizer()
    words: list[str] = []
    for file in Corpus.of_paths([path], Decoding(decoding.encoding, decoding.errors, field="")).each_file():
        name = display_name(file.paths[0])
        content = b"".join(block.tokenized(plain).data for block in file.blocks(plain))
        text = without_enclosing_fence(content.decode(), name)
        content = text.encode()
        is_json = data_suffix(name) == "json" or _JSON_START.match(text)
        if is_json:
            words += _json_words(name, text)
        elif table := _table_of(name, text):
            words += _table_words(name, table, content)
        else:
            words += _text_words(name, content)
    return words


def _table_of(name: str, text: str) -> WordTableLayout | None:
    """Return the layout of a vocabulary file that is a CSV or TSV table, or None if it is not one.

    A table is recognised by its header, or by the suffix .csv. A lexicon's entry for the word "word" or "count" can
    look like a tab-separated header. So a header with tabs is trusted only if it is the first line of a .csv or .tsv
    file, or if it names a column of numbers and the rows below it contain numbers.
    """
    head, suffix = text[: text.find("\n", HEAD_BYTES) + 1 or len(text)], data_suffix(name)
    if table := table_with_header(head, name, _NUMBER_HEADING, WORD_HEADING):
        has_numbers = any(NUMBER.fullmatch(cell.strip()) for row in table.sample for cell in row)
        is_named_table = suffix in ("csv", "tsv") and table.first_line == 1
        if table.dialect.delimiter != "\t" or is_named_table or (has_numbers and table.columns_named(_NUMBER_HEADING)):
            return table
    # With no header, a comma may be part of a word, unless the file is named as CSV.
    if (table := table_without_header(head)) and (suffix == "csv" or table.dialect.delimiter == "\t"):
        return table
    if suffix != "csv":
        return None
    rows = [row for _, row in samples_of(head, Decoding(delimiter=","))[","] if row]
    if not rows or any(len(row) > 1 or len(row[0].split()) > 1 or ";" in row[0][1:] for row in rows):
        return None
    heading = rows[0] if WORD_HEADING.fullmatch(rows[0][0]) else []
    if heading:
        warn(f"the first line of {name}, {quoted(heading[0])}, is read as a heading. If it is a word, {_AS_JSON}")
    return WordTableLayout(Dialect(ONE_COLUMN), heading, 1, rows)


def _table_words(name: str, table: WordTableLayout, content: bytes) -> list[str]:
    """Return the words in a table's column of words."""
    # A second row of headings does no harm if its cell is empty in the column of words.
    named = table.columns_named(WORD_HEADING)
    if not (named and table.sample) or any(cell_of(table.sample[0], at) for at in named):
        table.require_one_header_row(name)
    columns = table.word_columns(name)
    records = list(chain.from_iterable(table.rows([(1, content)], name)))
    count_columns = table.columns_named(COUNT_HEADING) if table.heading else [1]
    if (total := total_row(name, [row for _, row in records], columns[0], count_columns, _AS_JSON)) is not None:
        del records[total]
    words = []
    for line, row in records:
        for column in columns:
            fields = list(map(bytes.decode, row[column].encode().split()))
            if len(fields) > 1:
                raise _not_one_word(name, _Line(line, row[column], fields))
            words += fields
    return _without_kaldi_symbols(words)


def _json_words(name: str, text: str) -> list[str]:
    """Return the words of a vocabulary file in JSON.

    The file may be an array of words, an object that maps words to numbers, or an object that maps ids to words.
    """
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is not valid JSON ({error}). A vocabulary in JSON is one object or array") from None
    if isinstance(value, list) and _are_all(value, str):
        words = value
    elif isinstance(value, dict) and _are_all(value.values(), (int, float)):
        words = list(value)
    elif isinstance(value, dict) and _are_all(value.values(), str) and all(map(str.isdecimal, value)):
        words = list(value.values())
    else:
        is_tokenizer = isinstance(value, dict) and isinstance(value.get("model"), dict)
        advice = f". It looks like a tokeniser, which goes to {option('tokenize')}" if is_tokenizer else ""
        raise InputError(
            f"{name} is JSON, but neither an array of words, nor an object from words to numbers or from ids to "
            f"words{advice}"
        )
    try:
        "".join(words).encode()
    except UnicodeEncodeError as error:
        raise lone_surrogate(error) from None
    return words


def _are_all(values: Any, kinds: type | tuple[type, ...]) -> bool:
    return all(isinstance(value, kinds) for value in values)


def _text_words(name: str, content: bytes) -> list[str]:
    """Return the words of a plain word list, a symbol table or a lexicon.

    Normally each line gives one word, in its first column. In the output of `uniq -c`, the word comes after the count.
    A file with a single line gives all the words on that line, unless the line is one word and a number.
    """
    lines = []
    for number, line in enumerate(content.split(b"\n"), 1):
        fields = list(map(bytes.decode, line.split()))
        # CMUdict starts its comments in this way.
        is_comment = len(fields) > 1 and fields[0].startswith(";;;")
        if fields and not is_comment:
            lines.append(_Line(number, line.strip().decode(), fields))
    if not lines:
        return []
    _refuse_unclear_quotes(name, lines)
    padded_lines = content.decode().lstrip("\n").rstrip().split("\n")
    if all(len(line.fields) <= 2 for line in lines) and is_padded_as_by_uniq(padded_lines):
        if (total := total_row(name, [line.fields for line in lines], 1, [0], _AS_JSON)) is not None:
            del lines[total]
        return [word for line in lines for word in line.fields[1:]]
    _refuse_commas_between_columns(name, lines)
    if len(lines) == 1 and not (len(lines[0].fields) == 2 and _has_only_numbers(lines[0])):
        return lines[0].fields
    if _is_heading(lines[0]) and sum(map(_has_only_numbers, lines[1:])) >= len(lines) / 2:
        lines = lines[1:]
    cells = [line.text.split("\t") if "\t" in line.text else line.fields for line in lines]
    if (total := total_row(name, cells, 0, [1], _AS_JSON)) is not None:
        del lines[total]
    words = [line.fields[0] for line in lines]
    if all(len(line.fields) == 1 for line in lines):
        return _without_kaldi_symbols(words)
    _require_one_word_first(name, lines)
    with_numbers = sum(map(_has_only_numbers, lines))
    if with_numbers == len(lines):
        return _without_kaldi_symbols(words)
    # A lexicon writes a word's second pronunciation as word(2).
    if with_numbers <= len(lines) / 2 and _is_lexicon(lines):
        return [re.sub(r"(?<=.)\(\d+\)$", "", word) for word in words if word != "<eps>"]
    bare = [line for line in lines if len(line.fields) == 1]
    if 0 < len(bare) < len(lines) / 2:
        raise InputError(f"{name}, line {bare[0].number}: the word has no number or phones, as the others have")
    with_more = [line for line in lines if len(line.fields) > 1]
    raise _not_one_word(name, next((line for line in with_more if not _has_only_numbers(line)), with_more[0]))


def _refuse_unclear_quotes(name: str, lines: list[_Line]) -> None:
    """Raise an InputError if the quotes in a list with no heading may be CSV quoting, not parts of words.

    The error is raised if the lines read as quoted cells, and either every line starts with a quote or some word
    contains a doubled quote.
    """
    if not has_quoted_cells("".join(line.text + "\n" for line in lines), name):
        return
    quotes_every_word = all(line.text.startswith('"') for line in lines)
    for line in lines:
        if quotes_every_word or '""' in line.fields[0][1:-1]:
            raise InputError(
                f"{name}, line {line.number}: in {quoted(line.text)}, the quotes may enclose a cell of a table, or be "
                f"part of the word. Add the heading 'word<TAB>count' or name the file .csv if they enclose cells. If "
                f"the words hold them, {_AS_JSON}"
            )


def _without_kaldi_symbols(words: list[str]) -> list[str]:
    """Return the words without Kaldi's own symbols, such as `#0`, if `<eps>` shows that the list is from Kaldi."""
    return [word for word in words if not _KALDI_SYMBOL.fullmatch(word)] if "<eps>" in words else words


def _has_only_numbers(line: _Line) -> bool:
    """Say whether the line is a word followed by one or more numbers, and nothing else."""
    return len(line.fields) > 1 and all(map(NUMBER.fullmatch, line.fields[1:]))


def _is_heading(line: _Line) -> bool:
    """Say whether the line looks like the heading of columns of numbers, such as "word count"."""
    return any(map(_NUMBER_HEADING.fullmatch, line.fields[1:])) and not any(map(NUMBER.fullmatch, line.fields[1:]))


def _refuse_commas_between_columns(name: str, lines: list[_Line]) -> None:
    """Raise an InputError if commas or semicolons seem to separate the file's words or columns.

    The cells of a CSV file, or the items of a printed list, would otherwise pass for words with commas in them.
    """
    for delimiter in ",;":
        if len(lines) == 1:
            is_delimited = lines[0].text.count(delimiter) >= max(2, len(lines[0].fields) - 1)
        else:
            is_delimited = all(delimiter in line.fields[0] for line in lines)
        if is_delimited:
            raise InputError(
                f"{name}, line {lines[0].number}: in {quoted(lines[0].text)}, {delimiter!r} may separate words or "
                f"columns, or be part of a word. Write one word a line without it or, if the words hold it, {_AS_JSON}"
            )


def _require_one_word_first(name: str, lines: list[_Line]) -> None:
    """Raise an InputError if it is unclear whether each line's first field is its word.

    Fields are split at white space. So the first field is not the word if the columns are separated by tabs and the
    word contains a space. It may also not be the word if every line starts with a number, which could be an id or a
    count.
    """
    if all("\t" in line.text for line in lines):
        for line in lines:
            if line.text.partition("\t")[0].strip(" ") != line.fields[0]:
                raise _not_one_word(name, line)
    is_numbered = all(line.fields[0].isdecimal() for line in lines) and not all(map(_has_only_numbers, lines))
    if is_numbered and all(sum(not NUMBER.fullmatch(field) for field in line.fields) <= 1 for line in lines):
        raise InputError(
            f"{name}, line {lines[0].number}: in {quoted(lines[0].text)}, the number may be an id or a count before "
            f"the word, or be the word itself. Remove the column of numbers or, if they are the words, {_AS_JSON}"
        )


def _not_one_word(name: str, line: _Line) -> InputError:
    """Return the error for a line of the file `name` that holds more than one word."""
    return InputError(
        f"{name}, line {line.number}: {quoted(' '.join(line.fields))} is more than one word. "
        "A vocabulary has one word a line, or on every line a word and then a number or its phones"
    )


def _is_lexicon(lines: list[_Line]) -> bool:
    """Say whether every line has symbols after its word, and nearly all those symbols look like phones."""
    symbols = Counter(symbol for line in lines for symbol in line.fields[1:])
    phones = sum(count for symbol, count in symbols.items() if _is_phone(symbol))
    return all(len(line.fields) > 1 for line in lines) and phones >= _LEAST_FRACTION_OF_PHONES * symbols.total()


def _is_phone(symbol: str) -> bool:
    """Say whether a symbol looks like a phone of a pronunciation lexicon, such as `AH0` or `tʃ_B`."""
    without_position = re.sub(r"_[BEIS]$", "", symbol)
    letters = sum(unicodedata.category(character) in ("Ll", "Lu", "Lo") for character in without_position)
    return letters <= _MOST_LETTERS_IN_A_PHONE and bool(_PHONE.fullmatch(symbol))
