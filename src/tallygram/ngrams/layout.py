"""A layout is one way to hold a back-off model's rows in arrays. Whatever only reads a model works on any layout."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from tallygram.io.array_file import ArrayFile, crc32, damaged
from tallygram.ngrams.rows import Rows, TrieRows, log_pairs
from tallygram.ngrams.settings import ModelSettings
from tallygram.ngrams.storage.store import Store, store_within
from tallygram.ngrams.trie import Trie
from tallygram.runtime import parallel
from tallygram.runtime.arrays import Column, Logs, Slots
from tallygram.runtime.lazy import cached_property
from tallygram.runtime.memory_costs import table_bytes
from tallygram.runtime.pages import bytes_in_memory, transient
from tallygram.runtime.resources import Resources
from tallygram.text.words.vocabulary import Vocabulary


@dataclass(frozen=True, eq=False)
class Layout(ABC):
    """No n-gram has `<s>` after its first word, or `</s>` before its last. A probability of 0 is -inf."""

    vocabulary: Vocabulary
    settings: ModelSettings
    file: ArrayFile | None = field(default=None, kw_only=True)  # where the arrays lie, if they are still unchecked

    @property
    @abstractmethod
    def arrays(self) -> dict[str, NDArray[Any]]:
        """All that holds the rows, by their names in a model file."""

    @property
    def held_arrays(self) -> list[NDArray[Any]]:
        """Its `arrays`, and any others that it keeps alive."""
        return [*self.arrays.values(), *self.trie.known_suffixes]

    @abstractmethod
    def order_rows(self) -> list[TrieRows]:
        """For each order, all its rows. Their `children` has one more item, for the end of the last row's."""

    def whole_orders(self, store: Store) -> Iterator[TrieRows]:
        """The `order_rows` for one who reads them all, each order before asking for the next."""
        return iter(self.order_rows())

    @property
    def indexes(self) -> Sequence[Slots | None]:
        """From the bigrams up, the hash index that quickens a search, if the layout has one."""
        return ()

    @property
    def trie(self) -> Trie:
        return Trie.of(self.order_rows(), self.indexes)

    @property
    def log_probs(self) -> Sequence[Column]:
        return [rows.log_prob for rows in self.order_rows() if rows.log_prob is not None]

    @property
    def log_backoffs(self) -> Sequence[Column]:
        """For the orders below the top."""
        return [rows.log_backoff for rows in self.order_rows() if rows.log_backoff is not None]

    @cached_property
    def sizes(self) -> list[int]:
        return self.trie.sizes

    @property
    def order(self) -> int:
        return len(self.sizes)

    def with_settings(self, **changes: Any) -> Self:
        return replace(self, settings=replace(self.settings, **changes))

    def rows(self, order: int, block: slice) -> Rows:
        """With the values of a plain back-off model that gives every sentence the same score."""
        return Rows(self.trie.ngrams(order, block).T, log_pairs(*self.back_off_values(order, block)))

    def back_off_values(self, order: int, block: slice) -> tuple[Logs, Logs]:
        """The log probabilities and back-off weights of some rows, as in `rows`."""
        log_probs = self.log_probs[order - 1][block]
        if order == self.order:
            return log_probs, np.zeros_like(log_probs)
        log_backoffs = self.log_backoffs[order - 1][block]
        if not self.settings.unseen.is_uniform:
            return log_probs, log_backoffs
        # Below the top order, this rule uses only the histories that start a sentence. The rest become uniform.
        opening, places = self.trie.starting_with(self.vocabulary.start_id, order), np.arange(block.start, block.stop)
        is_used = (opening.start <= places) & (places < opening.stop)
        log_probs = np.where(is_used | (log_probs == -np.inf), log_probs, np.float32(-np.log10(self.predicted_words)))
        return log_probs, np.where(is_used | (order == self.order - 1), log_backoffs, np.float32(0))

    @cached_property
    def predicted_words(self) -> int:
        """How many words have any probability, with any that add-k was told of and the vocabulary lacks."""
        if isinstance(given := (self.settings.method or {}).get("vocabulary_size"), int) and given > 0:
            return given
        return int(np.count_nonzero(self.log_probs[0][:] > -np.inf))

    def verified(self) -> Self:
        """This layout, with all of its file read and checked. Anything but a query must start here."""
        if self.file:
            self.file.verify()
            if flaw := self.trie.flaw():
                raise damaged(self.file.name, flaw)
        return replace(self, file=None)

    def content_hash(self) -> int:
        """Tells models apart by their words and rows. It is the same in every process, in memory and in a file."""
        arrays = self.vocabulary.arrays | self.arrays
        with parallel.threads(None), transient(arrays.values()):
            known = self.file.checksums if self.file else {}
            return hash(tuple(known[name] if name in known else crc32(arrays[name]) for name in sorted(arrays)))


class HasRows(Protocol):
    """A layout, or counts."""

    @property
    def vocabulary(self) -> Vocabulary: ...
    @property
    def held_arrays(self) -> list[NDArray[Any]]: ...


def open_store_for(sources: Sequence[HasRows], resources: Resources) -> AbstractContextManager[Store]:
    """The threads and the store for work that starts from these, which count toward the budget."""
    arrays = (array for source in sources for array in source.held_arrays)
    return store_within(resources, [source.vocabulary for source in sources], arrays)


def resting_bytes(source: HasRows) -> int:
    """What it takes of the budget while the work is on something else."""
    return table_bytes(source.vocabulary.cost) + bytes_in_memory(source.held_arrays)
