"""What an acoustic model's labels mean: which is the blank, where words begin, and which letters each one spells."""

import json
import os
import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

from tallygram.io.files import PathName
from tallygram.io.opening import open_input
from tallygram.runtime.checks import is_whole_number
from tallygram.runtime.errors import InputError, UsageError, option, quoted

LabelsLike: TypeAlias = PathName | Mapping[str, int] | Iterable[str]

_BLANK_NAME = re.compile(r"|[<\[](pad|blank|blk|b|eps|epsilon|ctc|ctc_blank)[>\]]", re.IGNORECASE)
# Toolkits that give the blank no name use one of these signs as their first label.
_BLANK_SIGNS = ("_", "-", "*", "ε")
# A word boundary is one of these, either as a label by itself or at the start of a word's first subword.
_BOUNDARIES = ("|", " ", "▁", "<space>", "<sp>", "[space]")
_CONTINUATION = "##"  # WordPiece's prefix for the subwords that do not start a word
_AFTER_A_STEM = ("'", "’", "s", "t", "d", "m", "re", "ve", "ll")  # what English contractions end with
_MARKER = re.compile(r"<.+>|\[.+\]|⁇")  # labels such as <s> and [UNK], which spell nothing
# SentencePiece spells a character that has no subword with labels like these, one for each of its UTF-8 bytes.
_BYTE = re.compile(r"<0x([0-9A-Fa-f]{2})>")
_SPACE_BYTE = "<0x20>"
_UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN")


@dataclass(frozen=True)
class Label:
    """What one of the acoustic model's labels does to the transcript.

    A word boundary starts a word and has no letters. A blank neither starts a word nor continues one. A label that may
    do either leaves the choice to the search.

    A byte label has the value of its `byte`, and no letters of its own. The character that it completes takes its
    `starts_word`.
    """

    letters: str = ""
    starts_word: bool = False
    continues_word: bool = False
    byte: int | None = None


def is_unspaced(letters: str) -> bool:
    """Say whether the first letter is in a script that is written without spaces between words, such as Chinese."""
    return bool(letters) and unicodedata.name(letters[0], "").startswith(_UNSPACED_SCRIPTS)


def label_names(given: LabelsLike) -> list[str]:
    """Return the labels in the order of their columns, from a list, a mapping to columns, or a JSON file of either."""
    if not isinstance(given, (str, os.PathLike)):
        return _in_order(given)
    with open_input(given) as opened:
        try:
            return _in_order(json.loads(opened.stream.read()))
        except UsageError as error:
            raise InputError(f"{opened.name}: {error}") from None
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"{opened.name} is not JSON ({error}). Give the acoustic model's vocab.json, or a JSON list of labels"
            ) from None


def _in_order(given: object) -> list[str]:
    """Return a list of labels, or a mapping from label to column, as a checked list in the order of the columns."""
    if isinstance(given, Mapping):
        free = set(range(len(given)))
        for name, column in given.items():
            if not is_whole_number(column) or column not in free:
                advice = ""
                if isinstance(column, Mapping):
                    advice += ". If there is a mapping for each language, give just one"
                if is_whole_number(name):
                    advice += ". Map each label to its column, not the other way round"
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


def interpret(names: list[str], blank: str | int | None, boundary: str | None) -> list[Label]:
    """Return the meaning of each column of a frame, given the labels' names and the `blank` and `boundary` options.

    An option that is None is worked out from the names. Markers such as `<unk>` spell nothing, and so act as further
    blanks.
    """
    column = _blank_column(names, blank)
    others = names[:column] + names[column + 1 :]
    if boundary is None:
        boundary = _find_boundary(others)
    elif not isinstance(boundary, str) or not any(name.startswith(boundary) for name in others):
        raise UsageError(f"{option('boundary', boundary)} is no label, and no label starts with it")
    labels = [_read_label(name, boundary) for name in others]
    return [*labels[:column], Label(), *labels[column:]]


def _blank_column(names: list[str], blank: str | int | None) -> int:
    """Return the column of the CTC blank, from the `blank` option or else from the labels' names.

    The result is `len(names)` for a blank that has an extra column after all the labels.
    """
    if isinstance(blank, str) and blank in names:
        return names.index(blank)
    if is_whole_number(blank) and 0 <= int(blank) <= len(names):
        return int(blank)
    if blank is not None:
        raise UsageError(
            f"{option('blank', blank)} is neither a label nor a column from 0 to {len(names)}. "
            f"The last label is {len(names) - 1}, and an extra column after the labels is {len(names)}"
        )
    if named := [column for column, name in enumerate(names) if _BLANK_NAME.fullmatch(name)]:
        return named[0]
    if (names[0] in _BLANK_SIGNS) != (names[-1] == "_"):
        return 0 if names[0] in _BLANK_SIGNS else len(names) - 1
    raise UsageError(
        f"cannot tell which label is the CTC blank. Give its name or its column with {option('blank')}. If it is an "
        f"extra column after the labels, as in NeMo, that is {option('blank', len(names))}"
    )


def _find_boundary(names: list[str]) -> str:
    """Work out from the labels' names which mark shows word boundaries, and return it.

    Returns "" for a script that is written without spaces. Raises a UsageError if there is no clear answer.
    """
    found = [mark for mark in _BOUNDARIES if any(name.startswith(mark) for name in names)]
    if any(name.startswith(_CONTINUATION) and name.strip("#") for name in names):
        found.append(_CONTINUATION)
    # A mark that starts many labels wins over one that is a single label, since a list of subwords may also have a "|".
    if prefixes := [mark for mark in found if sum(name.startswith(mark) for name in names) > 1]:
        found = prefixes
    if len(found) > 1:
        marks = " or ".join(map(quoted, found))
        raise UsageError(f"cannot tell whether {marks} marks the word boundary; say which with {option('boundary')}")
    if not found and _SPACE_BYTE in names:
        return _SPACE_BYTE
    if not found and 2 * sum(map(is_unspaced, names)) < sum(not _spells_nothing(name) for name in names):
        raise UsageError(
            f"cannot tell which label marks the word boundary. Give it, or the mark that starts a word's first piece, "
            f"with {option('boundary')}. If words may end after any label, give an empty one"
        )
    return found[0] if found else ""


def _spells_nothing(name: str) -> bool:
    """Say whether a label is empty, white space, or a marker in brackets such as `<s>`."""
    return not name.strip() or bool(_MARKER.fullmatch(name))


def _read_label(name: str, boundary: str) -> Label:
    """Return the meaning of one label that is not the blank, given the mark that shows word boundaries."""
    if boundary and name == boundary != _CONTINUATION:
        return Label(starts_word=True)
    if byte := _BYTE.fullmatch(name):
        return Label(starts_word=not boundary, continues_word=True, byte=int(byte[1], 16))
    if _spells_nothing(name):
        return Label()
    letters = name if name == boundary else name.removeprefix(boundary)
    if not boundary:
        return Label(letters, True, True)
    is_marked = letters != name
    starts_word = not is_marked if boundary == _CONTINUATION else is_marked
    # In a script with no spaces an acoustic model marks no words, so only the language model can tell where they end.
    if is_unspaced(name):
        return Label(letters, True, True)
    # WordPiece splits at an apostrophe, and so writes it and the letters after it as words of their own.
    return Label(letters, starts_word, not starts_word or (boundary == _CONTINUATION and name in _AFTER_A_STEM))
