"""The result of comparing smoothing methods, in the manner of Chen and Goodman's study (1998)."""

from dataclasses import dataclass, field, replace
from itertools import groupby

import numpy as np

from tallygram.analysis.trial import Trial, TrialKey
from tallygram.io.files import PathName
from tallygram.runtime.arrays import Floats
from tallygram.runtime.display import DisplayTable, Report
from tallygram.runtime.errors import UsageError
from tallygram.runtime.public import shows_only


@shows_only("trials", "curve", "test_tokens", "unknown", "difference", "gaps", "tables", "plot")
@dataclass(frozen=True)
class Comparison(Report):
    """The perplexities of several methods and orders on one test text, as `compare` returns them.

    Print it to see a table for each order.

    Attributes:
        trials: A `Trial` for each method and order, sorted by order and then by perplexity, lowest first.
        curve: The trials of the highest order on growing fractions of the training text. It is empty unless `compare`
            was given `curve=True`.
        test_tokens: The number of predicted tokens in the test text, including each `</s>`.
        unknown: The number of those tokens that are not in the vocabulary.

    Example:
        >>> import tallygram as tg
        >>> text = ["the cat sat", "the cat ate", "the dog sat"]
        >>> methods = [tg.AddK(k=1), tg.WittenBell()]
        >>> result = tg.compare(text, dev=["the dog ate"], test=["the cat sat"], methods=methods, orders=[2])
        >>> best, worst = result.trials
        >>> best.method
        'witten-bell'
        >>> low, high = result.difference(worst, best)
        >>> low > 0
        True
    """

    trials: list[Trial]
    curve: list[Trial]
    test_tokens: int
    unknown: int
    resampled: dict[TrialKey, Floats] = field(repr=False)  # Each trial's perplexity on each bootstrap sample.

    def difference(self, first: Trial, second: Trial) -> tuple[float, float]:
        """Estimate how much two trials' perplexities differ, by a paired bootstrap over the test sentences.

        Args:
            first: A trial from `trials` or `curve`.
            second: The trial to compare it with.

        Returns:
            The two ends of a 95% confidence interval for the first perplexity minus the second. If the interval
                includes 0, the difference may be chance.

        Raises:
            UsageError: If either trial has no finite perplexity.
        """
        if first.key not in self.resampled or second.key not in self.resampled:
            raise UsageError("only finite perplexities can be compared")
        low, high = np.percentile(self.resampled[first.key] - self.resampled[second.key], [2.5, 97.5]).tolist()
        return low, high

    def gaps(self) -> list[tuple[float, float] | None]:
        """Compare each trial with the next better trial of the same order.

        Returns:
            For each item of `trials`, its `difference` from the item before it. That is None for the best trial of
            each order, and for a trial with no finite perplexity.
        """
        gaps: list[tuple[float, float] | None] = []
        for better, trial in zip([None, *self.trials], self.trials, strict=False):
            if better and better.order == trial.order and trial.key in self.resampled:
                gaps.append(self.difference(trial, better))
            else:
                gaps.append(None)
        return gaps

    def tables(self) -> list[DisplayTable]:
        """Return the tables that printing shows: one for each order, and one for the curve if there is one."""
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
        """Return a table with a row for each method and a column for each size of training text."""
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
        """Save a chart of each method's perplexity by order and, if there is a curve, by training size.

        Args:
            path: The file to write, whose name ends in `.png` or `.svg`.

        Raises:
            UsageError: If the name has another ending, or if matplotlib is not installed.
        """
        from tallygram.analysis.plots import plot_comparison

        plot_comparison(self.trials, self.curve, path)


def _order_table(trials_and_gaps: list[tuple[Trial, tuple[float, float] | None]]) -> DisplayTable:
    """Return the table of one order's trials.

    Each trial comes with a confidence interval for the difference between its perplexity and the next better trial's,
    or with None if there is no such interval.
    """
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
