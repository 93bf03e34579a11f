"""Running the trials of a comparison, and resampling their results. A *trial* is one method at one order."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from tallygram.analysis.trial import Trial, TrialKey
from tallygram.counting.encoded import EncodedText
from tallygram.learning.learner import learn
from tallygram.ngrams.counts import CountTrie
from tallygram.runtime import parallel, progress
from tallygram.runtime.arrays import Floats, WordIds, matmul
from tallygram.runtime.errors import holding_warnings
from tallygram.scoring.model import Model, engine_of
from tallygram.smoothing.estimate import Estimation, estimate_from_counts
from tallygram.smoothing.method import Method
from tallygram.smoothing.methods.learned import Learned
from tallygram.smoothing.tuning.held_out_text import HeldOutText
from tallygram.smoothing.tuning.tunable import can_tune

_RESAMPLES = 1000  # The number of bootstrap samples.


class Study:
    """Trains models and scores them all on one test text, which is given as word ids with sentence markers."""

    def __init__(self, test: WordIds, start_id: int) -> None:
        self._test, self._starts = test, np.flatnonzero(test == start_id)
        self.sentence_tokens = np.diff(self._starts, append=len(test)) - 1  # The predicted tokens of each sentence.
        self.warnings: set[str] = set()  # The warnings of all the trials, for the caller to give once each.

    def run(
        self, text: EncodedText, methods: dict[str, Method], dev: dict[int, HeldOutText]
    ) -> list[tuple[Trial, Floats]]:
        """Train and test each method at each order, and return the results sorted by order and then by perplexity.

        `methods` maps each label to its method, and `dev` maps each order to the held-out text to tune on. Each result
        is a pair of a `Trial` and an array with the log probability of each test sentence.
        """
        tasks = [(name, order) for order in sorted(dev, reverse=True) for name in methods]
        # Orders that tune on the same text get the same cache, so that its look-ups are done only once.
        caches: dict[int, dict[object, object]] = {id(each): {} for each in dev.values()}
        dev = {order: replace(each, observations=caches[id(each)]) for order, each in dev.items()}
        counts = text.count(max(dev))
        results = []

        def run_trial(task: tuple[str, int]) -> tuple[Trial, Floats]:
            name, order = task
            return self._trial(text, counts.truncated(order), name, methods[name], dev[order])

        # The BLAS limit is global. It is set once here, since concurrent trials would restore it in the wrong order.
        with threadpool_limits(1, "blas"), progress.stage("Comparing", len(tasks)) as advance:
            for result in parallel.stream(run_trial, tasks):
                results.append(result)
                advance(1)
        return sorted(results, key=lambda each: (each[0].order, each[0].perplexity is None, each[0].perplexity or 0))

    def _trial(
        self, text: EncodedText, counts: CountTrie, name: str, method: Method, dev: HeldOutText
    ) -> tuple[Trial, Floats]:
        """Train and test one model on this thread alone. Return the trial, and each test sentence's log probability."""
        tuning = dev if can_tune(method) else None
        started = time.thread_time()
        with parallel.threads(1), holding_warnings(self.warnings):
            if isinstance(method, Learned):
                layout = learn(text, counts.order, method, dev)
            else:
                layout = estimate_from_counts(counts, Estimation(method), tuning)
        seconds = time.thread_time() - started
        model = Model(layout)
        log_probs = np.add.reduceat(engine_of(model).scorer.score_ids(self._test)[0], self._starts)
        with np.errstate(over="ignore"):
            perplexity = float(10 ** (-log_probs.sum() / self.sentence_tokens.sum()))
        trial = Trial(
            method=name,
            order=counts.order,
            training_tokens=counts.tokens,
            perplexity=None if layout.settings.unseen.gives_scores else perplexity,
            ngrams=sum(layout.sizes),
            bytes=sum(array.nbytes for array in (*layout.arrays.values(), *layout.vocabulary.arrays.values())),
            seconds=seconds,
            parameters=model.method or {},
        )
        return trial, log_probs

    def resample(self, results: Sequence[tuple[Trial, Floats]], seed: int) -> dict[TrialKey, Floats]:
        """Return each trial's perplexity on each bootstrap sample of the test sentences.

        All the trials get the same samples, so their differences are paired. A trial with no finite perplexity is left
        out.
        """
        finite = {t.key: log_probs for t, log_probs in results if t.perplexity and math.isfinite(t.perplexity)}
        # The first row has each sentence's number of tokens, and each later row has one trial's log probabilities.
        values = np.array([self.sentence_tokens, *finite.values()])
        random = np.random.default_rng(seed)
        size = len(self.sentence_tokens)
        sums = np.array(
            [matmul(values, np.bincount(random.integers(size, size=size), minlength=size)) for _ in range(_RESAMPLES)]
        ).T
        return dict(zip(finite, 10 ** (-sums[1:] / sums[0]), strict=True))
