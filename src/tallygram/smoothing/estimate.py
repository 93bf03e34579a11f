"""Running a smoothing method over counts: fitting, tuning, and then block by block from the unigrams up."""

from collections import deque
from collections.abc import Iterator
from itertools import zip_longest

import numpy as np

from tallygram import progress
from tallygram.arrays import Floats
from tallygram.counting.counts import Counts
from tallygram.errors import InputError, UsageError
from tallygram.formats.columns import ModelColumns, Records, new_records
from tallygram.parallel import Workers, blocks
from tallygram.smoothing.combine import Smoother
from tallygram.smoothing.held_out import HeldOutText, observe, warn_if_trained_on
from tallygram.smoothing.level import Level, levels_of
from tallygram.smoothing.method import CountsOfCounts, Method
from tallygram.trie.segments import Segments, history_blocks


def check_method(method: Method, order: int | None, has_dev: bool, from_counts: bool = False) -> None:
    """All that can be refused before any long work."""
    if order is not None:
        method.check(order)
    if from_counts and method.must_tune and not has_dev:
        raise UsageError(f"{method.name} needs held-out text when it starts from counts: give --dev, or its weights")
    if has_dev and not method.can_tune:
        raise UsageError(f"{method.name} has no parameter left to tune, so it has no use for --dev")


def estimate_columns(counts: Counts, method: Method, dev: HeldOutText | None, workers: Workers) -> ModelColumns:
    """If the caller keeps no reference to the counts, each order's are freed once they are used."""
    vocabulary, settings = counts.vocabulary, {"tokenizer": counts.tokenizer, "unk": counts.unk}
    shapes = deque(zip_longest(counts.trie.words, counts.trie.children))
    smoother, levels = fitted(counts, method, dev, workers)
    del counts

    records: list[Records] = []
    lower = smoother.uniform
    with progress.stage("Estimating", sum(len(level.count) for level in levels)) as advance:
        while levels:
            records.append(new_records(*shapes.popleft(), workers))
            prob = np.empty(len(levels[0].count) if len(levels) > 1 else 0)
            for rows in _fill(smoother, levels.popleft(), lower, records, prob, workers):
                advance(rows)
            lower = prob
    method = smoother.method
    return ModelColumns.indexed(
        vocabulary, records, workers, method=method.description(), unseen=method.unseen_rule, **settings
    )


def fitted(counts: Counts, method: Method, dev: HeldOutText | None, workers: Workers) -> tuple[Smoother, deque[Level]]:
    """The method with all its parameters set, and the levels that it works on."""
    if counts.cut_off and (reason := method.why_not_cut_off(dev is not None)):
        raise InputError(
            f"{method.name} cannot be estimated from these counts: cut-offs have removed their rare n-grams, and "
            f"it needs {reason}. Use stupid-backoff, jelinek-mercer, or absolute-discounting with --discount"
        )
    levels = levels_of(
        counts,
        workers,
        continuation=method.uses_continuation_counts,
        keep_raw=method.uses_continuation_counts and (method.uses_raw_counts_too or dev is not None),
        own_totals=counts.cut_off or method.divides_by_own_count,
    )
    if not levels[0].count.any():
        raise InputError(f"{method.name} has nothing to estimate the unigrams from in these counts")
    uniform, has_floor = counts.uniform(), counts.needs_floor()
    statistics = [_statistics(level, method, workers) for level in levels]
    if dev is not None:
        held_out = observe(dev, counts.trie, levels, counts.vocabulary.start_id, uniform, has_floor, method, workers)
        if not dev.is_counted:
            warn_if_trained_on(held_out, statistics[-1], counts.tokens)
        method = method.tune(held_out, statistics, workers)
    method, resampled = method.fit(statistics).resample(list(levels), uniform)
    return Smoother(method, uniform, has_floor), deque(resampled)


def _statistics(level: Level, method: Method, workers: Workers) -> CountsOfCounts:
    parts = workers.map(lambda block: method.statistics(level.count[block]), blocks(len(level.count)))
    return sum(parts, method.statistics(level.count[:0]))


def _fill(
    smoother: Smoother, level: Level, lower: Floats, records: list[Records], prob: Floats, workers: Workers
) -> Iterator[int]:
    """Set the logarithms of the last records and of their histories, and `prob` unless it is empty."""

    def fill_block(segments: Segments) -> int:
        block_prob, weight = smoother.smooth(level, segments, lower)
        with np.errstate(divide="ignore"):
            records[-1]["log_prob"][segments.rows] = np.log10(block_prob)
            if level.order > 1:
                records[-2]["log_backoff"][segments.histories] = np.log10(weight)
        if len(prob):
            prob[segments.rows] = block_prob
        return len(block_prob)

    return workers.map(fill_block, history_blocks(level.starts))
