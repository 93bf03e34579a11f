"""Running a smoothing method over counts in memory: fitting, tuning, and then order by order."""

from collections import deque
from itertools import zip_longest

import numpy as np

from tallygram import progress
from tallygram.arrays import Mask
from tallygram.counting.counts import Counts
from tallygram.errors import InputError, UsageError
from tallygram.formats.columns import ModelColumns, Records, new_records, rows_of, selected_records
from tallygram.parallel import Workers, blocks
from tallygram.smoothing.combine import Smoother
from tallygram.smoothing.cutoffs import kept_rows
from tallygram.smoothing.held_out import observe, tuned
from tallygram.smoothing.held_out_text import HeldOutText
from tallygram.smoothing.level import Level, levels_of
from tallygram.smoothing.method import CountsOfCounts, Method
from tallygram.trie.select import warn_if_little_is_left


def check_method(method: Method, order: int | None, has_dev: bool, from_counts: bool = False) -> None:
    """All that can be refused before any long work."""
    if order is not None:
        method.check(order)
    if from_counts and method.must_tune and not has_dev:
        raise UsageError(f"{method.name} needs held-out text when it starts from counts: give --dev, or its weights")
    if has_dev and not method.can_tune:
        raise UsageError(f"{method.name} has no parameter left to tune, so it has no use for --dev")


def estimate_columns(
    counts: Counts, method: Method, dev: HeldOutText | None, cutoffs: tuple[int, ...], workers: Workers
) -> ModelColumns:
    """If the caller keeps no reference to the counts, each order's are freed once they are used."""
    vocabulary, settings, sizes = (
        counts.vocabulary,
        {"tokenizer": counts.tokenizer, "unk": counts.unk},
        counts.trie.sizes,
    )
    shapes = deque(zip_longest(counts.trie.words, counts.trie.children))
    keeps = kept_rows(counts, cutoffs) if cutoffs else None
    smoother, levels = fitted(counts, method, dev, workers, cutoffs, keeps[0] if keeps else None)
    del counts

    records: list[Records] = []
    lower = smoother.uniform
    with progress.stage("Estimating", sum(sizes)) as advance:
        while levels:
            log_backoffs = rows_of(records[-1])["log_backoff"] if records else np.empty(1, np.float32)
            records.append(new_records(*shapes.popleft(), workers))
            outputs = (rows_of(records[-1])["log_prob"], log_backoffs, len(levels) > 1)
            lower = smoother.smooth_level(levels.popleft(), lower, *outputs, workers, advance)
    if keeps:
        vocabulary, records = vocabulary.subset(np.flatnonzero(keeps[0])), selected_records(records, keeps, workers)
        warn_if_little_is_left(sizes, [len(rows_of(each)) for each in records], "--prune")
    method = smoother.method
    return ModelColumns.indexed(
        vocabulary, records, workers, method=method.description(), unseen=method.unseen_rule, **settings
    )


def fitted(
    counts: Counts,
    method: Method,
    dev: HeldOutText | None,
    workers: Workers,
    cutoffs: tuple[int, ...] = (),
    kept_words: Mask | None = None,
) -> tuple[Smoother, deque[Level]]:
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
        keep_raw=method.needs_raw_too(dev is not None or bool(cutoffs)),
        own_totals=counts.cut_off or method.divides_by_own_count,
    )
    if not levels[0].count.any():
        raise InputError(f"{method.name} has nothing to estimate the unigrams from in these counts")
    is_seen = counts.columns[0] > 0
    if counts.order > 1:
        is_seen |= np.diff(counts.trie.children[0]) > 0
    smoother = Smoother.of(method, counts.vocabulary, counts.closed, is_seen)
    statistics = [level_statistics(level, method, workers) for level in levels]
    if dev is not None:
        held_out = observe(dev, counts.trie, levels, counts.vocabulary.start_id, smoother, workers)
        method = tuned(method, held_out, statistics, None if dev.is_counted else counts.tokens, workers)
    method, resampled = method.fit(statistics).resample(list(levels), smoother.uniform)
    return smoother.finished(method, cutoffs, kept_words), deque(resampled)


def level_statistics(level: Level, method: Method, workers: Workers) -> CountsOfCounts:
    parts = workers.map(lambda block: method.statistics(level.count[block]), blocks(len(level.count)))
    return sum(parts, method.statistics(level.count[:0]))
