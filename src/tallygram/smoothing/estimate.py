"""The estimation driver: prune to a size, tune, fit, apply cut-offs and smooth, wherever the counts are."""

from dataclasses import dataclass, replace
from typing import TypeVar

from tallygram.ngrams.counts import CountTrie
from tallygram.ngrams.plain import PlainLayout
from tallygram.ngrams.select import warn_if_little_is_left
from tallygram.ngrams.settings import ModelSettings
from tallygram.ngrams.sink import Sink
from tallygram.ngrams.storage.store import Store
from tallygram.runtime.errors import InputError, UsageError, option
from tallygram.smoothing.cutoffs import Cutoffs, too_few_ngrams
from tallygram.smoothing.method import Method, SampledMethod, describe_method
from tallygram.smoothing.methods.learned import Learned
from tallygram.smoothing.size_pruning import SizePruner, prunes_from_counts
from tallygram.smoothing.smoothable import CountsInMemory, SmoothableCounts
from tallygram.smoothing.smoother import Smoother
from tallygram.smoothing.tuning.held_out import warn_if_trained_on
from tallygram.smoothing.tuning.held_out_text import HeldOutText
from tallygram.smoothing.tuning.tunable import TunableMethod, can_tune, must_tune
from tallygram.text.tokenizing.tokenizer import Tokenizer
from tallygram.text.unknown_rate import expected_unknown_rate

AnyCounts = TypeVar("AnyCounts", bound=SmoothableCounts)


@dataclass(frozen=True)
class Estimation:
    """How counts are to become a model."""

    method: Method
    cutoffs: Cutoffs | None = None
    max_ngrams: int | None = None


def check_method(method: Method, order: int | None, has_dev: bool, from_counts: bool = False) -> None:
    """All that can be refused before any long work."""
    if order is not None:
        method.check(order)
    if isinstance(method, Learned):
        if from_counts:
            raise method.needs_text()
        return
    if from_counts and must_tune(method) and not has_dev:
        raise UsageError(
            f"{method.name} needs held-out text when it starts from counts: give {option('dev')}, or its weights"
        )
    if has_dev and not can_tune(method):
        raise UsageError(f"{method.name} has no parameter left to tune, so it has no use for {option('dev')}")


def estimate_layout(
    source: SmoothableCounts, estimation: Estimation, dev: HeldOutText | None, sink: Sink | None = None
) -> PlainLayout:
    """Smooth the counts into the sink, or into the source's default sink, and return the model.

    The model exceeds `max_ngrams` if its method cannot be pruned from the counts. The caller must then prune it.
    """
    source, smoother = fit(source, estimation, dev)
    method, cutoffs = smoother.method, estimation.cutoffs
    if cutoffs:
        smoother = smoother.over(source.cut_off(cutoffs))
    smoother = replace(smoother, uniform=method.below_unigrams(smoother.uniform, source.vocabulary.unknown_id))
    model = source.smooth(smoother, model_settings(source, method), sink or source.default_sink())
    if cutoffs:
        warn_if_little_is_left(source.sizes, model.sizes, cutoffs.asked_by)
    return model


def estimate_from_counts(
    counts: CountTrie, estimation: Estimation, dev: HeldOutText | None = None, store: Store | None = None
) -> PlainLayout:
    """Do `estimate_layout` for counts that are held as one trie."""
    source = CountsInMemory(counts, estimation.method, keep_raw=bool(dev), store=store)
    del counts  # The source frees each order as it goes, unless the caller keeps the counts.
    return estimate_layout(source, estimation, dev)


def model_settings(source: SmoothableCounts, method: Method) -> ModelSettings:
    return ModelSettings(
        tokenizer=source.settings.tokenizer,
        unk=source.settings.unk,
        method=describe_method(method),
        unseen=method.unseen_rule,
        training_words=source.tokens - int(source.unigrams[source.vocabulary.end_id]),
        unknown_words=source.settings.mapped.unknown_words(source.unigrams[source.vocabulary.unknown_id]),
        expected_unknown_rate=_expected_unknown_rate(source),
    )


def _expected_unknown_rate(source: SmoothableCounts) -> float | None:
    if source.settings.cut_off:  # the words that were seen once are gone
        return None
    return expected_unknown_rate(source.unigrams, source.vocabulary, source.settings.mapped.tokens)


def fit(
    source: AnyCounts, estimation: Estimation, dev: HeldOutText | None
) -> tuple[AnyCounts | CountsInMemory, Smoother]:
    """The counts that are left to smooth, and a smoother whose method has all its parameters set."""
    method, max_ngrams, vocabulary = estimation.method, estimation.max_ngrams, source.vocabulary
    if source.settings.cut_off and (lacking := method.lacks_after_cutoffs(dev is not None)):
        raise InputError(
            f"{method.name} cannot be estimated from these counts: cut-offs have removed their rare n-grams, and it "
            f"needs {lacking}. Use stupid-backoff, jelinek-mercer, or absolute-discounting with a given discount"
        )
    if max_ngrams is not None and max_ngrams < len(vocabulary):
        raise too_few_ngrams(max_ngrams, len(vocabulary))
    if dev and dev.unknown_rate:
        dev.unknown_rate.check(vocabulary, source.settings.tokenizer or Tokenizer(), _expected_unknown_rate(source))
    smoother = Smoother.of(method, vocabulary, source.settings.closed, source.is_seen)
    left: AnyCounts | CountsInMemory = source
    if max_ngrams is not None and max_ngrams < sum(source.sizes) and prunes_from_counts(method):
        left, unpruned_method = _pruned(source, smoother, max_ngrams)
        method = method if dev else unpruned_method
    if not left.statistics[0][1:].any():
        raise InputError(f"{method.name} has nothing to estimate the unigrams from in these counts")
    if dev and isinstance(method, TunableMethod):
        held_out = left.observe(dev, smoother, method.summarize)
        if not dev.is_counted:  # text that was set aside cannot be the wrong file
            warn_if_trained_on(held_out, left.statistics[-1], source.tokens)
        method = method.tune(held_out, left.statistics)
    method = method.fit(left.statistics)
    if isinstance(method, SampledMethod) and isinstance(left, CountsInMemory):
        method, left.levels = method.resample(left.levels, smoother.uniform)
    return left, replace(smoother, method=method)


def _pruned(source: SmoothableCounts, smoother: Smoother, max_ngrams: int) -> tuple[CountsInMemory, Method]:
    """The counts that stay, and the method as it was fitted to all of them."""
    pruner = SizePruner(*source.as_trie(smoother), smoother)
    counts, levels = pruner.prune(max_ngrams)
    pruned = CountsInMemory(counts, smoother.method, keep_raw=True)
    pruned.levels, pruned.statistics = levels, pruner.statistics
    return pruned, pruner.method
