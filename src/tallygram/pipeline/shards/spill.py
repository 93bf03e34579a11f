"""The first stage: text to files of word ids.

Each thread or worker numbers words in a table of its own, and begins a new one when that grows too large. Once all the
text is read, words.py joins the tables, and gives each a map from its ids to the vocabulary's.
"""

import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from tallygram.ngrams.storage.segments import gather
from tallygram.pipeline.scratch import Scratch
from tallygram.pipeline.shards.words import FinalIds, TableWords
from tallygram.runtime.arrays import GrowingArray, WordIds
from tallygram.runtime.budget import Budget
from tallygram.runtime.memory_costs import vocabulary_bytes
from tallygram.runtime.pages import release_freed_memory, release_pages
from tallygram.text.corpus import Corpus
from tallygram.text.encode import Encoder, Reading

_CHUNK_TOKENS = 1 << 24
_BUDGET_BYTES_PER_CHUNK_TOKEN = 128  # a chunk is held until it is full, at 4 bytes a token, so 3% of the budget
_PIECE_TOKENS = 1 << 20


@dataclass(frozen=True)
class ChunkIds:
    """Scratch record: blocks of whole sentences, end to end."""

    ids: WordIds


@dataclass(frozen=True)
class Chunk:
    """What is in one `ChunkIds` file."""

    name: str
    parts: list[tuple[str, slice]]  # for each block, the table whose ids it has, and where it lies
    tokens: int

    def blocks(self, scratch: Scratch, most_tokens: int = sys.maxsize) -> Iterator[WordIds]:
        """With the vocabulary's ids, once `join_tables` has run. A block longer than `most_tokens` is cut."""
        text = scratch.read(ChunkIds, self.name).ids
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
    tables: dict[str, int]  # the `vocabulary_bytes` of each
    stray_markers: int


def spill(encoder: Encoder, scratch: Scratch, name: str) -> Spilled:
    """Write all that the encoder holds and has yet to read."""
    most_tokens = min(_CHUNK_TOKENS, encoder.budget.total // _BUDGET_BYTES_PER_CHUNK_TOKEN)
    chunks, tables, rounds = list[Chunk](), dict[str, int](), 0

    def write_tables() -> None:
        nonlocal rounds
        for key, words in zip(list(encoder.tables), encoder.take_tables(), strict=True):
            tables[table := f"{name}.{rounds}.{key}"] = vocabulary_bytes(len(words), len(words.text))
            scratch.write(TableWords.of(words), table)
        rounds += 1
        release_freed_memory()

    blocks = encoder.release(write_tables)
    for first in blocks:  # each chunk takes its further blocks from the same iterator
        text, parts = GrowingArray(np.int32, most_tokens + _PIECE_TOKENS), []
        for key, ids in chain([first], blocks):
            parts.append((f"{name}.{rounds}.{key}", text.append(ids)))
            if text.size >= most_tokens:
                break
        chunks.append(Chunk(f"{name}.{len(chunks)}", parts, text.size))
        scratch.write(ChunkIds(text.take()), chunks[-1].name)
    write_tables()
    return Spilled([chunk for chunk in chunks if chunk.tokens], tables, encoder.stray_markers)


def spill_files(reading: Reading, scratch: Scratch, budget: Budget, corpus: Corpus) -> Spilled:
    """A cluster's task, for some files or for a share of one."""
    # A task that runs twice may number its words differently, so the two must not share files.
    return spill(Encoder(corpus, reading, budget), scratch, os.urandom(8).hex())
