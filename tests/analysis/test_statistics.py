"""The statistics of counts that `stats` reports."""

from collections import Counter

import pytest

import tallygram as tg
from tests import reference
from tests.helpers import SENTENCES, quietly, zipf_sentences


def test_statistics_against_a_count_by_hand():
    training, dev = ([line.split() for line in zipf_sentences(size, 90, seed)] for size, seed in ((600, 0), (300, 1)))
    seen, held = reference.ngram_counts(training, 3), reference.ngram_counts([*dev, ["new", "w0"]], 3)
    result = tg.stats(training, dev=[*dev, ["new", "w0"]], order=3)
    for each in result.orders:
        ours, theirs = (
            {g: c for g, c in counts.items() if len(g) == each.order and g != ("<s>",)} for counts in (seen, held)
        )
        n, scale = Counter(ours.values()), sum(ours.values()) / sum(theirs.values())
        assert (each.tokens, each.seen, each.counts_of_counts) == (
            sum(ours.values()),
            len(ours),
            [n[r] for r in range(1, 11)],
        )
        assert each.unseen_share == pytest.approx(
            sum(c for g, c in theirs.items() if g not in ours) / sum(theirs.values())
        )
        n[0] = each.possible - each.seen
        for row in (row for row in each.recurrence if n[row.count]):
            recurred = sum(c for g, c in theirs.items() if ours.get(g, 0) == row.count and "new" not in g)
            assert row.held_out == pytest.approx(recurred * scale / n[row.count])
            assert row.good_turing == pytest.approx((row.count + 1) * n[row.count + 1] / n[row.count])
    bigrams = result.orders[1]
    assert bigrams.possible == (len(tg.count(training).vocabulary) - 2) ** 2
    assert (
        bigrams.recurrence[4].absolute_discounting
        == 4 - quietly(tg.train, training, 3, "absolute-discounting").method["discount"][1]
    )
    assert list(bigrams.kneser_ney_discounts) == quietly(tg.train, training, 3).method["discounts"][1]


def test_an_order_that_the_held_out_text_lacks_has_no_unseen_share():
    sparsity, *_ = tg.stats(SENTENCES, dev=["zebra"], order=4).tables()
    assert [row[-1] for row in sparsity.rows] == [50, 100, 100, None]


def test_francisco_follows_few_words():
    [first, *_] = tg.stats([f"{line} San Francisco" for line in zipf_sentences(200)], order=2).bound_words
    assert (first.word, first.count, first.contexts, first.usually_after) == ("Francisco", 200, 1, "San")
