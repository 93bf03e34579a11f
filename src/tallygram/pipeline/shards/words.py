"""From the tables of all the readers to one vocabulary. Only the words that the rules keep need to fit in memory.

A word's hash puts it in one part. A task merges what all the tables have of a part, and adds up the counts. The rules
then go through the parts, and other tasks bring each table's final ids together.
"""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from tallygram.ngrams.storage.segments import gather
from tallygram.pipeline.runners import BudgetedRunner
from tallygram.pipeline.scratch import Scratch
from tallygram.runtime import parallel
from tallygram.runtime.arrays import Integers, WordIds
from tallygram.runtime.budget import Budget
from tallygram.runtime.pages import release_freed_memory
from tallygram.text.encode import Reading, merge_tables
from tallygram.text.vocabulary_rules import MappedWords, WordMapping
from tallygram.text.words.packed_words import PackedWords
from tallygram.text.words.vocabulary import Vocabulary

# The most that a part's words take. Parts grow past it rather than number over _MANY_PARTS, if a task has the memory.
PART_BYTES = 60 * 10**6
_MANY_PARTS = 200
_SMALL_PART = 5 * 10**6
_HASHES = 1 << 16


@dataclass(frozen=True)
class TableWords(PackedWords):
    """Scratch record: the words of one table, sorted by their hashes."""

    hashes: NDArray[np.uint16]
    ids: WordIds  # in the table

    @classmethod
    def of(cls, words: PackedWords) -> "TableWords":
        hashes = words.short_hashes()
        ranking = np.argsort(hashes, kind="stable")
        return cls(**vars(words.select(ranking)), hashes=hashes[ranking], ids=ranking.astype(np.int32))


@dataclass(frozen=True)
class PartWords(PackedWords):
    """Scratch record: the distinct words of one part."""


@dataclass(frozen=True)
class PartIds:
    """Scratch record: an id for each word that the tables have of one part, table by table."""

    starts: Integers  # of each table's
    ids: WordIds


@dataclass(frozen=True)
class FinalIds:
    """Scratch record: the vocabulary's id for each id of one table."""

    ids: WordIds


def join_tables(
    tables: dict[str, int], reading: Reading, scratch: Scratch, budget: Budget, runner: BudgetedRunner
) -> tuple[Vocabulary, MappedWords]:
    """Make the vocabulary, and write each table's `FinalIds`. `tables` has the `vocabulary_bytes` of each."""
    cost, threads = sum(tables.values()), parallel.thread_count()
    # A budget that has no room at all is refused only once the words are known, so that the error names one that works.
    fitting = (
        min(runner.size_tasks(budget, 0), budget.room(0, threads) // 2) if budget.fits(0, threads) else _SMALL_PART
    )
    count = min(_HASHES, math.ceil(cost / min(max(PART_BYTES, cost // _MANY_PARTS), fitting)))
    parts = _Parts(scratch, os.urandom(8).hex(), list(tables), count)
    runner.run_stage("Joining words", parts.merge, range(count))
    release_freed_memory()

    def require(size: int) -> None:
        if not budget.fits(size, threads):
            raise budget.refusal("the text's distinct words" if reading.rules.keeps_all else "the words kept", size)

    vocabulary = reading.rules.choose(parts.words, reading.unknown_alias, require)
    release_freed_memory()
    mapping = WordMapping(vocabulary, reading.unknown_alias, reading.rules.closed)
    parts.write_final_ids(mapping)
    mapped = mapping.finish()
    runner.run_stage("Numbering words", parts.renumber, range(len(tables)))
    scratch.remove(TableWords, PartWords, PartIds)
    return vocabulary, mapped


@dataclass(frozen=True)
class _Parts:
    scratch: Scratch
    name: str  # is random, as a task of a killed run may yet write its own parts
    tables: list[str]
    count: int

    def words(self) -> Iterator[PackedWords]:
        return map(partial(self.scratch.read, PartWords, self.name), range(self.count))

    def merge(self, part: int) -> None:
        def shares() -> Iterator[PackedWords]:
            hashes = np.array([part * _HASHES // self.count, (part + 1) * _HASHES // self.count - 1], np.uint16)
            for table in map(partial(self.scratch.read, TableWords), self.tables):
                start, stop = table.hashes.searchsorted(hashes[0]), table.hashes.searchsorted(hashes[1], "right")
                offsets = table.offsets[start : stop + 1]
                yield PackedWords(table.text[offsets[0] : offsets[-1]], offsets - offsets[0], table.counts[start:stop])

        table, counts, ids = merge_tables(shares())
        self.scratch.write(PartWords(*table.columns(), counts), self.name, part)
        self.scratch.write(PartIds(np.cumsum([0, *map(len, ids)]), np.concatenate(ids)), self.name, part, "merged")

    def write_final_ids(self, mapping: WordMapping) -> None:
        for part, words in enumerate(self.words()):
            merged = self.scratch.read(PartIds, self.name, part, "merged")
            self.scratch.write(PartIds(merged.starts, gather(mapping.ids(words), merged.ids)), self.name, part, "final")

    def renumber(self, table: int) -> None:
        parts = (self.scratch.read(PartIds, self.name, part, "final") for part in range(self.count))
        by_hash = np.concatenate([part.ids[slice(*part.starts[table : table + 2])].copy() for part in parts])
        ids = np.empty_like(by_hash)
        ids[self.scratch.read(TableWords, self.tables[table]).ids] = by_hash
        self.scratch.write(FinalIds(ids), self.tables[table])
