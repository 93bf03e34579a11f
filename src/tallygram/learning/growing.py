"""Adding unseen n-grams to the list of seen ones, order by order. picking.py chooses which to add."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tallygram.learning.class_model import ClassModel
from tallygram.learning.picking import ROW_BITS, Frontier, Picking, class_mix
from tallygram.learning.table import ListedOrder, NgramList, pack, unpack
from tallygram.ngrams.storage.segments import Segments, gather, history_blocks
from tallygram.runtime import parallel, progress
from tallygram.runtime.arrays import Integers, Mask, integer_type
from tallygram.runtime.pages import release_freed_memory


@dataclass(frozen=True)
class Growth:
    """The limits on adding unseen n-grams."""

    threshold: float  # The least that a new row must gain, in nats per token.
    most_rows: int  # The most new rows in one order.


def grow(table: NgramList, models: Sequence[ClassModel], growth: Growth, end_id: int) -> None:
    """Add unseen n-grams to `table`, which starts with only the seen ones.

    This also fills in each order's log probabilities under Kneser-Ney (`kneser_ney`) and under the class models
    (`by_class`). The table is changed in place, so that each old order is freed as soon as it has been replaced.
    """
    frontier = _unigrams(table, models)
    seen = deque(table.orders[1:])  # The orders that have yet to grow.
    grown = table.orders
    grown[:] = [frontier.listed]
    is_seen = np.ones(len(table.frequency), bool)  # Which rows of the frontier were in the table before it grew.
    with progress.stage("Growing", len(seen)) as advance:
        while seen:
            seen[0] = _renumbered(seen[0], is_seen)
            frontier.weight[frontier.listed.word == end_id] = 0  # No word follows </s>.
            picks: Integers = np.empty(0, np.int64)
            if growth.most_rows:
                picks = Picking(frontier, seen[0], models, growth.threshold).picks(growth.most_rows)
            frontier = _merged(frontier, seen.popleft(), picks, models, is_top=not seen)
            grown.append(frontier.listed)
            is_seen = frontier.listed.count > 0
            release_freed_memory()
            advance(1)


def _unigrams(table: NgramList, models: Sequence[ClassModel]) -> Frontier:
    """Return the unigrams as a `Frontier`, from which the bigrams can be grown.

    The unigrams need no new rows, since every word is already listed.
    """
    seen, probs = table.orders[0], table.kneser_ney_unigrams
    with np.errstate(divide="ignore"):
        listed = replace(seen, kneser_ney=pack(np.log(probs)), by_class=[pack(each.unigram_logs()) for each in models])
    # A word that was never seen has no meaningful class, so it gets a target of 0 and is never picked.
    target = np.where(seen.count > 0, probs, 0).astype(np.float32)
    weight = (table.frequency / table.frequency.sum(dtype=np.int64)).astype(np.float32)
    return Frontier(1, listed, target, weight, [model.classes for model in models])


def _renumbered(seen: ListedOrder, was_seen: Mask) -> ListedOrder:
    """Return a copy of the order `seen` that refers to the new row numbers of the order below.

    The order below has just gained unseen n-grams, which shifted the rows of the histories and suffixes that `seen`
    refers to. `was_seen` has an item for each row of that lower order, which is true if the row was there before it
    grew.
    """
    index_type = integer_type(len(was_seen))
    old_rows = np.zeros(len(was_seen) + 1, index_type)
    np.cumsum(was_seen, out=old_rows[1:])
    new_rows = np.flatnonzero(was_seen).astype(index_type)
    return replace(seen, starts=gather(seen.starts, old_rows), suffix=gather(new_rows, seen.suffix))


def _merged(
    below: Frontier, seen: ListedOrder, picks: Integers, models: Sequence[ClassModel], is_top: bool
) -> Frontier:
    """Merge one order's seen n-grams with the picked ones, and return the result as the next frontier.

    The columns that only a higher order would read are left empty for the top order.
    """
    order = below.order + 1
    size = len(seen.word) + len(picks)
    passed_on = 0 if is_top else size  # The length of the columns that only the next order reads.
    starts = seen.starts.astype(integer_type(size))
    starts[1:] += np.cumsum(np.bincount(picks >> ROW_BITS, minlength=len(starts) - 1), dtype=starts.dtype)
    listed = ListedOrder(
        np.empty(size, np.int32),
        starts,
        np.empty(size, seen.suffix.dtype),
        seen.discounts,
        count=np.zeros(size, seen.count.dtype),
        repeats=np.zeros(size, np.int16),
        spacing=np.zeros(size, np.int16),
        kneser_ney=np.empty(passed_on, np.int16),
        by_class=[np.empty(size, np.int16) for _ in models],
    )
    class_rows = [
        np.empty(passed_on if order < each.order else 0, integer_type(max(each.layout.sizes))) for each in models
    ]
    result = Frontier(order, listed, np.empty(passed_on, np.float32), np.empty(passed_on, np.float32), class_rows)

    def fill(block: Segments) -> None:
        _interleave(seen, picks, listed, block)
        listed.word[block.rows] = gather(below.listed.word, listed.suffix[block.rows])
        _follow_classes(below, result, models, block)
        if not is_top:
            _smooth(below, result, block)

    parallel.run(fill, history_blocks(starts))
    return result


def _interleave(seen: ListedOrder, picks: Integers, listed: ListedOrder, block: Segments) -> None:
    """Copy a block's seen and picked n-grams into the merged order `listed`, each at its sorted position.

    The followers of a history must end up sorted by word id. A pick records the row of its suffix and not its word.
    Sorting one history's followers by the rows of their suffixes gives the same sequence, so the merge compares those
    rows.
    """
    old = Segments.after(seen.starts, block.histories)
    new = picks[block.rows.start - old.rows.start : block.rows.stop - old.rows.stop]
    keys = (old.owner.astype(np.int64) + block.histories.start) << ROW_BITS | seen.suffix[old.rows]
    is_old = np.ones(len(keys) + len(new), bool)
    is_old[np.searchsorted(keys, new) + np.arange(len(new))] = False
    listed.suffix[block.rows][~is_old] = new & (1 << ROW_BITS) - 1
    positions = np.flatnonzero(is_old)
    for column in ("suffix", "count", "repeats", "spacing"):
        getattr(listed, column)[block.rows][positions] = getattr(seen, column)[old.rows]


def _follow_classes(below: Frontier, result: Frontier, models: Sequence[ClassModel], block: Segments) -> None:
    """Fill in each class model's ln Q(w | h) for each n-gram h w in a block.

    If the next order will need it, also store the n-gram's *class row*, which is the row of its words' classes in the
    class model. For an n-gram that is longer than a class model's order, Q(w | h) is the same as Q(w | h').
    """
    listed = result.listed
    for k, model in enumerate(models):
        logs = below.listed.by_class[k].take(listed.suffix[block.rows])
        if result.order <= model.order:
            histories = block.spread(below.class_rows[k][block.histories])
            rows, own_logs = model.follow(result.order, histories, listed.word[block.rows], unpack(logs))
            logs = pack(own_logs)
            if len(result.class_rows[k]):
                result.class_rows[k][block.rows] = rows
        listed.by_class[k][block.rows] = logs


def _smooth(below: Frontier, result: Frontier, block: Segments) -> None:
    """Fill in three values for each row of a block, which the next order needs.

    They are the row's Kneser-Ney probability, its target probability T from picking.py, and its `weight`, which is the
    probability of the whole n-gram by the chain rule.
    """
    listed, rows = result.listed, block.rows
    mix = class_mix(result.order)
    count, suffix = listed.count[rows], listed.suffix[rows]
    discount, total = listed.discount(count), block.sum(count)
    own = (count - discount) / block.spread(np.maximum(total, 1))
    freed = block.spread(np.where(total > 0, block.sum(discount) / np.maximum(total, 1), 1))
    listed.kneser_ney[rows] = pack(np.log(own + freed * np.exp(unpack(below.listed.kneser_ney.take(suffix)))))
    by_class = np.mean([np.exp(unpack(logs[rows])) for logs in listed.by_class], axis=0)
    result.target[rows] = own + freed * ((1 - mix) * gather(below.target, suffix) + mix * by_class)
    result.weight[rows] = block.spread(below.weight[block.histories]) * result.target[rows]
