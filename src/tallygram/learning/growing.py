"""Growing the list of n-grams, order by order, with the unseen ones that picking.py chooses."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tallygram.learning.class_model import ClassModel
from tallygram.learning.picking import ROW_BITS, Frontier, Picking, class_share
from tallygram.learning.table import ListedOrder, NgramList, pack, unpack
from tallygram.ngrams.storage.segments import Segments, gather, history_blocks
from tallygram.runtime import parallel, progress
from tallygram.runtime.arrays import Integers, Mask, integer_type
from tallygram.runtime.pages import release_freed_memory


@dataclass(frozen=True)
class Growth:
    threshold: float  # what a new row must save, in nats a token
    most_rows: int  # new ones, in each order


def grow(table: NgramList, models: Sequence[ClassModel], growth: Growth, end_id: int) -> None:
    """Replace each order of a table of seen n-grams, so that the old one is freed as soon as it has grown."""
    frontier, seen, grown = _unigrams(table, models), deque(table.orders[1:]), table.orders
    grown[:], is_seen = [frontier.listed], np.ones(len(table.frequency), bool)
    with progress.stage("Growing", len(seen)) as advance:
        while seen:
            seen[0] = _renumbered(seen[0], is_seen)
            frontier.weight[frontier.listed.word == end_id] = 0  # nothing follows </s>
            picks: Integers = np.empty(0, np.int64)
            if growth.most_rows:
                picks = Picking(frontier, seen[0], models, growth.threshold).picks(growth.most_rows)
            frontier = _merged(frontier, seen.popleft(), picks, models, is_top=not seen)
            grown.append(frontier.listed)
            is_seen = frontier.listed.count > 0
            release_freed_memory()
            advance(1)


def _unigrams(table: NgramList, models: Sequence[ClassModel]) -> Frontier:
    seen, probs = table.orders[0], table.kneser_ney_unigrams
    with np.errstate(divide="ignore"):
        listed = replace(seen, kneser_ney=pack(np.log(probs)), by_class=[pack(each.unigram_logs()) for each in models])
    target = np.where(seen.count > 0, probs, 0).astype(np.float32)  # an unseen word has no class to recommend it
    weight = (table.frequency / table.frequency.sum(dtype=np.int64)).astype(np.float32)
    return Frontier(1, listed, target, weight, [model.classes for model in models])


def _renumbered(seen: ListedOrder, was_there: Mask) -> ListedOrder:
    """With its histories and suffixes as rows of the grown order below, of which it knew those that `was_there`."""
    index_type = integer_type(len(was_there))
    old_rows = np.zeros(len(was_there) + 1, index_type)
    np.cumsum(was_there, out=old_rows[1:])
    new_rows = np.flatnonzero(was_there).astype(index_type)
    return replace(seen, starts=gather(seen.starts, old_rows), suffix=gather(new_rows, seen.suffix))


def _merged(
    below: Frontier, seen: ListedOrder, picks: Integers, models: Sequence[ClassModel], is_top: bool
) -> Frontier:
    """The seen and the picked n-grams as one order. The top one gets no columns that only a higher one would need."""
    order, size = below.order + 1, len(seen.word) + len(picks)
    starts, passed_on = seen.starts.astype(integer_type(size)), 0 if is_top else size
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
    class_rows = [np.empty(passed_on * (order < each.order), integer_type(max(each.layout.sizes))) for each in models]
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
    """A history's followers are in the order of their words, and so in that of their suffixes."""
    old = Segments.after(seen.starts, block.histories)
    new = picks[block.rows.start - old.rows.start : block.rows.stop - old.rows.stop]
    keys = (old.owner.astype(np.int64) + block.histories.start) << ROW_BITS | seen.suffix[old.rows]
    is_old = np.ones(len(keys) + len(new), bool)
    is_old[np.searchsorted(keys, new) + np.arange(len(new))] = False
    listed.suffix[block.rows][~is_old] = new & (1 << ROW_BITS) - 1
    places = np.flatnonzero(is_old)
    for column in ("suffix", "count", "repeats", "spacing"):
        getattr(listed, column)[block.rows][places] = getattr(seen, column)[old.rows]


def _follow_classes(below: Frontier, result: Frontier, models: Sequence[ClassModel], block: Segments) -> None:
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
    """Kneser-Ney's probability, the target and the weight of each row."""
    listed, rows, share = result.listed, block.rows, class_share(result.order)
    count, suffix = listed.count[rows], listed.suffix[rows]
    discount, total = listed.discount(count), block.sum(count)
    own = (count - discount) / block.spread(np.maximum(total, 1))
    freed = block.spread(np.where(total > 0, block.sum(discount) / np.maximum(total, 1), 1))
    listed.kneser_ney[rows] = pack(np.log(own + freed * np.exp(unpack(below.listed.kneser_ney.take(suffix)))))
    by_class = np.mean([np.exp(unpack(logs[rows])) for logs in listed.by_class], axis=0)
    result.target[rows] = own + freed * ((1 - share) * gather(below.target, suffix) + share * by_class)
    result.weight[rows] = block.spread(below.weight[block.histories]) * result.target[rows]
