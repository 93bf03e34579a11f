"""Getting the names of an acoustic model's labels, in the order of its columns, from whatever form they come in."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from tallygram.io.decoding import Decoding
from tallygram.io.files import PathName
from tallygram.io.opening import open_input
from tallygram.runtime.checks import is_whole_number
from tallygram.runtime.errors import InputError, UsageError, option, quoted
from tallygram.text.tokenizing.subwords import open_subwords

LabelsLike: TypeAlias = PathName | Mapping[str, int] | Mapping[str, Mapping[str, int]] | Iterable[str]

# A line of a symbol table. The label may itself be a space, which leaves only white space before the number.
_NUMBERED_LINE = re.compile(r"(.*)[ \t](\d+)[ \t]*")
# A list or an object with strings in it. A first label such as "[PAD]" or "[" does not match.
_JSON_START = re.compile(r'\s*[\[{]\s*"(?:[^"\\\n]|\\.)*"\s*[:,\]]')
_SHOWN_LANGUAGES = 5


def label_names(given: LabelsLike, language: str | None = None) -> list[str]:
    """Return the labels in the order of their columns.

    Args:
        given: A list, a mapping from label to column, or the path of a JSON file with either. The file may also be a
            symbol table such as tokens.txt, a list with one label a line, a SentencePiece model or a tokenizer.json.
        language: The key of the mapping to use, if there is one for each language, as in the vocab.json of MMS.
    """
    if not isinstance(given, (str, os.PathLike)):
        return _in_order(_of_language(given, language))
    with open_input(given) as opened:
        content, name, suffix = opened.stream.read(), opened.name, opened.suffix
    try:
        return _in_order(_of_language(_parsed(content, suffix), language))
    except (UsageError, InputError) as error:
        raise InputError(f"{name}: {error}") from None


def lines_of(path: PathName, decoding: Decoding) -> list[str]:
    """Return the lines of a small text file, such as a lexicon or a list of phrases."""
    with open_input(path) as opened:
        if opened.kind:
            raise opened.wrong_kind("is not text")
        return [line.decode() for _, block in opened.lines(decoding) for line in block.splitlines()]


def _parsed(content: bytes, suffix: str) -> Any:
    """Return the list or the mapping that a file of labels holds."""
    # A SentencePiece model is a protocol buffer. Its first field is a piece, whose own first field is the piece's text.
    if re.match(rb"\n[^\n]\n[\0-\x08\x0b-\x1f]", content) or suffix == "model":
        return open_subwords("sentencepiece", content).pieces
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeError:
        raise InputError("this is neither text in UTF-8 nor a SentencePiece model") from None
    if suffix != "json" and not _JSON_START.match(text):
        return _listed(re.split(r"\r\n?|\n", text.rstrip("\r\n")))
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"this is not JSON ({error}). Give the acoustic model's vocab.json or tokens.txt") from None
    if isinstance(value, dict) and isinstance(value.get("model"), dict) and "vocab" in value["model"]:
        return open_subwords("huggingface", content).pieces
    return value


def _listed(lines: list[str]) -> list[str]:
    """Return the labels of a text file whose lines each hold a label, either alone or followed by its column."""
    matches = list(filter(None, map(_NUMBERED_LINE.fullmatch, lines)))
    if len(matches) == sum(1 for line in lines if line.strip()):
        by_column = {int(match[2]): match[1].strip(" \t") or " " for match in matches}
        if missing := set(range(len(matches))) - by_column.keys():
            raise InputError(
                f"no label has the column {min(missing)}, but the numbers after the labels must run from 0 with no "
                "gaps. If they are counts, as in fairseq's dictionaries, list all the labels in order without them"
            )
        return [by_column[column] for column in range(len(matches))]
    for number, line in enumerate(lines, 1):
        if len(line.split()) > 1:
            raise InputError(
                f"line {number}, {quoted(line)}, is not one label. Give a file with a label on each line, or with a "
                "label and its column on each line, or the acoustic model's vocab.json"
            )
    return [line.strip(" \t") or line for line in lines]


def _of_language(given: Any, language: str | None) -> Any:
    """Return the labels of one language if there is a mapping for each language, and otherwise `given` itself."""
    if not (isinstance(given, Mapping) and given and all(isinstance(each, Mapping) for each in given.values())):
        if language is not None:
            raise UsageError(f"there is only one set of labels, so there is no use for {option('language')}")
        return given
    if language is None and len(given) == 1:
        [language] = given
    if language not in given:
        problem = "" if language is None else f", but none for {language!r}"
        some = ", ".join(map(repr, list(given)[:_SHOWN_LANGUAGES]))
        raise UsageError(
            f"there is a set of labels for each language, such as {some}{problem}. Choose one with {option('language')}"
        )
    return given[language]


def _in_order(given: object) -> list[str]:
    """Return a list of labels, or a mapping from label to column, as a checked list in the order of the columns."""
    if isinstance(given, Mapping):
        free = set(range(len(given)))
        for name, column in given.items():
            if not is_whole_number(column) or column not in free:
                advice = ""
                if is_whole_number(name):
                    advice = ". Map each label to its column, not the other way round"
                raise UsageError(
                    f"the label {name!r:.60} has the column {column!r:.30}, but each needs a whole number of its own, "
                    f"from 0 to {len(given) - 1} with no gaps{advice}"
                )
            free.remove(int(column))
        given = sorted(given, key=given.__getitem__)
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, (str, set, frozenset)) else []
    if not names or not all(isinstance(name, str) for name in names):
        raise UsageError(f"the labels must be a list of strings, in the order of their columns, not {given!r:.60}")
    return list(map(str, names))
