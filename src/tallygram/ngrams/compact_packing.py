"""Packing a quantised model into the groups of the compact layout, block by block."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from tallygram.ngrams._group_packing import pack_groups, tally_widths
from tallygram.ngrams.columns import Computed, by_block, computed
from tallygram.ngrams.compact import CompactLayout
from tallygram.ngrams.compact_order import WIDEST, CompactOrder, OrderShape, place_origins
from tallygram.ngrams.groups import GROUP_ROWS, SPARE_BYTES
from tallygram.ngrams.quantized import Codes, QuantizedLayout
from tallygram.ngrams.store import Store
from tallygram.ngrams.trie import Trie
from tallygram.runtime import parallel, progress
from tallygram.runtime.arrays import Bytes, Column, Integers, Logs, integer_type
from tallygram.runtime.parallel import blocks

_BITS_OF_A_PLANE = 1.25  # for each row: the bit itself, and a little for the time that reading it takes


@dataclass(frozen=True, eq=False)
class _Field:
    numbers: Column
    width_counts: Integers  # how many rows need 0, 1, 2 ... bits
    book: Logs  # what each number stands for, if they are codes


def pack(model: QuantizedLayout, suffixes: Sequence[Integers], store: Store) -> CompactLayout:
    orders = []
    with progress.stage("Compacting", sum(model.sizes)) as advance:
        for order, (coded, rows) in enumerate(zip(model.orders, model.order_rows(), strict=True), 1):
            fields = [_places(model.trie, order, suffixes, store), _by_frequency(coded.terms)]
            fields += [_by_frequency(coded.weights)] if coded.weights else []
            widths, usual = [_cheapest_widths(each.width_counts) for each in fields], _usual_followers(rows.children)
            shape = OrderShape(len(rows.word), coded.is_interpolated, usual, *widths)
            # Each row takes at most a number for each field and a sum of followers, and each group a header.
            most_bytes = shape.size * 4 * (len(fields) + 2) + 2 * SPARE_BYTES
            data, offsets = store.growing(np.uint8, most_bytes), []
            for part, starts in _packed_blocks(fields, widths, rows.children, usual):
                offsets.append(starts + data.size)
                data.append(part)
            data.append(np.zeros(SPARE_BYTES, np.uint8))
            weights = fields[2].book if coded.weights else np.zeros(1, np.float32)
            joined = store.joined(offsets, integer_type(data.size), -(-shape.size // GROUP_ROWS))
            orders.append(CompactOrder(shape, data.take(), joined, fields[1].book, weights))
            advance(shape.size)
    return CompactLayout(model.vocabulary, model.settings, orders)


def _places(trie: Trie, order: int, suffixes: Sequence[Integers], store: Store) -> _Field:
    """A unigram has no place, and a bigram's is its word."""
    places: Column = suffixes[order - 1]
    if order > 2 and len(places):
        origins = place_origins(trie, order, suffixes[order - 2], store)
        places = store.copy(computed(np.subtract, places, origins), np.int32)

    def count_widths(numbers: Integers) -> Integers:
        tally_widths(numbers.astype(np.int32, copy=False), counts := np.zeros(WIDEST + 1, np.int64))
        return counts

    return _Field(places, sum(by_block(count_widths, places), np.zeros(WIDEST + 1, np.int64)), np.empty(0, np.float32))


def _by_frequency(coded: Codes) -> _Field:
    """Renumber the codes from the commonest on, and leave out those that no row has."""
    ranking = np.argsort(-coded.counts, kind="stable")
    used = ranking[: max(1, np.count_nonzero(coded.counts))]
    width_counts = np.bincount([rank.bit_length() for rank in range(len(used))], coded.counts[used]).astype(np.int64)
    return _Field(computed(np.argsort(ranking).astype(np.int32).take, coded.codes), width_counts, coded.book[used])


def _cheapest_widths(width_counts: Integers) -> tuple[int, ...]:
    """Of all choices of 1, 2 or 4 widths, which take 0, 1 or 2 planes."""
    widest, rows_within = int(np.flatnonzero(width_counts).max(initial=0)), np.cumsum(width_counts).tolist()

    def bits(widths: tuple[int, ...]) -> float:
        earlier = [0, *(rows_within[width] for width in widths)]
        numbers: int = sum(width * (rows_within[width] - rows) for width, rows in zip(widths, earlier, strict=False))
        return numbers + len(widths) // 2 * _BITS_OF_A_PLANE * float(rows_within[-1])

    return min(((*others, widest) for count in (0, 1, 3) for others in combinations(range(widest), count)), key=bits)


def _usual_followers(starts: Column | None) -> int:
    """Most histories have one follower, or none in a pruned model."""
    if starts is None:
        return 0
    followers = Computed(len(starts) - 1, lambda rows: np.diff(starts[rows.start : rows.stop + 1]))
    return int(sum(by_block(lambda each: np.count_nonzero(each == 1) - np.count_nonzero(each == 0), followers)) > 0)


def _packed_blocks(
    fields: list[_Field], widths: list[tuple[int, ...]], starts: Column | None, usual_followers: int
) -> Iterator[tuple[Bytes, Integers]]:
    size = len(fields[0].numbers)

    def pack_block(groups: slice) -> tuple[Bytes, Integers]:
        rows = slice(groups.start * GROUP_ROWS, min(size, groups.stop * GROUP_ROWS))
        numbers = np.array([each.numbers[rows] for each in fields], np.int32)
        own_starts = None if starts is None else starts[rows.start : rows.stop + 1].astype(np.int64)
        return pack_groups(numbers, widths, own_starts, usual_followers)

    return parallel.stream(pack_block, blocks(-(-size // GROUP_ROWS), divisor=GROUP_ROWS))
