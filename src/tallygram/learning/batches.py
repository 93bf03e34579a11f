"""Dividing the held-out tokens into batches for fitting.

A batch holds only the rows that its tokens' probabilities depend on, which are the followers of the tokens' histories.
Tokens that come after the same words are put together, so that few histories are in more than one batch.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tallygram.learning.features import Codes, FollowerBlock, Scale, features
from tallygram.learning.table import NgramList, Singles
from tallygram.ngrams.storage.segments import Segments
from tallygram.runtime import parallel
from tallygram.runtime.arrays import Integers, WordIds

_SAMPLED_BATCHES = 12  # This many batches are enough to measure the features' means and standard deviations.


@dataclass(frozen=True)
class ReachedRows:
    """The rows of one order that a batch needs.

    A token's probability is the probability of the longest listed n-gram that ends at the token, times the back-off
    weight of each longer history. The token is said to *hit* that n-gram, and to *pass* those histories.
    """

    followers: FollowerBlock
    suffix: Integers  # For each follower, the index of its suffix among the batch's followers one order down.
    hits: Integers  # For each token whose longest listed n-gram has this order, the index of that follower.
    passes: Integers  # For each history, how many tokens back off from it.


@dataclass(frozen=True)
class BatchOrder:
    """One order of a batch, with its features encoded for the network. `ReachedRows` explains the index arrays."""

    segments: Segments
    suffix: Integers
    hits: Integers
    passes: Integers
    count: Integers  # For each follower, the count that Kneser-Ney smooths.
    codes: Codes


class Tokens:
    """The held-out tokens to fit on, looked up in the list of n-grams."""

    def __init__(self, table: NgramList, text: WordIds, positions: Integers) -> None:
        """Look up the tokens at the given positions of a text."""
        self._table, self._text, self._positions = table, text, positions
        self._rows = list(table.trie.rows_along(text))

    def batches(self, count: int, random: np.random.Generator) -> tuple[list[list[BatchOrder]], list[Scale]]:
        """Divide the tokens into at most `count` batches.

        Return the batches, and the `Scale` that standardised each order's features. A batch is a list with one
        `BatchOrder` for each order, from the unigrams up.
        """
        positions = self._positions
        # Sorting by the two preceding words groups equal histories, and shuffling the word ids mixes the batches.
        shuffled = random.permutation(len(self._table.frequency))
        keys = [shuffled[self._text[positions - back]] for back in (2, 1)]
        groups = np.array_split(positions[np.lexsort(keys)], min(count, len(positions)))
        sampled = groups[:: max(1, len(groups) // _SAMPLED_BATCHES)]
        samples = parallel.run(lambda each: self._sample(*each), zip(sampled, random.spawn(len(sampled)), strict=True))
        scales = [Scale.of(of_order) for of_order in zip(*samples, strict=True)]
        unigram_codes = scales[0].encode(features(self._table, self._table_unigrams()))

        def encode(reached: ReachedRows) -> BatchOrder:
            followers, order = reached.followers, reached.followers.order
            codes = scales[order - 1].encode(features(self._table, followers)) if order > 1 else unigram_codes
            count = self._table.orders[order - 1].count[followers.rows]
            return BatchOrder(followers.segments, reached.suffix, reached.hits, reached.passes, count, codes)

        return parallel.run(lambda group: list(map(encode, self._reached_rows(group))), groups), scales

    def rows_needed(self) -> int:
        """Estimate how many rows above the unigrams all the batches will hold together.

        The estimate is the number of followers of the tokens' distinct histories. A history that is in several batches
        is counted only once.
        """
        total = 0
        for listed, lower_rows in zip(self._table.orders[1:], self._rows, strict=False):
            histories = _distinct(lower_rows[self._positions - 1])
            total += int((listed.starts[histories + 1] - listed.starts[histories]).sum())
        return total

    def _table_unigrams(self) -> FollowerBlock:
        """Return all the unigrams, as the followers of the empty history."""
        return FollowerBlock.in_block(1, Segments.after(self._table.orders[0].starts, slice(0, 1)))

    def _reached_rows(self, positions: Integers) -> Iterator[ReachedRows]:
        """Yield the rows that the tokens at these positions need, from the unigrams up."""
        rows = [each[positions] for each in self._rows]
        longest = np.sum([each >= 0 for each in rows], axis=0)  # The order of each token's longest listed n-gram.
        unigrams = self._table.orders[0]
        yield ReachedRows(self._table_unigrams(), unigrams.suffix, rows[0][longest == 1], np.zeros(1, np.int64))
        lower_rows: Integers = unigrams.word
        for order, listed in enumerate(self._table.orders[1:], 2):
            histories = self._rows[order - 2][positions - 1]
            distinct = _distinct(histories)
            followers = FollowerBlock.of(self._table, order, distinct)
            own_rows = np.asarray(followers.rows)
            passing = np.searchsorted(distinct, histories[(histories >= 0) & (longest < order)])
            yield ReachedRows(
                followers,
                np.searchsorted(lower_rows, listed.suffix[own_rows]).astype(np.int32),
                np.searchsorted(own_rows, rows[order - 1][longest == order]),
                np.bincount(passing, minlength=len(distinct)),
            )
            lower_rows = own_rows

    def _sample(self, positions: Integers, random: np.random.Generator) -> list[Singles]:
        """Return a sample of features for each order, from which to measure the order's `Scale`.

        Each token at `positions` contributes its longest listed n-gram to the sample of that n-gram's order. Each
        order's sample is then doubled in size, with rows drawn at random from that order's `ReachedRows` for these
        tokens.
        """
        samples = []
        for reached in self._reached_rows(positions):
            others = random.integers(max(1, len(reached.suffix)), size=len(reached.hits))
            samples.append(features(self._table, reached.followers)[:, np.append(reached.hits, others)])
        return samples


def _distinct(rows: Integers) -> Integers:
    """Return the distinct rows in ascending order, leaving out -1."""
    return np.unique(rows[rows >= 0])
