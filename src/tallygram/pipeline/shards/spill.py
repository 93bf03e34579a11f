"""The first stage: text to files of word ids, and the vocabulary of them all."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tallygram.ngrams.segments import gather
from tallygram.pipeline.shards.array_file import ArrayFile, writing
from tallygram.runtime import parallel
from tallygram.runtime.arrays import WordIds
from tallygram.runtime.budget import Budget, vocabulary_bytes
from tallygram.text.corpus import Corpus
from tallygram.text.encode import Encoder, FoundWords, Reading
from tallygram.text.vocabulary import Vocabulary
from tallygram.text.vocabulary_rules import MappedWords
from tallygram.text.vocabulary_size import VocabularySize

_CHUNK_TOKENS = 1 << 24
_PIECE_TOKENS = 1 << 20


@dataclass(frozen=True)
class Chunk:
    """A file of blocks of whole sentences, each block in the ids of one table."""

    path: Path
    tables: tuple[str, ...]  # for each block
    tokens: int

    def blocks(self) -> Iterator[WordIds]:
        """With the vocabulary's ids, once `settle_vocabulary` has run."""
        return self.pieces(self.tokens)

    def pieces(self, most_tokens: int = _PIECE_TOKENS) -> Iterator[WordIds]:
        """The same ids, with a long sentence cut into parts."""
        file = ArrayFile(self.path)
        final_ids = {table: ArrayFile(self.path.with_name(f"{table}.ids"))["ids"] for table in set(self.tables)}
        for block, table in enumerate(self.tables):
            for start in range(0, file.length(str(block)), most_tokens):
                yield gather(final_ids[table], file.read(str(block), slice(start, start + most_tokens)))


@dataclass(frozen=True)
class Spilled:
    chunks: list[Chunk]
    tables: list[Path]
    stray_markers: int


def spill(encoder: Encoder, folder: Path, name: str) -> Spilled:
    """Write all that the encoder holds and has yet to read."""
    blocks, chunks = encoder.release(), list[Chunk]()
    counts: dict[int, np.ndarray] = {}
    is_full = True
    while is_full:
        path, tables, tokens, is_full = folder / f"text-{name}-{len(chunks)}", list[str](), 0, False
        with writing(path) as out:
            for table, ids in blocks:
                encoder.require_vocabulary_to_fit()
                out[str(len(tables))] = ids
                tables.append(f"text-{name}-table-{table}")
                if not encoder.reading.rules.keeps_all:
                    seen = np.bincount(ids, minlength=len(counts.setdefault(table, np.zeros(0, np.int64))))
                    seen[: len(counts[table])] += counts[table]
                    counts[table] = seen
                tokens += len(ids)
                if is_full := tokens >= min(_CHUNK_TOKENS, encoder.budget.total // 128):
                    break
        chunks.append(Chunk(path, tuple(tables), tokens))
    paths = []
    while encoder.tables:
        key, words = encoder.tables.popitem()
        paths.append(folder / f"text-{name}-table-{key}")
        with writing(paths[-1]) as out:
            out["text"], out["offsets"] = words.columns()
            if key in counts:
                out["counts"] = np.pad(counts[key], (0, words.size - len(counts[key])))
    return Spilled([chunk for chunk in chunks if chunk.tokens], paths, encoder.stray_markers)


def spill_file(reading: Reading, folder: Path, budget: Budget, task: tuple[int, Corpus]) -> Spilled:
    """A cluster's task for one input file."""
    number, corpus = task
    with parallel.threads(1):
        # A task that runs twice may number its words differently, so the two must not share files.
        return spill(Encoder(corpus, reading, budget), folder, f"{number}-{os.urandom(4).hex()}")


def renumbering_bytes(words: int) -> int:
    """For words that several tables repeat, while those are joined: a count, and an id before and after sorting."""
    return words * (8 + 4 + 4)


def require_tables_to_fit(parts: list[Spilled], budget: Budget, threads: int) -> None:
    """Refuse, before they are joined, tables whose distinct words are too many."""
    paths = [path for part in parts for path in part.tables]
    sizes = [(file.length("offsets") - 1, file.length("text")) for file in map(ArrayFile, paths)]
    if budget.fits(sum(vocabulary_bytes(*size) for size in sizes), threads):
        return
    distinct = VocabularySize()
    for file in map(ArrayFile, paths):
        distinct.add(file["text"], file["offsets"])
    all_but_largest = sorted(words for words, _ in sizes)[:-1]
    if not budget.fits(size := distinct.bytes + renumbering_bytes(sum(all_but_largest)), threads):
        raise budget.refusal("the text's distinct words", size)


def settle_vocabulary(parts: list[Spilled], reading: Reading) -> tuple[Vocabulary, MappedWords]:
    """Join the tables, and leave beside each the final ids of its words."""
    paths = [path for part in parts for path in part.tables]

    def found(file: ArrayFile) -> FoundWords:
        return file["text"], file["offsets"], file.get("counts")

    stray_markers = sum(part.stray_markers for part in parts)
    vocabulary, maps, mapped = reading.vocabulary((found(ArrayFile(path)) for path in paths), stray_markers)
    for path, ids in zip(paths, maps, strict=True):
        with writing(path.with_name(f"{path.name}.ids")) as out:
            out["ids"] = ids
    return vocabulary, mapped
