"""The plain layout, which training makes and which is the fastest to search.

A row's word, probability, back-off weight and `children` lie side by side in one record, so the cache miss that finds
the row brings them all.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tallygram.io.array_file import damaged
from tallygram.ngrams.index import build_indexes
from tallygram.ngrams.layout import Layout
from tallygram.ngrams.rows import TrieRows
from tallygram.ngrams.select import kept_rows
from tallygram.ngrams.settings import ModelSettings, UnseenRule
from tallygram.ngrams.storage.columns import count_nonzero
from tallygram.ngrams.storage.store import Store
from tallygram.ngrams.trie import Trie
from tallygram.runtime import parallel
from tallygram.runtime.arrays import Integers, Logs, Mask, Slots, integer_type
from tallygram.runtime.parallel import blocks
from tallygram.text.words.vocabulary import Vocabulary

Records: TypeAlias = NDArray[np.void]

_TOP_FIELDS = [("word", "<i4"), ("log_prob", "<f4")]
TOP_RECORD = np.dtype(_TOP_FIELDS)
# Below the top order. One more record follows the rows, for the end of the last row's children.
RECORD = np.dtype([*_TOP_FIELDS, ("log_backoff", "<f4"), ("children", "<i4")])
WIDE_RECORD = np.dtype([*_TOP_FIELDS, ("log_backoff", "<f4"), ("padding", "<i4"), ("children", "<i8")])


@dataclass(frozen=True, eq=False)
class PlainLayout(Layout):
    records: Sequence[Records]
    hash_indexes: Sequence[Slots] = ()  # from the bigrams up; none while the rows are still being made
    known_suffixes: Sequence[Integers] = ()  # kept from counting, for a writer that would have to search for them

    @classmethod
    def of(cls, layout: Layout, store: Store | None = None) -> "PlainLayout":
        """Any layout as a plain one."""
        if isinstance(layout, PlainLayout):
            return layout
        records = [records_of(rows, store) for rows in layout.whole_orders(store or Store())]
        plain = cls(layout.vocabulary, layout.settings, records)
        if flaw := plain.trie.flaw():  # which may show only once the words are decoded
            raise damaged("the model", flaw)
        return plain.indexed(store)

    @classmethod
    def in_arrays(
        cls, vocabulary: Vocabulary, settings: ModelSettings, arrays: Mapping[str, NDArray[Any]], order: int
    ) -> "PlainLayout":
        """From its `arrays`, which are trusted."""
        records = [arrays[f"{k}.rows"] for k in range(1, order + 1)]
        return cls(vocabulary, settings, records, [arrays[f"{k}.index"] for k in range(2, order + 1)])

    @classmethod
    def back_off_form(cls, layout: Layout, action: str, store: Store | None = None) -> "PlainLayout":
        """A plain back-off model with the same sentence scores, for an action that needs one."""
        layout.settings.unseen.require_normalized(action)
        layout = cls.of(layout, store)
        if not layout.settings.unseen.is_uniform:
            return layout
        records = [records_of(rows, store) for rows in layout.order_rows()]
        for order, rows in enumerate(map(rows_of, records[:-1]), 1):
            for block in blocks(len(rows)):
                rows["log_prob"][block], rows["log_backoff"][block] = layout.back_off_values(order, block)
                parallel.between_blocks()
        return cls(layout.vocabulary, replace(layout.settings, unseen=UnseenRule()), records).indexed(store)

    def indexed(self, store: Store | None = None) -> "PlainLayout":
        return replace(self, hash_indexes=build_indexes(self.trie, store or Store()))

    @property
    def arrays(self) -> dict[str, NDArray[Any]]:
        rows = {f"{order}.rows": records for order, records in enumerate(self.records, 1)}
        return rows | {f"{order}.index": index for order, index in enumerate(self.hash_indexes, 2)}

    def order_rows(self) -> list[TrieRows]:
        *lower, top = self.records
        rows = [
            TrieRows(each["word"][:-1], each["children"], each["log_prob"][:-1], each["log_backoff"][:-1])
            for each in lower
        ]
        return [*rows, TrieRows(top["word"], log_prob=top["log_prob"])]

    @property
    def trie(self) -> Trie:
        return replace(super().trie, known_suffixes=self.known_suffixes)

    @property
    def indexes(self) -> Sequence[Slots | None]:
        return self.hash_indexes

    @property
    def log_probs(self) -> list[Logs]:
        return [rows_of(order)["log_prob"] for order in self.records]

    @property
    def log_backoffs(self) -> list[Logs]:
        return [rows_of(order)["log_backoff"] for order in self.records[:-1]]

    def selected(self, keeps: Sequence[Mask], store: Store) -> "PlainLayout":
        """The kept rows of as many orders as there are masks, with their values as they are, and not yet indexed."""
        records, orders = [], self.order_rows()
        sizes = list(map(count_nonzero, keeps))
        for order, (size, followers) in enumerate(zip(sizes, [*sizes[1:], None], strict=True), 1):
            records.append(write_records(kept_rows(orders, order, keeps), size, followers, store))
        vocabulary = self.vocabulary if keeps[0].all() else self.vocabulary.subset(np.flatnonzero(keeps[0]))
        return PlainLayout(vocabulary, self.settings, records)


def record_type(followers: int | None) -> np.dtype[np.void]:
    """Of an order, given the size of any next one."""
    return TOP_RECORD if followers is None else RECORD if integer_type(followers) == np.int32 else WIDE_RECORD


def write_records(blocks: Iterable[TrieRows], size: int, followers: int | None, store: Store) -> Records:
    """One order's records, with 0 for any logarithm not given. `followers` is the size of any next order."""
    records = store.zeros(size + (followers is not None), record_type(followers))
    if followers is not None:
        records["children"][-1] = followers
    for block in blocks:
        block.write_into(records)
        parallel.between_blocks()
    return records


def records_of(rows: TrieRows, store: Store | None = None) -> Records:
    """`write_records` for a whole order."""
    followers = None if rows.children is None else int(rows.children[len(rows.word)])
    return write_records([rows], len(rows.word), followers, store or Store())


def rows_of(records: Records) -> Records:
    """Without the record that only ends the last row's children."""
    return records if records.dtype == TOP_RECORD else records[:-1]
