"""The user's lexicon, which lists the labels that spell or pronounce each word, as Kaldi and flashlight do."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from tallygram.decoding.label_files import lines_of
from tallygram.decoding.labels import Label
from tallygram.decoding.search_space import examples
from tallygram.io.decoding import Decoding
from tallygram.io.files import PathName, display_name
from tallygram.runtime.errors import InputError, UsageError, counted, option, quoted

LexiconLike: TypeAlias = PathName | Mapping[str, str | Iterable[str] | Iterable[Iterable[str]]]

_BOUNDARY = "|"  # stands for the word boundary in a spelling, whatever the labels call it
_NOT_A_WORD = re.compile(r"<.+>|\[.+\]|!SIL", re.IGNORECASE)  # Kaldi lists silence, noise and <unk> among the words.
_VARIANT_NUMBER = re.compile(r"(?<=.)\(\d+\)$")  # CMUdict writes a second pronunciation as word(2).
_DISAMBIGUATION = re.compile(r"#\d+")


class LexiconEntry(NamedTuple):
    """One spelling or pronunciation of a word."""

    word: str
    symbols: Sequence[str]  # the names of labels


@dataclass(frozen=True)
class Lexicon:
    """The entries of a lexicon, as two lists: each entry's word, and the letters that its labels spell.

    A spelling has a space wherever its labels have a word boundary inside the word.
    """

    words: list[str] = field(default_factory=list)
    spellings: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, entries: Sequence[LexiconEntry], labels: Sequence[Label], are_phones: bool) -> "Lexicon":
        """Spell the entries with the labels, or raise a UsageError that names the symbols that are not labels."""
        letters = {_BOUNDARY: " "} | {label.name: _letters_of(label) for label in labels if not label.is_silent}
        if not are_phones:
            for name, spelt in list(letters.items()):
                letters.setdefault(name.lower(), spelt)
                letters.setdefault(name.upper(), spelt)
        characters = set("".join(letters.values()))
        spellings = []
        unknown: dict[str, str] = {}  # for each symbol that is no label, the first word that has it
        for word, symbols in entries:
            # A spelling may also be given as one run of letters, such as "s|three".
            if len(symbols) == 1 and not are_phones and symbols[0] not in letters:
                run = symbols[0].replace(_BOUNDARY, " ")
                if any(characters.issuperset(each) for each in (run, run.lower(), run.upper())):
                    spellings.append(" ".join(run.split()))
                    continue
            for symbol in symbols:
                if symbol not in letters and not _DISAMBIGUATION.fullmatch(symbol):
                    unknown.setdefault(symbol, word)
            spellings.append(" ".join("".join(letters.get(symbol, "") for symbol in symbols).split()))
        if unknown:
            raise _not_labels(unknown, [label.name for label in labels if label.letters])
        words = [entry.word for entry in entries]
        if "" in spellings:
            raise UsageError(f"the lexicon gives {quoted(words[spellings.index('')])} no label that spells anything")
        return cls(words, spellings)


def _letters_of(label: Label) -> str:
    """Return what a label adds to a spelling, with a space on any side on which it must have a word boundary."""
    before = " " if label.starts_word and not label.continues_word else ""
    return before + label.letters + (" " if label.ends_word else "")


def _not_labels(word_of_symbol: dict[str, str], names: list[str]) -> UsageError:
    """Return the error for symbols of a lexicon that are not labels, with the likely remedy."""
    symbol, word = next(iter(word_of_symbol.items()))
    advice = "Use a lexicon that was made for this acoustic model, with spaces between its labels"
    if re.fullmatch(r"\d*\.\d+|1", symbol):
        advice = "If those numbers are probabilities, as in Kaldi's lexiconp.txt, give lexicon.txt, which has none"
    elif symbol.rstrip("012") in names:
        advice = "The labels mark no stress, so take the digits out of the lexicon"
    elif symbol.swapcase() in names:
        advice = "Write them in the labels' case"
    return UsageError(
        f"the lexicon has {counted(len(word_of_symbol), 'symbol')} not among the labels, such as "
        f"{examples(word_of_symbol)}; the first is in {quoted(word)}. "
        f"The labels are {examples(names)} and so on. {advice}"
    )


def lexicon_entries(given: LexiconLike, names: Sequence[str], decoding: Decoding) -> list[LexiconEntry]:
    """Return the entries of a lexicon file, or of a mapping from each word to its spellings.

    `names` are the labels. `decoding` says how a file is encoded.
    """
    if isinstance(given, (str, os.PathLike)):
        entries = list(_file_entries(given, decoding))
    elif isinstance(given, Mapping):
        entries = list(_mapping_entries(given, set(names)))
    else:
        raise UsageError(f"{option('lexicon')} must be a path, or a mapping from words to spellings, not {given!r:.60}")
    entries = [entry for entry in entries if not _NOT_A_WORD.fullmatch(entry.word)]
    if not entries:
        raise UsageError("the lexicon has no words")
    return entries


def as_mapping(entries: Iterable[LexiconEntry]) -> dict[str, list[Sequence[str]]]:
    """Return the entries as a mapping from each word to its spellings, which `lexicon_entries` can read again."""
    spellings: dict[str, list[Sequence[str]]] = {}
    for word, symbols in entries:
        spellings.setdefault(word, []).append(symbols)
    return spellings


def _file_entries(path: PathName, decoding: Decoding) -> Iterator[LexiconEntry]:
    """Yield the entries of a file in which each line has a word and then its labels.

    If a tab follows the word, the word may have spaces in it.
    """
    for number, line in enumerate(lines_of(path, decoding), 1):
        if not line.strip() or line.startswith(";;;"):  # CMUdict starts its comments in this way.
            continue
        line = line.strip()
        word, _, spelling = line.partition("\t" if "\t" in line else " ")
        if not spelling and not _NOT_A_WORD.fullmatch(word):
            raise InputError(
                f"{display_name(path)}, line {number}: {quoted(word)} has no spelling. Each line of a lexicon has a "
                "word and then its labels, with spaces between them"
            )
        yield LexiconEntry(_VARIANT_NUMBER.sub("", " ".join(word.split())), spelling.split())


def _mapping_entries(given: Mapping[str, object], names: set[str]) -> Iterator[LexiconEntry]:
    """Yield the entries of a mapping from each word to one spelling or a list of spellings.

    A spelling is a string with spaces between its labels, or a list of labels. So a list of strings could be one
    spelling or several. Such lists are each taken for one spelling if every string in every list of the mapping is a
    single label.
    """
    lists = {}
    for word, value in given.items():
        if not (isinstance(word, str) and word.strip() and isinstance(value, Iterable)):
            raise UsageError(f"the lexicon must map each word to its spellings, not {word!r:.30} to {value!r:.30}")
        lists[word] = [value.split()] if isinstance(value, str) else list(value)
    folded = {name.lower() for name in names} | {_BOUNDARY}
    strings = [each for spellings in lists.values() for each in spellings if isinstance(each, str)]
    are_labels = all(each.lower() in folded for each in strings)
    for word, spellings in lists.items():
        if not spellings or (are_labels and isinstance(spellings[0], str)):
            spellings = [spellings]
        for spelling in spellings:
            symbols = spelling.split() if isinstance(spelling, str) else spelling
            if not isinstance(symbols, (list, tuple)) or not all(isinstance(symbol, str) for symbol in symbols):
                raise UsageError(f"a spelling is a string or a list of labels, but {quoted(word)} has {spelling!r:.30}")
            yield LexiconEntry(" ".join(word.split()), symbols)
