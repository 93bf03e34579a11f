"""The report of Chen and Goodman's study: the same counts under each method and order, tested on one text."""

from dataclasses import dataclass, field, replace
from itertools import groupby

import numpy as np

from tallygram.analysis.trial import Trial, TrialKey
from tallygram.io.files import PathName
from tallygram.runtime.arrays import Floats
from tallygram.runtime.display import DisplayTable, Report
from tallygram.runtime.errors import UsageError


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

    def tables(self) -> list[DisplayTable]:
        by_order = groupby(zip(self.trials, self.gaps(), strict=True), lambda pair: pair[0].order)
        tables = [_order_table(list(pairs)) for _, pairs in by_order]
        if self.curve:
            tables.append(self._curve_table())
        note = (
            f"Tested on {self.test_tokens:,} tokens, {self.unknown / self.test_tokens:.1%} of them unknown. "
            "A difference is real if its 95% interval, from a paired bootstrap over sentences, lies above 0."
        )
        return [*tables[:-1], replace(tables[-1], note=note)]

    def _curve_table(self) -> DisplayTable:
        order, sizes = self.curve[0].order, sorted({trial.training_tokens for trial in self.curve})
        found = {(trial.method, trial.training_tokens): trial.perplexity for trial in self.curve}
        methods = [trial.method for trial in self.trials if trial.order == order]
        return DisplayTable(
            f"Perplexity at order {order}, by training tokens",
            ["method", *(f"{size:,}" for size in sizes)],
            [[method, *(found[method, size] for size in sizes)] for method in methods],
            decimals=dict.fromkeys(range(len(sizes) + 1), 1),
        )

    def plot(self, path: PathName) -> None:
        """Save a PNG or SVG picture."""
        from tallygram.analysis.plots import plot_comparison

        plot_comparison(self.trials, self.curve, path)


def _order_table(trials_and_gaps: list[tuple[Trial, tuple[float, float] | None]]) -> DisplayTable:
    best, _ = trials_and_gaps[0]
    rows = []
    for trial, gap in trials_and_gaps:
        interval, is_real = (f"{gap[0]:,.1f} to {gap[1]:,.1f}", gap[0] > 0) if gap else (None, None)
        rows.append([trial.method, trial.perplexity, trial.seconds, interval, is_real])
    return DisplayTable(
        f"Order {best.order}: {best.ngrams:,} n-grams, {best.bytes / 1e6:,.1f} MB",
        ["method", "perplexity", "CPU\nseconds", "worse than the\nrow above by", "real?"],
        rows,
        decimals={1: 1, 2: 2},
    )
