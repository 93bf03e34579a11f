"""How sparse counts are, and how well they foretell those of held-out text."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tallygram.analysis.order_statistics import BoundWord, OrderStatistics, Recurrence
from tallygram.io.files import PathName
from tallygram.ngrams.counts import CountTrie
from tallygram.ngrams.storage.store import Store
from tallygram.runtime.arrays import Floats, Integers, Mask, WordIds
from tallygram.runtime.display import DisplayTable, Report
from tallygram.smoothing.level import counts_of_counts, levels_of
from tallygram.smoothing.methods import absolute_discounting, modified_kneser_ney
from tallygram.smoothing.methods.katz import good_turing

_TABLE_COUNTS = 10
_FREQUENT_WORDS, _LISTED_WORDS = 5000, 10


@dataclass(frozen=True)
class Statistics(Report):
    orders: list[OrderStatistics]
    bound_words: list[BoundWord]  # frequent words that follow few others

    @property
    def featured(self) -> OrderStatistics:
        """The order whose recurrence is shown: the bigrams, if there are any."""
        return self.orders[:2][-1]

    def tables(self) -> list[DisplayTable]:
        tables = [_sparsity_table(self.orders), _discount_table(self.orders), _recurrence_table(self.featured)]
        if rows := [[each.word, each.count, each.contexts, each.usually_after] for each in self.bound_words]:
            header = ["word", "count", "words\nbefore it", "usually after"]
            tables.append(DisplayTable("Frequent words that follow few others", header, rows))
        return tables

    def plot(self, path: PathName) -> None:
        """Save a PNG or SVG picture."""
        from tallygram.analysis.plots import plot_statistics

        plot_statistics(self.orders, self.featured, self.bound_words, path)


def _sparsity_table(orders: list[OrderStatistics]) -> DisplayTable:
    header = ["order", "tokens", "n-grams\nseen", "possible"]
    rows: list[list[object]] = [[each.order, each.tokens, each.seen, each.possible] for each in orders]
    if any(each.unseen_share is not None for each in orders):
        header.append("held-out\nunseen, %")
        for row, each in zip(rows, orders, strict=True):
            row.append(None if each.unseen_share is None else 100 * each.unseen_share)
    return DisplayTable("Sparsity", header, rows, decimals={4: 1})


def _discount_table(orders: list[OrderStatistics]) -> DisplayTable:
    return DisplayTable(
        "Counts of counts, and closed-form discounts",
        ["order", "once", "twice", "3 times", "4 times", "d", "D1", "D2", "D3+"],
        [[o.order, *o.counts_of_counts[:4], o.discount, *(o.kneser_ney_discounts or [None] * 3)] for o in orders],
        "d is absolute discounting's. D1 to D3+ are modified Kneser-Ney's.",
        decimals=dict.fromkeys(range(5, 9), 3),
    )


def _recurrence_table(shown: OrderStatistics) -> DisplayTable:
    title = f"What becomes of a {shown.order}-gram's count in as much new text"
    header = ["count", "n-grams", "Good-\nTuring", "absolute\ndiscounting"]
    rows = [[each.count, each.ngrams, each.good_turing, each.absolute_discounting] for each in shown.recurrence]
    note = "Give held-out text (the option `dev`) to check these predictions."
    if shown.unseen_share is not None:
        header, note = [*header, "held-out\nmean", "count minus\nheld-out"], ""
        for row, each in zip(rows, shown.recurrence, strict=True):
            row += [each.held_out, None if each.held_out is None else each.count - each.held_out]
    return DisplayTable(title, header, rows, note, decimals=dict.fromkeys(range(2, 6), 4))


def gather_statistics(counts: CountTrie, dev: WordIds | None, markers: bool) -> Statistics:
    """Without `markers`, n-grams that hold <s> or </s> are left out."""
    vocabulary, levels = counts.vocabulary, levels_of(counts, Store(), continuation=True)
    ends = [vocabulary.start_id, vocabulary.end_id]
    words = int(np.count_nonzero(np.delete(counts.columns[0], ends)))
    held_out = _held_out(counts, dev, markers) if dev is not None else None
    orders = []
    for level, raw in zip(levels, counts.columns, strict=True):
        order, raw = level.order, raw.copy()
        if order == 1 or not markers:
            raw[counts.trie.starting_with(vocabulary.start_id, order)] = 0
        if not markers:
            raw[counts.trie.words[order - 1][:] == vocabulary.end_id] = 0
        tokens, seen = int(raw.sum(dtype=np.int64)), int(np.count_nonzero(raw))
        possible = (words + markers) ** min(order, 2) * words ** max(0, order - 2)
        n = np.bincount(np.minimum(raw, _TABLE_COUNTS + 1), minlength=_TABLE_COUNTS + 2)
        discount = absolute_discounting.closed_form(n)

        unseen_share, recurred = None, None
        if held_out:
            trained, is_possible = next(held_out)
            if len(trained):
                unseen_share = float(np.mean(trained == 0))
                by_count = np.bincount(np.minimum(trained[is_possible], _TABLE_COUNTS), minlength=_TABLE_COUNTS)
                recurred = by_count.astype(np.float64) * (tokens / len(trained))
        recurrence = _recurrence([possible - seen, *n[1:].tolist()], discount, recurred)
        modified = modified_kneser_ney.closed_form(counts_of_counts(level.count))
        orders.append(
            OrderStatistics(
                order, tokens, seen, possible, n[1:-1].tolist(), discount, modified, unseen_share, recurrence
            )
        )
    return Statistics(orders, _bound_words(counts, levels[0].count) if counts.order > 1 else [])


def _recurrence(n: list[int], discount: float | None, recurred: Floats | None) -> list[Recurrence]:
    """n[r] n-grams were seen r times, and together they occur recurred[r] times in as much held-out text."""

    def row(r: int) -> Recurrence:
        if not n[r]:
            return Recurrence(r, 0, None, None, None)
        mean = None if recurred is None else float(recurred[r]) * (1 / n[r])  # n[0] may be too large for a float
        discounted = None
        if discount is not None:  # the unseen n-grams share what the seen ones give up
            discounted = r - discount if r else discount * (sum(n[1:]) / n[0])
        return Recurrence(r, n[r], mean, good_turing(r, n[r], n[r + 1]), discounted)

    return [row(r) for r in range(_TABLE_COUNTS)]


def _held_out(counts: CountTrie, ids: WordIds, markers: bool) -> Iterator[tuple[Integers, Mask]]:
    """For each order: the training count of each held-out n-gram, and whether training had all its words."""
    vocabulary, places = counts.vocabulary, np.arange(len(ids))

    def since(is_break: Mask) -> Integers:
        return places - np.maximum.accumulate(np.where(is_break, places, -1))

    is_start = ids == vocabulary.start_id
    fitting = np.where(is_start, 0, since(is_start) + 1) if markers else since(is_start | (ids == vocabulary.end_id))
    known = since(counts.columns[0][ids] == 0)
    for order, (rows, raw) in enumerate(zip(counts.trie.rows_along(ids), counts.columns, strict=True), 1):
        rows = rows[fitting >= order]
        trained = np.zeros(len(rows), np.int64)
        trained[rows >= 0] = raw[rows[rows >= 0]]
        yield trained, known[fitting >= order] >= order


def _bound_words(counts: CountTrie, contexts: Integers) -> list[BoundWord]:
    vocabulary, trie, raw = counts.vocabulary, counts.trie, counts.columns[0]
    frequent = np.argsort(-raw, kind="stable")[:_FREQUENT_WORDS]
    frequent = frequent[(raw[frequent] >= 5) & (contexts[frequent] > 0) & (2 * contexts[frequent] < raw[frequent])]
    found: list[BoundWord] = []
    for word in frequent[np.argsort(contexts[frequent] / raw[frequent], kind="stable")][: 10 * _LISTED_WORDS].tolist():
        rows = np.flatnonzero(trie.words[1][:] == word)
        usual = int(rows[counts.columns[1][rows].argmax()])
        before = int(trie.ngrams(2, slice(usual, usual + 1))[0, 0])
        # Not the capitals that start sentences, nor what follows punctuation.
        if word != vocabulary.end_id and before != vocabulary.start_id and any(map(str.isalnum, vocabulary[before])):
            found.append(BoundWord(vocabulary[word], int(raw[word]), int(contexts[word]), vocabulary[before]))
        if len(found) == _LISTED_WORDS:
            break
    return found
