"""The shards' counts, assembled into mapped columns, for work that is not local to a shard."""

import mmap
import os
import weakref
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tallygram.counting.counts import Counts
from tallygram.ngrams.segments import Segments
from tallygram.ngrams.trie import Trie
from tallygram.pipeline.shards.column_files import RowBlock
from tallygram.pipeline.shards.scratch import file_to_map
from tallygram.runtime import parallel
from tallygram.runtime.arrays import Integers
from tallygram.runtime.pages import release_pages, transient
from tallygram.runtime.parallel import blocks
from tallygram.runtime.store import Store
from tallygram.text.encode import Reading
from tallygram.text.vocabulary import Vocabulary


class MappedStore(Store):
    """Lets go of all its pages between blocks, and reaches into a column one window at a time."""

    def __init__(self, folder: Path, window_bytes: int) -> None:
        self._folder, self._window_rows = folder, max(1, window_bytes // 16)
        self._maps: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()
        self.blocks = ExitStack()

    def zeros(self, size: int, dtype: DTypeLike) -> NDArray[Any]:
        with file_to_map(self._folder) as file:
            length = max(1, size) * np.dtype(dtype).itemsize
            # Reserved now, since a mapped page that finds the disk full kills the process.
            getattr(os, "posix_fallocate", lambda *_: file.truncate(length))(file.fileno(), 0, length)
            memory = mmap.mmap(file.fileno(), length)
        self._maps.add(memory)
        self.blocks.enter_context(transient([memory]))
        return np.frombuffer(memory, dtype, size)

    def __iter__(self) -> Iterator[mmap.mmap]:
        return iter(list(self._maps))

    def groups(self, rows: Integers, size: int) -> Iterator[slice | Integers]:
        windows = rows // self._window_rows
        ranking = np.argsort(windows.astype(np.uint16) if size // self._window_rows < 2**16 else windows, kind="stable")
        for group in np.split(ranking, np.flatnonzero(np.diff(windows[ranking])) + 1):
            yield group
            for memory in self:
                release_pages(memory)


class CountColumnsWriter:
    def __init__(self, store: MappedStore) -> None:
        self._store = store
        self._orders: dict[int, tuple[Integers, Integers, Integers | None]] = {}

    def write(self, order: int, size: int, rows: Iterable[RowBlock], followers: int | None) -> None:
        words, counts = self._store.zeros(size, np.int32), self._store.zeros(size, np.int64)
        children, at = None if followers is None else self._store.zeros(size + 1, np.int64), 0
        for word, count, _, sizes in rows:
            block = slice(at, at := at + len(word))
            words[block], counts[block] = word, count
            if children is not None and sizes is not None:
                children[1:][block] = children[block.start] + np.cumsum(sizes)
            parallel.between_blocks()
        self._orders[order] = (words, counts, children)

    def counts(self, vocabulary: Vocabulary, reading: Reading) -> Counts:
        words, columns, children = zip(*(self._orders[order] for order in sorted(self._orders)), strict=True)
        trie, suffixes = Trie(words, children[:-1]), [np.zeros(len(vocabulary), np.int64)]
        for order in range(2, trie.order + 1):
            suffixes.append(self._suffixes(trie, order, suffixes[-1]))
        settings = (reading.tokenizer, reading.unk, reading.rules.closed)
        return Counts(vocabulary, trie, columns, *settings, suffixes=tuple(suffixes))

    def _suffixes(self, trie: Trie, order: int, shorter: Integers) -> Integers:
        words, out = trie.words[order - 1], self._store.zeros(trie.sizes[order - 1], np.int64)

        def link(block: slice) -> None:
            segments = Segments.around(trie.starts(order), block)
            histories, last_words = segments.spread(shorter[segments.histories]), words[block].copy()
            first_rows = self._store.gather(trie.starts(order - 1), histories)
            found = np.empty(len(histories), np.int64)
            for group in self._store.groups(first_rows, trie.sizes[order - 2]):
                found[group] = trie.follow(order - 1, histories[group], last_words[group])
            out[block] = found

        parallel.run(link, blocks(len(words)))
        return out
