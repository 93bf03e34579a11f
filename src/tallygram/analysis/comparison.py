"""Chen and Goodman's study: the same counts under each method and order, tuned, and tested on the same text."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

import numpy as np

from tallygram.counting.counts import Counts
from tallygram.io.files import PathName
from tallygram.runtime import parallel, progress
from tallygram.runtime.arrays import Floats, WordIds
from tallygram.runtime.display import Report, Table
from tallygram.runtime.errors import UsageError, holding_warnings
from tallygram.scoring.model import Model
from tallygram.smoothing.estimate import fit
from tallygram.smoothing.method import Method
from tallygram.smoothing.tuning.held_out_text import HeldOutText

_RESAMPLES = 1000

TrialKey = tuple[str, int, int]  # the method, the order and the training tokens


@dataclass(frozen=True)
class Trial:
    method: str
    order: int
    training_tokens: int
    perplexity: float | None  # None for stupid backoff, whose scores are not probabilities
    ngrams: int
    bytes: int
    seconds: float  # of CPU time, for tuning and estimating
    parameters: dict[str, object]

    @property
    def key(self) -> TrialKey:
        return self.method, self.order, self.training_tokens


@dataclass(frozen=True)
class Comparison(Report):
    trials: list[Trial]  # by order, and best first
    curve: list[Trial]  # at the highest order, on growing parts of the training text
    test_tokens: int
    unknown: int
    resampled: dict[TrialKey, Floats] = field(repr=False)  # each trial's perplexity on each resample

    def difference(self, first: Trial, second: Trial) -> tuple[float, float]:
        """A 95% interval for the first perplexity minus the second, by a paired bootstrap over test sentences."""
        if first.key not in self.resampled or second.key not in self.resampled:
            raise UsageError("only finite perplexities can be compared")
        low, high = np.percentile(self.resampled[first.key] - self.resampled[second.key], [2.5, 97.5]).tolist()
        return low, high

    def gaps(self) -> list[tuple[float, float] | None]:
        """For each trial, its difference from the one just above it of the same order."""
        pairs = zip([None, *self.trials], self.trials, strict=False)
        return [
            self.difference(trial, better)
            if better and better.order == trial.order and trial.key in self.resampled
            else None
            for better, trial in pairs
        ]

    def tables(self) -> list[Table]:
        by_order = groupby(zip(self.trials, self.gaps(), strict=True), lambda pair: pair[0].order)
        tables = [_order_table(list(pairs)) for _, pairs in by_order]
        if self.curve:
            tables.append(self._curve_table())
        note = (
            f"Tested on {self.test_tokens:,} tokens, {self.unknown / self.test_tokens:.1%} of them unknown. "
            "A difference is real if its 95% interval, from a paired bootstrap over sentences, lies above 0."
        )
        return [*tables[:-1], replace(tables[-1], note=note)]

    def _curve_table(self) -> Table:
        order, sizes = self.curve[0].order, sorted({trial.training_tokens for trial in self.curve})
        found = {(trial.method, trial.training_tokens): trial.perplexity for trial in self.curve}
        methods = [trial.method for trial in self.trials if trial.order == order]
        return Table(
            f"Perplexity at order {order}, by training tokens",
            ["method", *(f"{size:,}" for size in sizes)],
            [[method, *(found[method, size] for size in sizes)] for method in methods],
            decimals=dict.fromkeys(range(len(sizes) + 1), 1),
        )

    def plot(self, path: PathName) -> None:
        """Save a PNG or SVG picture."""
        from tallygram.analysis.plots import plot_comparison

        plot_comparison(self, path)


def _order_table(trials_and_gaps: list[tuple[Trial, tuple[float, float] | None]]) -> Table:
    best, _ = trials_and_gaps[0]
    rows = []
    for trial, gap in trials_and_gaps:
        interval, is_real = (f"{gap[0]:,.1f} to {gap[1]:,.1f}", gap[0] > 0) if gap else (None, None)
        rows.append([trial.method, trial.perplexity, trial.seconds, interval, is_real])
    return Table(
        f"Order {best.order}: {best.ngrams:,} n-grams, {best.bytes / 1e6:,.1f} MB",
        ["method", "perplexity", "CPU\nseconds", "worse than the\nrow above by", "real?"],
        rows,
        decimals={1: 1, 2: 2},
    )


class Study:
    def __init__(self, test: WordIds, start_id: int) -> None:
        self._test, self._starts = test, np.flatnonzero(test == start_id)
        self.sentence_tokens = np.diff(self._starts, append=len(test)) - 1
        self.warnings: set[str] = set()  # of all trials

    def run(
        self, counts: Counts, methods: dict[str, Method], dev: dict[int, HeldOutText]
    ) -> list[tuple[Trial, Floats]]:
        """Each method at each order of `dev`, with its log probability for each test sentence."""
        tasks = [(name, order) for order in sorted(dev, reverse=True) for name in methods]
        caches: dict[int, dict[object, object]] = {id(text): {} for text in dev.values()}
        dev = {order: replace(text, observations=caches[id(text)]) for order, text in dev.items()}
        results = []
        with progress.stage("Comparing", len(tasks)) as advance:
            for result in parallel.stream(
                lambda task: self._trial(counts.truncated(task[1]), task[0], methods[task[0]], dev[task[1]]), tasks
            ):
                results.append(result)
                advance(1)
        return sorted(results, key=lambda each: (each[0].order, each[0].perplexity is None, each[0].perplexity or 0))

    def _trial(self, counts: Counts, name: str, method: Method, dev: HeldOutText) -> tuple[Trial, Floats]:
        started = time.thread_time()
        with parallel.threads(1), holding_warnings(self.warnings):
            columns = fit(counts, method, dev if method.can_tune else None).columns()
        seconds, model = time.thread_time() - started, Model(columns)
        log_probs = np.add.reduceat(model._score_ids(self._test)[0], self._starts)
        with np.errstate(over="ignore"):
            perplexity = None if model._gives_scores else float(10 ** (-log_probs.sum() / self.sentence_tokens.sum()))
        arrays = [*columns.records, *columns.indexes, columns.vocabulary.text, columns.vocabulary.offsets]
        size = (sum(model.ngrams), sum(array.nbytes for array in arrays))
        return Trial(name, counts.order, counts.tokens, perplexity, *size, seconds, model.method or {}), log_probs

    def resample(self, results: Sequence[tuple[Trial, Floats]], seed: int) -> dict[TrialKey, Floats]:
        finite = {t.key: log_probs for t, log_probs in results if t.perplexity and math.isfinite(t.perplexity)}
        values, random = np.array([self.sentence_tokens, *finite.values()]), np.random.default_rng(seed)
        size = len(self.sentence_tokens)
        sums = np.array(
            [values @ np.bincount(random.integers(size, size=size), minlength=size) for _ in range(_RESAMPLES)]
        ).T
        return dict(zip(finite, 10 ** (-sums[1:] / sums[0]), strict=True))
