"""Running a smoothing method over counts in memory: fitting, tuning, and then order by order."""

from collections import deque
from dataclasses import dataclass, replace
from itertools import zip_longest

import numpy as np

from tallygram.counting.counts import Counts
from tallygram.ngrams.layout import (
    ModelColumns,
    ModelSettings,
    Records,
    new_records,
    rows_of,
    selected_records,
)
from tallygram.ngrams.select import warn_if_little_is_left
from tallygram.ngrams.trie import Trie
from tallygram.runtime import progress
from tallygram.runtime.arrays import Mask
from tallygram.runtime.errors import InputError, UsageError
from tallygram.runtime.pages import release_freed_memory
from tallygram.runtime.store import Store
from tallygram.smoothing.cutoffs import Cutoffs, too_few_ngrams
from tallygram.smoothing.level import Level, level_statistics, levels_of
from tallygram.smoothing.method import Method
from tallygram.smoothing.size_pruning import SizePruner
from tallygram.smoothing.smoother import Smoother
from tallygram.smoothing.tuning.held_out import observe, tuned
from tallygram.smoothing.tuning.held_out_text import HeldOutText


def check_method(method: Method, order: int | None, has_dev: bool, from_counts: bool = False) -> None:
    """All that can be refused before any long work."""
    if order is not None:
        method.check(order)
    if from_counts and method.must_tune and not has_dev:
        raise UsageError(f"{method.name} needs held-out text when it starts from counts: give --dev, or its weights")
    if has_dev and not method.can_tune:
        raise UsageError(f"{method.name} has no parameter left to tune, so it has no use for --dev")


@dataclass
class Fitted:
    """A method with all its parameters set, and the levels that it works on."""

    smoother: Smoother
    levels: deque[Level]
    trie: Trie | None  # taken by `columns`, so that its columns can be freed one by one
    settings: ModelSettings
    keeps: list[Mask] | None = None  # the rows that cut-offs leave

    def columns(self) -> ModelColumns:
        """Uses up the levels. If nothing else refers to the counts, each order's are freed once they are used."""
        assert self.trie is not None
        sizes, shapes, self.trie = self.trie.sizes, deque(zip_longest(self.trie.words, self.trie.children)), None
        records: list[Records] = []
        smoother, levels, lower = self.smoother, self.levels, self.smoother.uniform
        with progress.stage("Estimating", sum(sizes)) as advance:
            while levels:
                log_backoffs = rows_of(records[-1])["log_backoff"] if records else np.empty(1, np.float32)
                log_probs = np.empty(len(levels[0].count), np.float32)
                outputs = (log_probs, log_backoffs, len(levels) > 1)
                lower = smoother.smooth_level(levels.popleft(), lower, *outputs, advance)
                release_freed_memory()  # the peak comes next, with an order both in columns and in records
                records.append(new_records(*shapes.popleft(), log_probs))
                del log_probs, outputs
                if levels:  # the records now hold the same, so let the trie's column go
                    levels[0] = replace(levels[0], starts=records[-1]["children"])
        vocabulary = self.settings.vocabulary
        if self.keeps:
            vocabulary = vocabulary.subset(np.flatnonzero(self.keeps[0]))
            records = selected_records(records, self.keeps)
        method = {"method": smoother.method.description(), "unseen": smoother.method.unseen_rule}
        return ModelColumns.indexed(vocabulary, records, **self.settings.settings | method)


def fit(
    counts: Counts,
    method: Method,
    dev: HeldOutText | None,
    cutoffs: Cutoffs | None = None,
    max_ngrams: int | None = None,
    store: Store | None = None,
) -> Fitted:
    """`max_ngrams` is for a method that `prunes_from_counts`, whose long columns then go into the store."""
    if counts.cut_off and (reason := method.why_not_cut_off(dev is not None)):
        raise InputError(
            f"{method.name} cannot be estimated from these counts: cut-offs have removed their rare n-grams, and "
            f"it needs {reason}. Use stupid-backoff, jelinek-mercer, or absolute-discounting with --discount"
        )
    trie, vocabulary, is_seen = counts.trie, counts.vocabulary, counts.columns[0] > 0
    if counts.order > 1:
        is_seen |= np.diff(trie.children[0]) > 0
    smoother = Smoother.of(method, vocabulary, counts.closed, is_seen)
    if max_ngrams is not None and max_ngrams < len(vocabulary):
        raise too_few_ngrams(max_ngrams, len(vocabulary))
    if max_ngrams is not None and max_ngrams < sum(trie.sizes):
        pruner = SizePruner(counts, smoother, store or Store())
        (trie, levels), statistics = pruner.prune(max_ngrams), pruner.statistics
        method = method if dev else pruner.method
        del pruner
    else:
        levels = levels_of(
            counts,
            continuation=method.uses_continuation_counts,
            keep_raw=method.needs_raw_too(dev is not None),
            own_totals=counts.cut_off or method.divides_by_own_count,
        )
        statistics = [level_statistics(level, method) for level in levels]
    if not levels[0].count.any():
        raise InputError(f"{method.name} has nothing to estimate the unigrams from in these counts")
    if dev is not None:
        held_out = observe(dev, trie, levels, vocabulary.start_id, smoother)
        method = tuned(method, held_out, statistics, None if dev.is_counted else counts.tokens)
    method, resampled = method.fit(statistics).resample(list(levels), smoother.uniform)
    keeps = cutoffs.kept_rows(counts) if cutoffs else None
    if cutoffs and keeps:
        warn_if_little_is_left(trie.sizes, [int(np.count_nonzero(keep)) for keep in keeps], cutoffs.option)
        resampled = [replace(level, keep=keep) for level, keep in zip(resampled, keeps, strict=True)]
    settings = ModelSettings(vocabulary, tokenizer=counts.tokenizer, unk=counts.unk, unknown_words=counts.unknown_words)
    return Fitted(smoother.finished(method, keeps[0] if keeps else None), deque(resampled), trie, settings, keeps)
