"""The words of a KenLM file. It finds them by a 64-bit hash, and has their spellings last, if at all."""

from itertools import accumulate
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from tallygram.formats.kenlm_binary.header import Sections
from tallygram.formats.printing import print_columns
from tallygram.io.decoding import Decoding
from tallygram.io.zeroed import sampled_windows
from tallygram.ngrams.storage.segments import segment_of
from tallygram.runtime.arrays import Bytes, WordIds
from tallygram.runtime.errors import DecodingError, OutputError, UsageError, option, quoted
from tallygram.runtime.lazy import cached_property
from tallygram.runtime.parallel import blocks
from tallygram.text.words._packed import split_at_zeros
from tallygram.text.words.vocabulary import END, SPECIAL_WORDS, START, UNKNOWN, Vocabulary, pack, unpack
from tallygram.text.words.word_table import WordTable, word_hashes

Packed: TypeAlias = tuple[Bytes, NDArray[np.int64]]

_BYTES_OF_A_FEW_WORDS = 128


class FileVocabulary(Vocabulary):
    """Its ids are those of the file, and so are not in the order of the spellings."""

    @cached_property
    def is_of_token_ids(self) -> bool:
        first_bytes = self.text[self.offsets[:-1]]
        return bool(2 * np.count_nonzero(first_bytes - ord("0") < 10) > len(self) - len(SPECIAL_WORDS))

    def __reduce__(self) -> tuple[type[Vocabulary], Packed]:
        return type(self), (self.text, self.offsets)


class ProbingVocabulary(FileVocabulary):
    """Finds words in the file's own hash table, and reads their spellings only if something needs them."""

    def __init__(self, file: Sections, slots: NDArray[np.void], most_tried: int, count: int) -> None:
        """`file` has been read up to the spellings."""

        def spellings(table: WordTable, lacking: list[bytes]) -> Packed:
            text, offsets = with_words(read_spellings(file, count), lacking)
            ids = table.add_all(text, offsets, add=False)
            file.require(np.array_equal(ids, np.arange(len(ids))), "its words do not match their hashes")
            return text, offsets

        _require_spellings(file, count)
        self._use_table(WordTable.in_file(slots, most_tried, count, spellings))
        self._stored_spellings = file.data[file.at :]

    def _sample_of_words(self) -> list[str]:
        """Taken from the file's bytes, since finding a word by its id would read all the spellings."""
        sample = b"".join(sampled_windows(self._stored_spellings, _BYTES_OF_A_FEW_WORDS))
        return sample.decode(errors="replace").split("\0")

    def __reduce__(self) -> tuple[type[Vocabulary], Packed]:
        return FileVocabulary, (self.text, self.offsets)


class HashedVocabulary(FileVocabulary):
    """That of a file with no spellings. Each word but the special ones is the eight bytes of its hash."""

    def __init__(self, text: Bytes, offsets: NDArray[np.int64]) -> None:
        super().__init__(text, offsets)
        self.table.holds_hashes = True

    def table_with_alias(self, unknown_alias: str) -> WordTable:
        return self.table


def _require_spellings(file: Sections, count: int) -> None:
    """Each ends in a zero byte. Other data may follow them, which is left unread."""
    parts = (file.data[block] for block in blocks(len(file.data), file.at))
    ends = accumulate(len(part) - np.count_nonzero(part) for part in parts)
    file.require(any(found >= count for found in ends), "it is cut short among its words")


def read_spellings(file: Sections, count: int) -> Packed:
    _require_spellings(file, count)
    text, offsets = np.empty(len(file.data) - file.at, np.uint8), np.empty(count + 1, np.int64)
    split_at_zeros(file.data[file.at :], text, offsets)
    file.require(np.diff(offsets).all() and text[: offsets[1]].tobytes() == UNKNOWN.encode(), "its words make no sense")
    return text[: offsets[-1]], offsets


def needs_decoding(decoding: Decoding | None, has_words: bool, name: str) -> bool:
    """Whether the user has asked for a file's words to be decoded. By default they are bytes, as they are to KenLM."""
    if decoding is None or (decoding.codec == Decoding().codec and decoding.errors == "strict"):
        return False
    if not has_words:
        raise UsageError(
            f"{name} was built without its words (-v), so {option('encoding')} and {option('encoding_errors')} "
            "cannot apply to it"
        )
    return True


def decoded(words: Packed, decoding: Decoding, name: str) -> Packed:
    """The same words in UTF-8, with the same ids."""
    try:
        spellings = [word.decode(decoding.encoding, decoding.errors).encode() for word in unpack(*words)]
    except UnicodeError:
        spellings = []
    if spellings[:1] != [UNKNOWN.encode()]:
        raise DecodingError(f"the words of {name} are not valid {decoding.encoding}; give another {option('encoding')}")
    if len(set(spellings)) < len(spellings):
        raise DecodingError(
            f"some words of {name} become the same when they are read as {decoding.encoding}; "
            f"give their real encoding with {option('encoding')}"
        )
    return pack(spellings)


def with_words(packed: Packed, more: list[bytes]) -> Packed:
    text, offsets = pack(more)
    return np.append(packed[0], text), np.append(packed[1], len(packed[0]) + offsets[1:])


def hashes_as_words(hashes: NDArray[np.uint64]) -> Packed:
    """The words of a `HashedVocabulary`, from the hashes of those with the ids from 1 up. `<unk>` has none."""
    words = [UNKNOWN.encode(), *np.ascontiguousarray(hashes).view("V8").tolist()]
    markers = [START.encode(), END.encode()]
    for marker, hash in zip(markers, word_hashes(*pack(markers)), strict=True):
        for place in np.flatnonzero(hashes == hash):
            words[place + 1] = marker
    return pack(words)


def ids_by_spelling(vocabulary: Vocabulary) -> WordIds:
    """The words in the order of their ids in a probing file that we write: `<unk>` first, and then as they are."""
    return np.argsort(np.arange(len(vocabulary)) != vocabulary.unknown_id, kind="stable").astype(np.int32)


def ids_by_hash(vocabulary: Vocabulary) -> WordIds:
    """The words in the order of their ids in any trie file: `<unk>` first, and then by hash."""
    hashes = word_hashes(vocabulary.text, vocabulary.offsets)
    if vocabulary.table.holds_hashes:
        is_hash = np.diff(vocabulary.offsets) == 8
        hashes[is_hash] = vocabulary.table.heads().byteswap()[is_hash]
    hashes[vocabulary.unknown_id] = 0
    return np.argsort(hashes).astype(np.int32)


def spellings(vocabulary: Vocabulary, words: WordIds) -> bytes:
    """These words as the end of a file holds them. Refuses one that the format cannot spell."""
    if not vocabulary.text.all():
        word = vocabulary[segment_of(vocabulary.offsets, int(vocabulary.text.argmin()))]
        raise OutputError(
            f"a KenLM file cannot hold the token {quoted(word)}, since a zero byte ends each of its words"
        )
    spans = (vocabulary.text, vocabulary.offsets[words], vocabulary.offsets[words + 1])
    return print_columns([spans, b"\0"], len(words)).tobytes()
