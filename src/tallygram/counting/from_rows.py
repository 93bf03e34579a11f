"""Counts from lists of n-grams: a table, a count file, or other counts under a new vocabulary."""

from collections.abc import Iterable

import numpy as np

from tallygram.formats.count_text import CountRows
from tallygram.ngrams.build import ADDED, TrieBuilder
from tallygram.ngrams.layout import CountColumns
from tallygram.ngrams.segments import gather
from tallygram.ngrams.trie import Trie
from tallygram.runtime.arrays import Integers, WordIds, narrowed
from tallygram.runtime.errors import InputError, counted, quoted, warn
from tallygram.text.tokenizer import Tokenizer
from tallygram.text.vocabulary import END, START, UNKNOWN, Vocabulary

_MOST_IN_ALL = 9e18


def counts_from_rows(
    rows: CountRows, order: int | None, tokenizer: Tokenizer | None, unk: str
) -> tuple[CountColumns, list[Integers]]:
    """With their suffixes. Repeats add up. An unlisted n-gram gets the counts of the longer ones ending in it."""
    order = order or max(rows.by_order, default=1)
    check_total([counts for _, counts in rows.by_order.values()])
    used = np.zeros(len(rows.words), bool)
    for ngrams, _ in rows.by_order.values():
        for words in ngrams:
            used[words] = True
    spelt = [(tokenizer or Tokenizer()).token(word) for word in np.array(rows.words, object)[used]]
    # Web 1T writes the special words in capitals.
    present = set(spelt)
    capitals = {word.upper(): word for word in (START, END, UNKNOWN) if word not in present}
    vocabulary, new_ids = Vocabulary.of([capitals.get(word, word) for word in spelt], unk)
    ids = np.zeros(len(rows.words), np.int32)
    ids[used] = new_ids

    trie, columns, listed, suffixes = build_counts(rows, ids, vocabulary, max(order, *rows.by_order, 1))
    for k in range(trie.order - 1, 0, -1):
        implied = np.zeros(trie.sizes[k - 1], np.int64)
        np.add.at(implied, suffixes[k], columns[k])
        if rows.is_from_files:  # a table typed by hand, for a worked example, need not add up
            _check_listed(trie, k, columns[k - 1], implied * listed[k - 1], vocabulary)
        opening = trie.starting_with(vocabulary.start_id, k)  # nothing ends in these, so use their followers
        implied[opening] = _follower_sums(trie, columns, k)[opening]
        columns[k - 1] = np.where(listed[k - 1], columns[k - 1], implied)
    if not columns[0].any():
        raise InputError("the counts are empty: no n-gram has a count above 0")
    trie, columns = trie.truncated(order), columns[:order]
    cut_off = _is_cut_off(trie, columns, listed, vocabulary)
    return CountColumns(vocabulary, trie, tuple(map(narrowed, columns)), tokenizer, unk, cut_off=cut_off), suffixes[
        :order
    ]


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


def build_counts(
    rows: CountRows, ids: WordIds, vocabulary: Vocabulary, order: int
) -> tuple[Trie, list[Integers], list[np.ndarray], list[Integers]]:
    """The trie of these rows with their words mapped to `ids`; by order its counts, listed rows and suffixes."""
    builder = TrieBuilder(np.full(len(vocabulary), ADDED))
    unigrams, listed_counts, strays = np.zeros(len(vocabulary), np.int64), [], 0
    for k in range(1, order + 1):
        ngrams, counts = rows.by_order.pop(k, ([np.empty(0, np.int32)] * k, np.empty(0, np.int64)))
        words = np.column_stack([gather(ids, ngrams.pop(0)) for _ in range(k)])
        keep = vocabulary.reachable(words)
        found, words, counts = len(words), words[keep], counts[keep].astype(np.int64)
        strays += found - len(words)
        if k == 1:
            np.add.at(unigrams, words[:, 0], counts)
            builder.sources[0][words[:, 0]] = words[:, 0]
        else:
            builder.add_order(words, summed=counts)
        listed_counts.append(counts if k > 1 else unigrams)
    if strays:
        warn(f"left out {counted(strays, 'n-gram')} with <s> or </s> in the middle, which no sentence can reach")
    trie, sources = builder.finish()
    columns = [np.append(counts, [0])[each] for counts, each in zip(listed_counts, sources, strict=True)]
    return trie, columns, [each != ADDED for each in sources], trie.all_suffixes()


def _follower_sums(trie: Trie, columns: list[Integers], order: int) -> Integers:
    return np.diff(np.append([0], np.cumsum(columns[order]))[trie.children[order - 1]])


def _is_cut_off(trie: Trie, columns: list[Integers], listed: list[np.ndarray], vocabulary: Vocabulary) -> bool:
    """Whether histories have lost followers.

    Without markers a text's last words have none anyway, so there it also takes a top order with no singleton.
    """
    if not columns[0][vocabulary.end_id] and (columns[-1] == 1).any():
        return False
    for order in range(1, trie.order):
        can_have_followers = listed[order - 1] & (trie.words[order - 1] != vocabulary.end_id)
        if (can_have_followers & (columns[order - 1] > _follower_sums(trie, columns, order))).any():
            return True
    return False
