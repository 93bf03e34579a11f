"""From a training corpus to its vocabulary and word ids."""

import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tallygram.arrays import Bytes, GrowingArray, Integers, WordIds
from tallygram.errors import counted, warn
from tallygram.memory import release_freed_memory
from tallygram.parallel import Workers
from tallygram.text._words import WordTable
from tallygram.text.corpus import Block, Corpus
from tallygram.text.tokenizer import Tokenizer
from tallygram.text.vocabulary import UNKNOWN, Vocabulary, check_unknown_spelling, new_table
from tallygram.text.vocabulary_rules import MappedWords, VocabularyRules

# Packed words in the order of some table's ids, and how often each was seen, where that is needed.
FoundWords = tuple[Bytes, NDArray[np.int64], Integers | None]


@dataclass(frozen=True)
class Reading:
    """How text becomes words."""

    tokenizer: Tokenizer
    unk: str
    rules: VocabularyRules

    def __post_init__(self) -> None:
        check_unknown_spelling(self.unk)
        check_unknown_spelling(self.tokenizer.token(self.unk))

    def vocabulary(
        self, found: Iterable[FoundWords], stray_markers: int
    ) -> tuple[Vocabulary, list[WordIds], MappedWords]:
        """The vocabulary of several tables, the final ids of each table's words, and what was left out."""
        if stray_markers:
            warn(f"skipped {counted(stray_markers, 'sentence marker')} (<s> or </s>) found inside a line")
        merged = new_table()
        tables = [(merged.add_all(text, offsets), counts) for text, offsets, counts in found]
        vocabulary, final_ids = Vocabulary.sorted_from(merged, self.tokenizer.token(self.unk))
        mapped = MappedWords()
        if not self.rules.keeps_all:
            totals = np.zeros(len(vocabulary), np.int64)
            for ids, counts in tables:
                assert counts is not None
                np.add.at(totals, final_ids[ids], counts)
            vocabulary, ruled_ids, mapped = self.rules.apply(vocabulary, totals)
            final_ids = ruled_ids[final_ids]
        return vocabulary, [final_ids[ids] for ids, _ in tables], mapped


class Encoder:
    """Each thread numbers the words that it meets in a table of its own, so that none waits for another."""

    def __init__(self, corpus: Corpus, reading: Reading, workers: Workers) -> None:
        self.corpus, self.reading, self._workers = corpus, reading, workers
        self.tables: dict[int, WordTable] = {}
        self.stray_markers = 0
        self.mapped = MappedWords()  # known after `finish`
        self._held = GrowingArray(np.int32)
        self._held.append(np.zeros(1, np.int32))
        self._held_blocks: list[tuple[int, slice]] = []
        self._unread = self._read()

    @property
    def words(self) -> int:
        """About how many distinct words there are so far, for what they cost in memory."""
        sizes = [table.size for table in list(self.tables.values())]
        return (max(sizes, default=0) + sum(sizes)) // 2

    def _read(self) -> Iterator[tuple[int, WordIds]]:
        def encode(block: Block) -> tuple[int, WordIds, int]:
            thread = threading.get_ident()
            if thread not in self.tables:
                self.tables[thread] = new_table()
            block = block.tokenized(self.reading.tokenizer)
            ids, stray_markers, _ = self.tables[thread].encode(block.data, block.listed, training=True)
            if self.corpus.skips_unknown:
                ids = ids[ids != self.tables[thread].id(UNKNOWN.encode())]
            return thread, ids, stray_markers

        for thread, ids, stray_markers in self._workers.map(encode, self.corpus.blocks(self.reading.tokenizer)):
            self.stray_markers += stray_markers
            yield thread, ids

    def hold(self) -> Iterator[int]:
        """Read on into memory, block by block, yielding how many ids are held."""
        for table, ids in self._unread:
            self._held_blocks.append((table, self._held.append(ids)))
            yield self._held.size

    def release(self) -> Iterator[tuple[int, WordIds]]:
        """The blocks held and then those not yet read, each with the key of its table."""
        held = self._held.take()
        yield from ((table, held[places]) for table, places in self._held_blocks)
        del held
        yield from self._unread

    def finish(self) -> tuple[Vocabulary, WordIds]:
        """With all the text held: its ids are one `</s>`, and then each sentence with its `<s>` and `</s>`."""
        text = self._held.take()
        if len(text) == 1:
            raise self.corpus.empty_error()
        counts = {key: np.zeros(table.size, np.int64) for key, table in self.tables.items()}
        for table, places in () if self.reading.rules.keeps_all else self._held_blocks:
            np.add.at(counts[table], text[places], 1)
        found = ((*self.tables.pop(key).columns(), counts[key]) for key in counts)
        vocabulary, maps, self.mapped = self.reading.vocabulary(found, self.stray_markers)
        final_ids = dict(zip(counts, maps, strict=True))

        def renumber(block: tuple[int, slice]) -> None:
            table, places = block
            text[places] = final_ids[table].take(text[places])

        self._workers.run(renumber, self._held_blocks)
        text[0] = vocabulary.end_id
        release_freed_memory()  # that of the tables
        return vocabulary, text


class KeptText:
    """A text that is read at once, so that a fault in it shows early, and encoded when the vocabulary is known."""

    def __init__(self, corpus: Corpus, tokenizer: Tokenizer) -> None:
        self.inputs = corpus.inputs
        self._blocks = [
            (each.data, each.listed) for each in (block.tokenized(tokenizer) for block in corpus.blocks(tokenizer))
        ]
        no_words = new_table()
        if not any(len(no_words.encode(*block)[0]) for block in self._blocks):
            raise corpus.empty_error("held-out text")

    @property
    def size(self) -> int:
        return sum(len(data) for data, _ in self._blocks)

    def ids(self, vocabulary: Vocabulary) -> Iterator[WordIds]:
        """In blocks of whole sentences."""
        return (vocabulary.table.encode(*block)[0] for block in self._blocks)

    def query_ids(self, table: WordTable) -> WordIds:
        """As a query encodes the text, with words outside the table told apart from a literal `<unk>`."""
        return np.concatenate([table.encode(*block, mark_unlisted=True)[0] for block in self._blocks])
