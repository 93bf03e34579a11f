"""Running a smoothing method over counts, block by block, from the unigrams up."""

from collections import deque
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from tallygram import progress
from tallygram.arrays import Floats, Integers, Logs
from tallygram.counting.counts import Counts
from tallygram.formats.columns import ModelColumns, Records, new_records
from tallygram.parallel import Workers, blocks
from tallygram.smoothing.method import Histories, Method
from tallygram.trie._segments import tally
from tallygram.trie.segments import Segments, gather, history_blocks


@dataclass(frozen=True)
class Level:
    """All that smoothing needs to know of one order."""

    order: int
    count: Integers
    starts: Integers
    suffix: Integers


def estimate_columns(counts: Counts, method: Method, workers: Workers) -> ModelColumns:
    """If the caller keeps no reference to the counts, each order's are freed once they are used."""
    vocabulary, tokenizer, unk = counts.vocabulary, counts.tokenizer, counts.unk
    shapes = deque(zip_longest(counts.trie.words, counts.trie.children))
    records: list[Records] = []
    with progress.stage("Estimating", sum(counts.ngrams)) as advance:
        levels = _levels(counts, method, workers)
        del counts
        method = method.fit([_statistics(level, method, workers) for level in levels])

        lower = np.array([1 / (len(vocabulary) - 1)])  # uniform over all words but <s>
        while levels:
            log_backoff = records[-1]["log_backoff"] if records else np.empty(1, np.float32)
            records.append(new_records(*shapes.popleft(), workers))
            lower = _estimate(
                levels.popleft(),
                lower,
                method,
                records[-1]["log_prob"],
                log_backoff,
                bool(levels),
                workers,
                advance,
            )
    records[0]["log_prob"][vocabulary.start_id] = -np.inf
    description = {"name": method.name, **method.parameters()}
    return ModelColumns.indexed(vocabulary, records, workers, tokenizer=tokenizer, unk=unk, method=description)


def _levels(counts: Counts, method: Method, workers: Workers) -> deque[Level]:
    trie, start_id = counts.trie, counts.vocabulary.start_id
    columns = list(counts.columns)
    if method.uses_continuation_counts:
        columns[:-1] = [np.zeros(len(column), column.dtype) for column in columns[:-1]]
        workers.run_lanes(
            lambda lane, block: tally(counts.suffixes[-1 - lane][block], columns[-2 - lane]),
            [blocks(size) for size in trie.sizes[:0:-1]],  # the longest lane first
        )
        for order in range(2, trie.order):  # nothing comes before <s>, so these keep their raw counts
            rows = trie.starting_with(start_id, order)
            columns[order - 1][rows] = counts.columns[order - 1][rows]
    columns[0] = columns[0].copy()
    columns[0][start_id] = 0  # never predicted
    return deque(
        Level(order, count, trie.starts(order), counts.suffixes[order - 1]) for order, count in enumerate(columns, 1)
    )


def _statistics(level: Level, method: Method, workers: Workers) -> Integers:
    parts = workers.map(lambda block: method.statistics(level.count[block]), blocks(len(level.count)))
    return sum(parts, method.statistics(level.count[:0]))


def _estimate(
    level: Level,
    lower: Floats,
    method: Method,
    log_prob: Logs,
    log_backoff: Logs,
    has_higher: bool,
    workers: Workers,
    advance: progress.Advance,
) -> Floats:
    """Fill in the rows' and their histories' logarithms. Returns the probabilities, for a higher order."""
    prob = np.empty(len(level.count) if has_higher else 0)

    def estimate_block(segments: Segments) -> int:
        histories = Histories(level.order, level.count[segments.rows], segments)
        with np.errstate(divide="ignore", invalid="ignore"):
            own, weight = method.shares(histories)
            weight[histories.total == 0] = 1
            block_prob = own + segments.spread(weight) * gather(lower, level.suffix[segments.rows])
            log_prob[segments.rows] = np.log10(np.minimum(block_prob, 1))
            log_backoff[segments.histories] = np.log10(weight)
        if has_higher:
            prob[segments.rows] = block_prob
        return len(own)

    for rows in workers.map(estimate_block, history_blocks(level.starts)):
        advance(rows)
    return prob
