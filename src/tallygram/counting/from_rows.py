"""Counts from lists of n-grams: a table, a count file, or other counts under a new vocabulary."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from tallygram.formats.count_text import ListedCounts
from tallygram.ngrams.build import TrieBuilder
from tallygram.ngrams.counts import CountTrie
from tallygram.ngrams.rows import Rows
from tallygram.ngrams.settings import CountSettings
from tallygram.ngrams.store import Store
from tallygram.ngrams.trie import Trie
from tallygram.runtime.arrays import Integers, Mask, WordIds, narrowed
from tallygram.runtime.errors import InputError, counted, quoted, warn
from tallygram.runtime.parallel import blocks
from tallygram.text.tokenizer import Tokenizer
from tallygram.text.vocabulary import SPECIAL_WORDS, Vocabulary

_MOST_IN_ALL = 9e18
_NOT_LISTED = np.full(1, -1, np.int64)  # the count of a row that is there only because others need it


def counts_from_list(listed: ListedCounts, order: int | None, settings: CountSettings) -> CountTrie:
    """Repeats add up. An n-gram that is not listed gets the counts of the longer ones that end in it."""
    top = max(listed.by_order, default=1)
    check_total(rows.values for rows in listed.by_order.values())
    vocabulary, ids = _vocabulary_of(listed, settings)
    orders = (listed.by_order.pop(k, None) for k in range(1, max(order or 1, top) + 1))
    trie, columns = _build(([rows] if rows else [] for rows in orders), ids, vocabulary)
    suffixes, is_listed = trie.suffixes(), [column >= 0 for column in columns]
    for k in range(trie.order - 1, 0, -1):
        implied = np.zeros(trie.sizes[k - 1], np.int64)
        np.add.at(implied, suffixes[k], columns[k])
        if listed.is_from_files:  # a table typed by hand, for a worked example, need not add up
            _check_listed(trie, k, np.maximum(columns[k - 1], 0), implied * is_listed[k - 1], vocabulary)
        opening = trie.starting_with(vocabulary.start_id, k)  # nothing ends in these, so use their followers
        implied[opening] = _follower_sums(trie, columns, k)[opening]
        columns[k - 1] = np.where(is_listed[k - 1], columns[k - 1], implied)
    columns = [narrowed(np.maximum(column, 0)) for column in columns]
    if not columns[0].any():
        raise InputError("the counts are empty: no n-gram has a count above 0")
    counts = CountTrie(vocabulary, trie, columns, suffixes, settings).truncated(order or top)
    return counts.with_settings(cut_off=_is_cut_off(counts.trie, counts.columns, is_listed, vocabulary))


def with_other_words(counts: CountTrie, vocabulary: Vocabulary, ids: WordIds) -> CountTrie:
    """The counts that there would be if each word were the one at its place in `ids`."""
    orders = ([counts.rows(k, block) for block in blocks(size)] for k, size in enumerate(counts.trie.sizes, 1))
    trie, columns = _build(orders, ids, vocabulary)
    return CountTrie(
        vocabulary, trie, [narrowed(np.maximum(each, 0)) for each in columns], trie.suffixes(), counts.settings
    )


def _vocabulary_of(listed: ListedCounts, settings: CountSettings) -> tuple[Vocabulary, WordIds]:
    """That of the words which the n-grams use, and the new id of each listed word."""
    used, tokenizer = np.zeros(len(listed.words), bool), settings.tokenizer or Tokenizer()
    for rows in listed.by_order.values():
        used[rows.words] = True
    spelt = [tokenizer.token(word) for word in np.array(listed.words, object)[used]]
    present = set(spelt)
    capitals = {word.upper(): word for word in SPECIAL_WORDS if word not in present}  # as Web 1T writes them
    ids = np.zeros(len(listed.words), np.int32)
    vocabulary, ids[used] = Vocabulary.of([capitals.get(word, word) for word in spelt], tokenizer.token(settings.unk))
    return vocabulary, ids


def _build(orders: Iterator[list[Rows]], ids: WordIds, vocabulary: Vocabulary) -> tuple[Trie, list[Integers]]:
    """The trie of each order's rows, with their words mapped to `ids`, and its counts: -1 for a row not listed."""
    unigrams, strays = _NOT_LISTED.repeat(len(vocabulary)), 0
    parts = next(orders)
    for rows in parts:
        unigrams[ids[rows.words[:, 0]]] = 0
    for rows in parts:
        np.add.at(unigrams, ids[rows.words[:, 0]], rows.values)

    def reachable(rows: Rows) -> Rows:
        nonlocal strays
        words = ids[rows.words]
        kept = Rows(words, rows.values).select(vocabulary.reachable(words))
        strays += len(words) - len(kept.words)
        return kept

    builder = TrieBuilder(unigrams, _NOT_LISTED, Store(), sums_repeats=True)
    for parts in orders:
        in_blocks = (rows.select(block) for rows in parts for block in blocks(len(rows.values)))
        builder.add_order(map(reachable, in_blocks), sum(len(rows.values) for rows in parts))
    if strays:
        warn(f"left out {counted(strays, 'n-gram')} with <s> or </s> in the middle, which no sentence can reach")
    return builder.trie, builder.values


def check_total(columns: Iterable[Integers]) -> None:
    """No sum of counts can then overflow 64 bits, wherever it is taken."""
    if sum(column.sum(dtype=np.float64) for column in columns) > _MOST_IN_ALL:
        raise InputError(f"the counts add up to more than {_MOST_IN_ALL:.0e}; scale them down")


def _check_listed(trie: Trie, order: int, counts: Integers, implied: Integers, vocabulary: Vocabulary) -> None:
    """An n-gram was seen at least as often as all the longer ones that end in it."""
    for row in np.flatnonzero(counts < implied)[:1].tolist():
        ngram = " ".join(vocabulary[word] for word in trie.ngrams(order, slice(row, row + 1))[:, 0])
        raise InputError(
            f"these counts cannot come from any text: {quoted(ngram)} has {counts[row]:,}, but the {order + 1}-grams "
            f"that end in it have {implied[row]:,}. If one file lists only its longest n-grams, complete it first with "
            "`tallygram count --counts FILE -o FILE.counts`, and add that"
        )


def _follower_sums(trie: Trie, columns: Sequence[Integers], order: int) -> Integers:
    sums: Integers = np.diff(np.append([0], np.cumsum(columns[order]))[trie.children[order - 1][:]])
    return sums


def _is_cut_off(trie: Trie, columns: Sequence[Integers], listed: list[Mask], vocabulary: Vocabulary) -> bool:
    """Whether histories have lost followers.

    Without markers a text's last words have none anyway, so there it also takes a top order with no singleton.
    """
    if not columns[0][vocabulary.end_id] and (columns[-1] == 1).any():
        return False
    for order in range(1, trie.order):
        can_have_followers = listed[order - 1] & (trie.words[order - 1][:] != vocabulary.end_id)
        if (can_have_followers & (columns[order - 1] > _follower_sums(trie, columns, order))).any():
            return True
    return False
