"""Held-out tokens in batches, each with just the rows that its probabilities depend on.

Those are the followers of its tokens' histories. Tokens that come after the same words go together, so that few
histories are in more than one batch.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tallygram.learning.features import Codes, FollowerBlock, Scale, features
from tallygram.learning.table import NgramList, Singles
from tallygram.ngrams.storage.segments import Segments
from tallygram.runtime import parallel
from tallygram.runtime.arrays import Integers, WordIds

_SAMPLED_BATCHES = 12  # enough to measure the features' means and deviations


@dataclass(frozen=True)
class ReachedRows:
    """What a batch meets of one order. A token's probability is that of one row, times some back-off weights."""

    followers: FollowerBlock
    suffix: Integers  # for each follower, its place in the order below
    hits: Integers  # the follower of each token whose longest listed n-gram has this order
    passes: Integers  # for each history, how many tokens back off from it


@dataclass(frozen=True)
class BatchOrder:
    """One order of a batch, ready for the network. `suffix`, `hits` and `passes` are as in `ReachedRows`."""

    segments: Segments
    suffix: Integers
    hits: Integers
    passes: Integers
    count: Integers
    codes: Codes


class Tokens:
    def __init__(self, table: NgramList, text: WordIds, places: Integers) -> None:
        """The tokens at these places of a text."""
        self._table, self._text, self._places = table, text, places
        self._rows = list(table.trie.rows_along(text))

    def batches(self, count: int, random: np.random.Generator) -> tuple[list[list[BatchOrder]], list[Scale]]:
        """Each batch's parts from the unigrams up, and the scale of each order's features."""
        places, shuffled = self._places, random.permutation(len(self._table.frequency))
        keys = [shuffled[self._text[places - back]] for back in (2, 1)]
        groups = np.array_split(places[np.lexsort(keys)], min(count, len(places)))
        sampled = groups[:: max(1, len(groups) // _SAMPLED_BATCHES)]
        samples = parallel.run(lambda each: self._sample(*each), zip(sampled, random.spawn(len(sampled)), strict=True))
        scales = [Scale.of(of_order) for of_order in zip(*samples, strict=True)]
        unigram_codes = scales[0].encode(features(self._table, self._table_unigrams()))

        def part(met: ReachedRows) -> BatchOrder:
            order, segments = met.followers.order, met.followers.segments
            codes = scales[order - 1].encode(features(self._table, met.followers)) if order > 1 else unigram_codes
            count = self._table.orders[order - 1].count[met.followers.rows]
            return BatchOrder(segments, met.suffix, met.hits, met.passes, count, codes)

        return parallel.run(lambda group: list(map(part, self._meet(group))), groups), scales

    def rows_needed(self) -> int:
        """About how many rows the batches have in all."""
        pairs = zip(self._table.orders[1:], self._rows, strict=False)
        met = ((listed.starts, _distinct(rows[self._places - 1])) for listed, rows in pairs)
        return sum(int((starts[histories + 1] - starts[histories]).sum()) for starts, histories in met)

    def _table_unigrams(self) -> FollowerBlock:
        return FollowerBlock.in_block(1, Segments.after(self._table.orders[0].starts, slice(0, 1)))

    def _meet(self, places: Integers) -> Iterator[ReachedRows]:
        rows = [each[places] for each in self._rows]
        longest, unigrams = np.sum([each >= 0 for each in rows], axis=0), self._table.orders[0]
        yield ReachedRows(self._table_unigrams(), unigrams.suffix, rows[0][longest == 1], np.zeros(1, np.int64))
        lower_rows: Integers = unigrams.word
        for order, listed in enumerate(self._table.orders[1:], 2):
            histories = self._rows[order - 2][places - 1]
            met = _distinct(histories)
            followers = FollowerBlock.of(self._table, order, met)
            own_rows = np.asarray(followers.rows)
            passing = np.searchsorted(met, histories[(histories >= 0) & (longest < order)])
            yield ReachedRows(
                followers,
                np.searchsorted(lower_rows, listed.suffix[own_rows]).astype(np.int32),
                np.searchsorted(own_rows, rows[order - 1][longest == order]),
                np.bincount(passing, minlength=len(met)),
            )
            lower_rows = own_rows

    def _sample(self, places: Integers, random: np.random.Generator) -> list[Singles]:
        """For each order, the features of the rows that the tokens hit, and of as many other followers."""
        samples = []
        for met in self._meet(places):
            others = random.integers(max(1, len(met.suffix)), size=len(met.hits))
            samples.append(features(self._table, met.followers)[:, np.append(met.hits, others)])
        return samples


def _distinct(rows: Integers) -> Integers:
    return np.unique(rows[rows >= 0])
