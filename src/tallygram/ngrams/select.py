"""Keeping only some rows of a trie."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from tallygram.ngrams.rows import TrieRows
from tallygram.ngrams.storage.scattered import scatter
from tallygram.ngrams.storage.segments import Segments, gather, history_blocks
from tallygram.ngrams.storage.store import Store
from tallygram.ngrams.trie import Trie
from tallygram.runtime import parallel
from tallygram.runtime.arrays import Integers, Mask
from tallygram.runtime.errors import warn
from tallygram.runtime.parallel import blocks


def add_prefixes_and_suffixes(trie: Trie, suffixes: Sequence[Integers], keeps: Sequence[Mask], store: Store) -> None:
    """Keep also the rows that the kept ones need."""

    def keep_suffixes(rows: Integers, keep: Mask, below: Mask) -> None:
        below[rows[keep]] = True

    for order in range(trie.order, 1, -1):
        keep, below = keeps[order - 1], keeps[order - 2]
        for block in history_blocks(trie.starts(order)):
            below[block.histories][block.owner[keep[block.rows]]] = True
            parallel.between_blocks()
        scatter(keep_suffixes, below, [suffixes[order - 1], keep], store)


def kept_rows(orders: Sequence[TrieRows], order: int, keeps: Sequence[Mask]) -> Iterator[TrieRows]:
    """One order's kept rows, whose prefixes must be kept too. The words are numbered afresh.

    The last mask is that of the new top order.
    """
    rows, keep, new_ids = orders[order - 1], keeps[order - 1], np.cumsum(keeps[0], dtype=np.int32) - 1

    def kept_in(block: slice) -> TrieRows:
        places = np.flatnonzero(keep[block])
        log_probs = None if rows.log_prob is None else gather(rows.log_prob[block], places)
        return TrieRows(gather(new_ids, gather(rows.word[block], places)), log_prob=log_probs)

    def with_followers(block: Segments) -> tuple[TrieRows, int]:
        """With `children` counted from the block's first follower; and how many followers it has."""
        places, before = np.flatnonzero(keep[block.histories]), np.zeros(len(above[block.rows]) + 1, np.int64)
        np.cumsum(above[block.rows], out=before[1:])
        children = gather(before, gather(block.starts[block.histories], places) - block.rows.start)
        weights = None if rows.log_backoff is None else gather(rows.log_backoff[block.histories], places)
        return replace(kept_in(block.histories), children=children, log_backoff=weights), int(before[-1])

    if order == len(keeps) or rows.children is None:
        parts = parallel.stream(lambda block: (kept_in(block), 0), blocks(len(keep)))
    else:
        above = keeps[order]
        parts = parallel.stream(with_followers, history_blocks(rows.children))
    start = first_child = 0
    for part, followers in parts:
        yield replace(part, start=start, children=None if part.children is None else part.children[:] + first_child)
        start, first_child = start + len(part.word), first_child + followers


def warn_if_little_is_left(before: Sequence[int], after: Sequence[int], asked_by: str) -> None:
    """`before` and `after` are the sizes of the orders, and `asked_by` names the option that removed rows."""
    first = 1 if len(before) > 1 else 0
    if sum(after[first:]) < sum(before[first:]) / 1000 or after[0] < min(before[0], 4):
        warn(f"{asked_by} removes nearly everything: {sum(after):,} of {sum(before):,} n-grams are left")
