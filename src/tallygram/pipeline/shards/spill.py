"""The first stage: text to files of word ids, and the vocabulary of them all.

Each thread or worker numbers words in a table of its own. Once all the text is read, the tables are joined, and each
gets a map from its ids to the vocabulary's.
"""

import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from tallygram.ngrams.segments import gather
from tallygram.pipeline.scratch import Scratch
from tallygram.runtime import parallel
from tallygram.runtime.arrays import Bytes, GrowingArray, Integers, WordIds
from tallygram.runtime.budget import Budget, vocabulary_bytes
from tallygram.runtime.pages import release_pages
from tallygram.text.corpus import Corpus
from tallygram.text.encode import Encoder, Reading
from tallygram.text.vocabulary import Vocabulary
from tallygram.text.vocabulary_rules import MappedWords
from tallygram.text.vocabulary_size import VocabularySize

_CHUNK_TOKENS = 1 << 24
_BUDGET_BYTES_PER_CHUNK_TOKEN = 128  # a chunk is held until it is full, at 4 bytes a token, so 3% of the budget
_PIECE_TOKENS = 1 << 20


@dataclass(frozen=True)
class Text:
    """Scratch record: blocks of whole sentences, end to end."""

    ids: WordIds


@dataclass(frozen=True)
class TableWords:
    """Scratch record: the words of one table in the order of its ids, and their counts where those are needed."""

    text: Bytes
    offsets: NDArray[np.int64]
    counts: Integers | None


@dataclass(frozen=True)
class FinalIds:
    """Scratch record: the vocabulary's id for each id of one table."""

    ids: WordIds


@dataclass(frozen=True)
class Chunk:
    """What is in one `Text` file."""

    name: str
    parts: list[tuple[str, slice]]  # for each block, the table whose ids it has, and where it lies
    tokens: int

    def blocks(self, scratch: Scratch, most_tokens: int = sys.maxsize) -> Iterator[WordIds]:
        """With the vocabulary's ids, once `join_tables` has run. A block longer than `most_tokens` is cut."""
        text = scratch.read(Text, self.name).ids
        final_ids = {table: scratch.read(FinalIds, table).ids for table in dict(self.parts)}
        for table, places in self.parts:
            for start in range(places.start, places.stop, most_tokens):
                yield gather(final_ids[table], text[start : min(start + most_tokens, places.stop)])
                release_pages(text)

    def pieces(self, scratch: Scratch) -> Iterator[WordIds]:
        """Of a bounded size, so not always whole sentences."""
        return self.blocks(scratch, _PIECE_TOKENS)


@dataclass(frozen=True)
class Spilled:
    """What one reader of text has written."""

    chunks: list[Chunk]
    tables: list[str]
    stray_markers: int


def spill(encoder: Encoder, scratch: Scratch, name: str) -> Spilled:
    """Write all that the encoder holds and has yet to read."""
    most_tokens = min(_CHUNK_TOKENS, encoder.budget.total // _BUDGET_BYTES_PER_CHUNK_TOKEN)
    blocks, chunks = encoder.release(), list[Chunk]()
    for first in blocks:  # each chunk takes its further blocks from the same iterator
        text, parts = GrowingArray(np.int32, most_tokens + _PIECE_TOKENS), []
        for table, ids in chain([first], blocks):
            encoder.require_vocabulary_to_fit()
            parts.append((f"{name}.{table}", text.append(ids)))
            if text.size >= most_tokens:
                break
        chunks.append(Chunk(f"{name}.{len(chunks)}", parts, text.size))
        scratch.write(Text(text.take()), chunks[-1].name)
    tables = [f"{name}.{key}" for key in encoder.tables]
    for key, words in zip(tables, encoder.take_tables(), strict=True):
        scratch.write(TableWords(*words), key)
    return Spilled([chunk for chunk in chunks if chunk.tokens], tables, encoder.stray_markers)


def spill_file(reading: Reading, scratch: Scratch, budget: Budget, corpus: Corpus) -> Spilled:
    """A cluster's task for one input file."""
    # A task that runs twice may number its words differently, so the two must not share files.
    return spill(Encoder(corpus, reading, budget), scratch, os.urandom(8).hex())


def renumbering_bytes(words: int) -> int:
    """For words that several tables repeat, while those are joined: a count, and an id before and after sorting."""
    return words * (8 + 4 + 4)


def join_tables(
    parts: list[Spilled], reading: Reading, scratch: Scratch, budget: Budget
) -> tuple[Vocabulary, MappedWords]:
    """Make the vocabulary, and write each table's `FinalIds`. Tables whose words are too many are refused first."""
    names = [name for part in parts for name in part.tables]

    def tables() -> Iterator[TableWords]:
        return (scratch.read(TableWords, name) for name in names)

    sizes, threads = [(len(table.offsets) - 1, len(table.text)) for table in tables()], parallel.thread_count()
    if not budget.fits(sum(vocabulary_bytes(*size) for size in sizes), threads):
        distinct = VocabularySize()
        for table in tables():
            distinct.add(table.text, table.offsets)
        all_but_largest = sorted(words for words, _ in sizes)[:-1]
        if not budget.fits(size := distinct.bytes + renumbering_bytes(sum(all_but_largest)), threads):
            raise budget.refusal("the text's distinct words", size)

    found = ((table.text, table.offsets, None if table.counts is None else table.counts.copy()) for table in tables())
    vocabulary, maps, mapped = reading.vocabulary(found, sum(part.stray_markers for part in parts))
    for name, ids in zip(names, maps, strict=True):
        scratch.write(FinalIds(ids), name)
    return vocabulary, mapped
