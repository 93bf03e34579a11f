"""A probing file, opened in place: an array of unigrams by id, and a hash table for each higher order.

Below the top order, the sign of a probability is a flag: it is clear if the n-gram is the suffix of a longer one. And a
back-off weight of -0 says that no longer n-gram starts with this one.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallygram.formats.kenlm_binary.header import WORD_SLOT, KenlmHeader, Sections, require_no_zeroed_unigrams
from tallygram.formats.kenlm_binary.words import (
    FileVocabulary,
    HashedVocabulary,
    ProbingVocabulary,
    decoded,
    hashes_as_words,
    needs_decoding,
    read_spellings,
    with_words,
)
from tallygram.io.array_file import crc32, damaged
from tallygram.io.decoding import Decoding
from tallygram.io.mapping import MappedFile
from tallygram.io.zeroed import ZEROED, may_be_zeroed
from tallygram.ngrams.settings import ModelSettings
from tallygram.runtime.lazy import cached_property
from tallygram.runtime.parallel import blocks
from tallygram.text.words.vocabulary import END, START, Vocabulary, pack
from tallygram.text.words.word_table import word_hashes


@dataclass(frozen=True, eq=False)
class ProbingFile:
    content: bytes | MappedFile
    name: str
    header: KenlmHeader
    vocabulary: Vocabulary  # any special word that the file lacks comes after its `word_count` words
    word_count: int
    tables: list[NDArray[np.void]]  # for each order, of the header's `slot_type`
    settings: ModelSettings = field(default_factory=ModelSettings)
    decoding: Decoding | None = None  # how the vocabulary was decoded, if it is not the file's own bytes

    @classmethod
    def read(cls, content: bytes | MappedFile, name: str, decoding: Decoding | None = None) -> "ProbingFile":
        """Reads only the header and a sample, unless the file has no spellings or they are to be decoded."""
        file = Sections(content, name)
        header = KenlmHeader.read(file)
        version, word_count = file.take(2, "<u4").tolist()
        file.require(version == 0 and 1 <= word_count <= header.sizes[0] + 1, "its vocabulary makes no sense")
        word_slots = file.take(header.slots(1), WORD_SLOT)
        tables = [file.take(header.sizes[0] + 1, header.slot_type(1))[:word_count]]
        tables += [file.take(header.slots(k), header.slot_type(k)) for k in range(2, len(header.sizes) + 1)]
        if may_be_zeroed(content):
            _require_all_entries(file, header, word_slots, tables)
        if header.has_words:
            vocabulary: Vocabulary = ProbingVocabulary(file, word_slots, header.most_tried, word_count)
        else:
            vocabulary = _hashed_vocabulary(file, word_slots, word_count)
        if decoding and needs_decoding(decoding, header.has_words, name):
            vocabulary = FileVocabulary(*decoded((vocabulary.text, vocabulary.offsets), decoding, name))
            return cls(content, name, header, vocabulary, word_count, tables, decoding=decoding)
        return cls(content, name, header, vocabulary, word_count, tables)

    @property
    def sizes(self) -> list[int]:
        return [self.word_count, *self.header.sizes[1:]]

    @property
    def mapped(self) -> MappedFile | None:
        """The file from which another process can open the same model, which it cannot if the words were decoded."""
        return self.content if isinstance(self.content, MappedFile) and not self.decoding else None

    @cached_property
    def fingerprint(self) -> int:
        """Tells files apart by their sizes, words and unigrams, without reading the rest."""
        return hash((*self.sizes, crc32(self.vocabulary.text), crc32(self.tables[0])))

    def with_settings(self, **changes: Any) -> "ProbingFile":
        return replace(self, settings=replace(self.settings, **changes))

    def __reduce__(self) -> tuple[Any, ...]:
        return _read_again, (bytes(Sections(self.content, self.name).data), self.name, self.settings, self.decoding)


def _require_all_entries(
    file: Sections, header: KenlmHeader, word_slots: NDArray[np.void], tables: list[NDArray[np.void]]
) -> None:
    """Refuse a file that has lost entries to zeros. It has no checksum, but its header says how many there are."""
    word_count = len(tables[0])
    for slots, entries in zip([word_slots, *tables[1:]], [word_count - 1, *header.sizes[1:]], strict=True):
        file.require(sum(np.count_nonzero(slots["key"][block]) for block in blocks(len(slots))) >= entries, ZEROED)
    if header.has_words:
        read_spellings(file, word_count)
    require_no_zeroed_unigrams(file, tables[0])


def _hashed_vocabulary(file: Sections, word_slots: NDArray[np.void], word_count: int) -> HashedVocabulary:
    filled, markers = word_slots[word_slots["key"] != 0], [START.encode(), END.encode()]
    file.require(len(filled) == word_count - 1, "its vocabulary makes no sense")
    lacking = [word for word, key in zip(markers, word_hashes(*pack(markers)), strict=True) if key not in filled["key"]]
    try:
        return HashedVocabulary(*with_words(hashes_as_words(filled["key"][np.argsort(filled["id"])]), lacking))
    except ValueError as error:
        raise damaged(file.name, str(error)) from None


def _read_again(content: bytes, name: str, settings: ModelSettings, decoding: Decoding | None = None) -> ProbingFile:
    return replace(ProbingFile.read(content, name, decoding), settings=settings)
