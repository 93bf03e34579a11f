"""Learned smoothing from end to end: find classes, grow, fit, work out the values, prune, and check the result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

import numpy as np
from threadpoolctl import threadpool_limits

from tallygram.counting.encoded import EncodedText
from tallygram.learning.batches import Tokens
from tallygram.learning.class_model import ClassModel
from tallygram.learning.clustering import SWEEPS, Neighbours, find_classes
from tallygram.learning.fitting import Function, fit
from tallygram.learning.growing import grow
from tallygram.learning.held_out import LearningText, set_aside
from tallygram.learning.plan import MOST_FITTED_ROWS, LearningPlan
from tallygram.learning.table import NgramList, seen_ngrams
from tallygram.learning.values import records_for
from tallygram.ngrams.counts import CountTrie
from tallygram.ngrams.plain import PlainLayout
from tallygram.ngrams.settings import ModelSettings
from tallygram.ngrams.storage.store import Store
from tallygram.runtime import parallel, progress
from tallygram.runtime.arrays import Floats, WordIds, linear
from tallygram.runtime.errors import holding_warnings, option, warn
from tallygram.runtime.pages import release_freed_memory
from tallygram.smoothing.cutoffs import too_few_ngrams
from tallygram.smoothing.estimate import Estimation, estimate_from_counts, model_settings
from tallygram.smoothing.methods.learned import Learned
from tallygram.smoothing.methods.modified_kneser_ney import ModifiedKneserNey
from tallygram.smoothing.smoothable import CountsInMemory
from tallygram.smoothing.smoother import Smoother
from tallygram.smoothing.tuning.held_out_text import HeldOutText
from tallygram.text.words.vocabulary import Vocabulary
from tallygram.transforms.normalize import normalize
from tallygram.transforms.pruning import prune_by_entropy

_FURTHER_SWEEPS = 2  # for classes that were found on most of the text already
_LEAST_TUNING_TOKENS = 500  # on fewer, the tuned discounts are worse than those of the closed form


def learn(
    text: EncodedText,
    order: int,
    method: Learned,
    dev: HeldOutText | None,
    max_ngrams: int | None = None,
    require_memory: Callable[[int], None] | None = None,
) -> PlainLayout:
    """The learned model, or tuned modified Kneser-Ney if held-out text does not show it to be better.

    `require_memory` is told the bytes that this needs before the long work starts, and may raise an error.
    """
    if max_ngrams is not None and max_ngrams < len(text.vocabulary):
        raise too_few_ngrams(max_ngrams, len(text.vocabulary))
    sizes, words = _sizes(text.count(order))
    plan = LearningPlan.of(method, sizes, len(text.ids), words, max_ngrams)
    if require_memory:
        require_memory(plan.peak_bytes(sizes, len(text.ids)))
    learner = Learner(replace(method, classes=plan.classes), plan, max_ngrams)
    with threadpool_limits(1, "blas"):  # our own threads share the work, in a way that does not change the sums
        return _with_dev(learner, text, dev) if dev else _without_dev(learner, text)


def _sizes(counts: CountTrie) -> tuple[list[int], int]:
    """The n-grams of each order, and the words that were seen, apart from the two markers."""
    return counts.trie.sizes, int(np.count_nonzero(counts.columns[0])) - 2


def _with_dev(learner: "Learner", text: EncodedText, dev: HeldOutText) -> PlainLayout:
    if model := learner.attempt(text, dev):
        return model
    warn(
        "learned smoothing shows no clear gain on the held-out text, so this model is tuned modified Kneser-Ney. "
        "More training text or more held-out text may change that"
    )
    with holding_warnings(set()):  # the attempt has given them
        return learner.kneser_ney(text, ModifiedKneserNey(), dev)


def _without_dev(learner: "Learner", text: EncodedText) -> PlainLayout:
    """Learn on most of the text, and then apply what was learnt to all of it."""
    rest, aside = set_aside(text.ids, text.vocabulary, learner.plan.order)
    method, kind = ModifiedKneserNey(), "modified Kneser-Ney"
    if len(aside) >= _LEAST_TUNING_TOKENS and len(rest) > len(aside):
        with holding_warnings(set()):  # they would speak of a text that the user did not give
            if learner.attempt(text.with_ids(rest), HeldOutText(aside)):
                return learner.apply(text)
        if learner.max_ngrams is None:  # discounts that were tuned after pruning suit only those counts
            method, kind = learner.tuned, "tuned modified Kneser-Ney"
    warn(
        f"learned smoothing shows no clear gain on text set aside from this corpus, so this model is {kind}. "
        f"More training text, or held-out text as {option('dev')}, may change that"
    )
    return learner.kneser_ney(text, method, None)


@dataclass(frozen=True)
class Grown:
    table: NgramList
    settings: ModelSettings
    seen_rows: int


class Learner:
    """Keeps what it has learnt from one text, the classes and the function, to apply to another."""

    def __init__(self, method: Learned, plan: LearningPlan, max_ngrams: int | None) -> None:
        self.method, self.plan, self.max_ngrams = method, plan, max_ngrams
        self.tuned = ModifiedKneserNey()
        self._unseen_mass: float | None = None
        self._classes: Sequence[WordIds] = ()
        self._function: Function

    def attempt(self, text: EncodedText, dev: HeldOutText) -> PlainLayout | None:
        """The learned model, if it beats tuned Kneser-Ney on tokens that only the latter was tuned on."""
        held_out, to_beat = self._baseline(text, dev)
        if not held_out.can_check:
            return None
        grown = self.grow(text)
        self._function = fit(grown.table, _tokens(grown.table, held_out), self.method.epochs, self.method.seed)
        model = self.finish(grown, text.vocabulary, self._function)
        return model if held_out.shows_gain(held_out.scores(model), to_beat) else None

    def apply(self, text: EncodedText) -> PlainLayout:
        # The words that only the set-aside text has were unseen until now, and their share must not go to <unk>.
        self._unseen_mass = _unseen_mass(self.kneser_ney(text, self.tuned, None), text.count(1))
        return self.finish(self.grow(text), text.vocabulary, self._function)

    def kneser_ney(self, text: EncodedText, method: ModifiedKneserNey, dev: HeldOutText | None) -> PlainLayout:
        return estimate_from_counts(text.count(self.plan.order), Estimation(method, max_ngrams=self.max_ngrams), dev)

    def _baseline(self, text: EncodedText, dev: HeldOutText) -> tuple[LearningText, Floats]:
        model, unigrams = self.kneser_ney(text, ModifiedKneserNey(), dev), text.count(1)
        self.tuned = ModifiedKneserNey(**{k: v for k, v in (model.settings.method or {}).items() if k != "name"})
        self._unseen_mass = _unseen_mass(model, unigrams)
        held_out = LearningText.of(dev.ids, unigrams.columns[0], _uniform(unigrams))
        return held_out, held_out.scores(model)

    def grow(self, text: EncodedText) -> Grown:
        plan, unigrams = self.plan, text.count(1)
        frequency = unigrams.columns[0]
        self._find_classes(Neighbours.of(text.count(2)))
        # The class models come first, since counting for them takes far more memory than they keep.
        models = [
            ClassModel.of(text.ids, frequency, classes, plan.class_order(size))
            for size, classes in zip(plan.classes, self._classes, strict=True)
        ]
        release_freed_memory()
        table = NgramList(
            list(seen_ngrams(text.count(plan.order), text.ids)), frequency, _uniform(unigrams), self._unseen_mass
        )
        seen_rows = sum(table.trie.sizes)
        grow(table, models, plan.growth, text.vocabulary.end_id)
        return Grown(table, model_settings(CountsInMemory(unigrams, self.method, False), self.method), seen_rows)

    def _find_classes(self, neighbours: Neighbours) -> None:
        sizes, sweeps = self.plan.classes, _FURTHER_SWEEPS if self._classes else SWEEPS
        tasks = list(zip_longest(sizes, self._classes))[::-1]  # the longest work first
        found = []
        with progress.stage("Finding classes", sum(sizes)) as advance:
            for classes in parallel.stream(lambda task: find_classes(neighbours, task[0], sweeps, task[1]), tasks):
                found.append(classes)
                advance(sizes[-len(found)])
        self._classes = found[::-1]

    def finish(self, grown: Grown, vocabulary: Vocabulary, function: Function) -> PlainLayout:
        release_freed_memory()
        model = PlainLayout(vocabulary, grown.settings, records_for(grown.table, function))
        if sum(model.sizes) > (size := self.max_ngrams or grown.seen_rows):
            return prune_by_entropy(model, None, size, Store())
        return normalize(model, Store())


def _uniform(unigrams: CountTrie) -> Floats:
    is_seen = unigrams.columns[0] > 0
    return Smoother.of(ModifiedKneserNey(), unigrams.vocabulary, unigrams.settings.closed, is_seen).uniform


def _unseen_mass(model: PlainLayout, unigrams: CountTrie) -> float:
    """What the model's unigrams give to the words that were never seen."""
    return float(linear(model.log_probs[0][(unigrams.columns[0] == 0) & (_uniform(unigrams) > 0)]).sum())


def _tokens(table: NgramList, held_out: LearningText) -> Tokens:
    places = held_out.fitted
    while (tokens := Tokens(table, held_out.ids, places)).rows_needed() > MOST_FITTED_ROWS and len(places) > 1:
        places = np.delete(places, slice(None, None, 4))
    return tokens
