"""What estimation needs of counts, and how counts in memory give it. pipeline/shards gives the same from files."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from tallygram.formats.early_writing import writing_early
from tallygram.ngrams.counts import CountTrie, count_tokens
from tallygram.ngrams.index import build_indexes, spans_of
from tallygram.ngrams.plain import PlainLayout, Records, records_of
from tallygram.ngrams.rows import TrieRows
from tallygram.ngrams.segments import history_blocks
from tallygram.ngrams.select import add_prefixes_and_suffixes
from tallygram.ngrams.settings import CountSettings, ModelSettings
from tallygram.ngrams.store import Store
from tallygram.runtime import parallel, progress
from tallygram.runtime.arrays import Integers, Mask
from tallygram.runtime.budget import Budget
from tallygram.runtime.lazy import cached_property
from tallygram.runtime.pages import release_freed_memory
from tallygram.runtime.progress import Advance
from tallygram.smoothing.cutoffs import Cutoffs
from tallygram.smoothing.level import CountsOfCounts, Level, counts_of_counts, levels_of
from tallygram.smoothing.method import Method
from tallygram.smoothing.smoother import Smoothed, Smoother
from tallygram.smoothing.tuning.held_out import HeldOut, Summarize, observe
from tallygram.smoothing.tuning.held_out_text import HeldOutText
from tallygram.text.vocabulary import Vocabulary


@dataclass(eq=False)
class CountSource(ABC):
    vocabulary: Vocabulary
    settings: CountSettings
    sizes: list[int]  # the rows of each order
    unigrams: Integers  # each word's raw count
    is_seen: Mask  # the words that are in any n-gram
    is_saved = False  # whether `as_trie` or `smooth` has written the run's output
    client_share: Budget | None = field(default=None, init=False)  # of the budget, if a cluster holds the counts

    @property
    def tokens(self) -> int:
        return count_tokens(self.unigrams, self.vocabulary)

    @cached_property
    @abstractmethod
    def statistics(self) -> list[CountsOfCounts]:
        """For each order, the counts of the counts that the method smooths."""

    @abstractmethod
    def observe(self, text: HeldOutText, smoother: Smoother, summarize: Summarize) -> HeldOut:
        """What the counts say about each token of a held-out text."""

    @abstractmethod
    def as_trie(self, smoother: Smoother) -> tuple[CountTrie, Store]:
        """All the counts as one trie, and the store that holds it, for work that cannot go history by history."""

    @abstractmethod
    def cut_off(self, cutoffs: Cutoffs) -> Mask:
        """Have `smooth` drop the rows that these cut off. Returns the words that stay."""

    @abstractmethod
    def smooth(self, smoother: Smoother, settings: ModelSettings) -> PlainLayout:
        """The finished model. This uses the counts up."""


class CountsInMemory(CountSource):
    """Counts as one trie, whose columns are in memory or, where a store says so, in mapped files."""

    def __init__(
        self, counts: CountTrie, method: Method, keep_raw: bool, store: Store | None = None, output: str | None = None
    ) -> None:
        """`keep_raw` is for tuning, which needs raw counts beside continuation counts. `output` is a model file."""
        is_seen = counts.columns[0] > 0
        if counts.order > 1:  # in a table of counts, a word may be seen only as a history
            is_seen |= np.diff(counts.trie.starts(2)[:]) > 0
        super().__init__(counts.vocabulary, counts.settings, counts.trie.sizes, counts.columns[0], is_seen)
        self._counts, self._method, self._keep_raw = counts, method, keep_raw
        self._keeps: list[Mask] = []
        self._store, self._output = store or Store(), output

    @cached_property
    def levels(self) -> list[Level]:
        method = self._method
        return levels_of(
            self._counts,
            self._store,
            continuation=method.counts != "raw",
            keep_raw=method.counts == "both" or (method.counts != "raw" and self._keep_raw),
            own_totals=self.settings.cut_off or method.unseen_rule.gives_scores,
        )

    @cached_property
    def statistics(self) -> list[CountsOfCounts]:
        return [counts_of_counts(level.count) for level in self.levels]

    def observe(self, text: HeldOutText, smoother: Smoother, summarize: Summarize) -> HeldOut:
        return observe(text, self._counts.trie, self.levels, self.vocabulary.start_id, smoother, summarize, self._store)

    def as_trie(self, smoother: Smoother) -> tuple[CountTrie, Store]:
        return self._counts, self._store

    def cut_off(self, cutoffs: Cutoffs) -> Mask:
        counts, keeps = self._counts, [cutoffs.kept_words(self.vocabulary, self.unigrams)]
        for level, raw, words in zip(self.levels[1:], counts.columns[1:], counts.trie.words[1:], strict=True):
            keeps.append(keep := self._store.zeros(len(raw), bool))
            for block in history_blocks(level.starts):
                part = replace(level, starts=level.starts[block.histories.start : block.histories.stop + 1])
                kept = keeps[-2][block.histories], keeps[0]
                keep[block.rows] = cutoffs.kept_rows(part, raw[block.rows], words[block.rows], *kept)
                parallel.between_blocks()
        # Counts from a table may keep an n-gram whose prefix or suffix was cut off, so keep those too.
        add_prefixes_and_suffixes(counts.trie, counts.suffixes(self._store), keeps, self._store)
        self.levels = [replace(level, keep=keep) for level, keep in zip(self.levels, keeps, strict=True)]
        self._keeps = keeps
        return keeps[0]

    def smooth(self, smoother: Smoother, settings: ModelSettings) -> PlainLayout:
        with progress.stage("Estimating", sum(self.sizes)) as advance:
            if self._output and not self._keeps:
                return self._smooth_to_file(self._output, smoother, settings, advance)
            spans = [] if self._keeps else spans_of(self._counts.trie)  # quicker to find in columns than in records
            records: list[Records] = []
            for rows, smoothed in self._smoothed_orders(smoother, advance):
                log_probs = self._store.zeros(len(rows.word), np.float32)
                log_backoffs = records[-1]["log_backoff"] if records else np.empty(1, np.float32)
                for block in smoothed:
                    block.write_into(log_probs, log_backoffs)
                release_freed_memory()  # the peak comes next, with an order both in columns and in records
                records.append(records_of(replace(rows, log_prob=log_probs), self._store))
                del rows, log_probs
        model = PlainLayout(self.vocabulary, settings, records)
        return (model.selected(self._keeps, self._store) if self._keeps else model).indexed(self._store, spans)

    def _smooth_to_file(self, path: str, smoother: Smoother, settings: ModelSettings, advance: Advance) -> PlainLayout:
        """A row is written once it has its back-off weight, which comes from the order above."""
        top, spans = len(self.sizes), spans_of(self._counts.trie)
        with writing_early(path, self.vocabulary, settings, self.sizes, spans) as file:
            file.add_indexes(build_indexes(self._counts.trie, self._store, spans))  # first, so the words can be freed
            below = None
            for order, (rows, smoothed) in enumerate(self._smoothed_orders(smoother, advance), 1):
                log_probs = np.empty(len(rows.word) * (order < top), np.float32)
                for block in smoothed:
                    if below:
                        histories = replace(below.part(block.histories), log_backoff=block.log_backoffs)
                        file.orders[order - 2].append(histories)
                    if order < top:
                        log_probs[block.rows] = block.log_probs
                    else:
                        file.orders[-1].append(replace(rows.part(block.rows), log_prob=block.log_probs))
                below = replace(rows, log_prob=log_probs)
        self.is_saved = True
        return file.model

    def _smoothed_orders(self, smoother: Smoother, advance: Advance) -> Iterator[tuple[TrieRows, Iterator[Smoothed]]]:
        """Unless something else refers to the counts, each order's are freed once its blocks have all been taken."""
        levels, orders = deque(self.levels), deque(self._counts.trie.order_rows())
        del self.levels, self._counts
        lower = smoother.uniform

        def smoothed() -> Iterator[Smoothed]:
            nonlocal lower
            level = levels.popleft()
            probs = smoother.probs_for(len(level.count) * bool(levels), self._store)
            for block in smoother.smooth_level(level, lower, probs, self._store):
                yield block
                advance(len(block.log_probs))
            lower = probs

        while orders:
            yield orders.popleft(), smoothed()
