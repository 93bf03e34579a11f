"""Making a finished model smaller: a lower order, a vocabulary, and relative-entropy pruning (Stolcke, 1998)."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain

import numpy as np

from tallygram.ngrams.plain import PlainLayout
from tallygram.ngrams.storage.columns import by_block, computed, count_nonzero, for_blocks, spread
from tallygram.ngrams.storage.loops import scatter_max
from tallygram.ngrams.storage.scattered import gather_column, scatter
from tallygram.ngrams.storage.segments import Segments, history_blocks
from tallygram.ngrams.storage.store import Store
from tallygram.runtime import parallel
from tallygram.runtime.arrays import Column, Logs, Mask, linear
from tallygram.runtime.cuts import cut_after
from tallygram.runtime.parallel import blocks
from tallygram.smoothing.cutoffs import too_few_ngrams
from tallygram.text.words.vocabulary import Vocabulary
from tallygram.transforms.normalize import normalize
from tallygram.transforms.stationary import Singles, ngram_probabilities


def with_vocabulary(model: PlainLayout, listed: Vocabulary, store: Store) -> PlainLayout:
    """Without the n-grams that hold other words. Their unigram mass goes to `<unk>`, if that has any."""
    keeps, trie = [listed.ids_of(model.vocabulary) >= 0], model.trie
    for words, children in zip(trie.words[1:], trie.children, strict=True):
        keeps.append(keep := store.zeros(len(words), bool))
        for block in history_blocks(children):
            keep[block.rows] = np.repeat(keeps[-2][block.histories], block.sizes) & keeps[0][words[block.rows]]
            parallel.between_blocks()
    unigrams, unknown = linear(model.log_probs[0]), model.vocabulary.unknown_id
    result = model.selected(keeps, store)
    if unigrams[unknown]:
        result.log_probs[0][result.vocabulary.unknown_id] = math.log10(unigrams[unknown] + unigrams[~keeps[0]].sum())
        result = result.with_settings(unknown_words=model.settings.unknown_words + int(np.count_nonzero(~keeps[0])))
    if not keeps[0].all():
        result = result.with_settings(expected_unknown_rate=None)
    return normalize(result, store)


def with_order(model: PlainLayout, order: int, store: Store) -> PlainLayout:
    """The new top order is the old model's marginal, not its lower order, which may only be meant for backing off."""

    def marginalize(log_probs: Logs, joint: Singles, history: Singles) -> None:
        is_known = (joint.astype(np.float64) > 1e-30) & (history > 1e-30)
        log_probs[is_known] = np.log10(np.minimum(joint.astype(np.float64) / np.maximum(history, 1e-30), 1)[is_known])

    suffixes = model.trie.suffixes(store)
    probs = ngram_probabilities(model, suffixes, store) if order < model.order else []
    result = model.selected([np.broadcast_to(True, size) for size in model.sizes[:order]], store)
    if probs:
        probs[0][model.vocabulary.start_id] *= order > 1  # it is a history, but is never predicted
        history = spread(model.trie.starts(order), probs[order - 2] if order > 1 else np.ones(1))
        for_blocks(marginalize, result.log_probs[-1], probs[order - 1], history)
    return normalize(result, store, suffixes[:order])


def prune_by_entropy(model: PlainLayout, threshold: float | None, max_ngrams: int | None, store: Store) -> PlainLayout:
    """Drop the n-grams whose loss, each taken alone, raises the model's own perplexity least."""
    sizes = model.sizes
    if max_ngrams is not None and max_ngrams < sizes[0]:
        raise too_few_ngrams(max_ngrams, sizes[0])
    keeps = _worth_keeping(_losses(model, store), threshold, max_ngrams and max_ngrams - sizes[0], store)
    return normalize(model.selected([np.ones(sizes[0], bool), *keeps], store), store)


def _worth_keeping(
    losses: Sequence[Singles], threshold: float | None, most_rows: int | None, store: Store
) -> list[Mask]:
    least = -np.inf if threshold is None else math.log1p(threshold)
    keeps = [computed(lambda loss: loss >= least, each) for each in losses]
    if most_rows is not None and sum(map(count_nonzero, keeps)) > most_rows:
        return _largest(losses, most_rows, store)
    return [store.copy(keep, bool) for keep in keeps]


def _losses(model: PlainLayout, store: Store) -> list[Singles]:
    """From the bigrams up. A row's loss is raised to that of any row that needs it as prefix or suffix."""
    trie, suffixes = model.trie, model.trie.suffixes(store)
    history_probs = ngram_probabilities(model, suffixes, store)
    losses = [store.zeros(trie.sizes[-1], np.float32)]
    for order in range(trie.order, 1, -1):
        loss, below = losses[0], store.zeros(trie.sizes[order - 2], np.float32)
        lower = gather_column(model.log_probs[order - 2], suffixes[-1], store)
        work = partial(_raise_losses, model.log_probs[order - 1], lower, history_probs.pop(), loss, below)
        parallel.run(work, history_blocks(trie.starts(order)))
        del lower, work
        scatter(scatter_max, below, [suffixes.pop(), loss], store)
        losses.insert(0, below)
    return losses[1:]


def _raise_losses(
    log_probs: Logs, lower_log_probs: Column, history_probs: Singles, losses: Singles, below: Singles, block: Segments
) -> None:
    """Raise each row's entry to its own loss, and each history's to its followers' largest. A row's own loss is

    P(h) (P(w | h) ln(P(w | h) / (weight' P(w | h'))) + (the mass that h leaves) ln(weight / weight'))
    """
    prob, lower = linear(log_probs[block.rows]), linear(lower_log_probs[block.rows])
    left, left_below = (block.spread(np.maximum(1 - block.sum(each), 1e-12)) for each in (prob, lower))
    new_weight = (left + prob) / (left_below + lower)
    with np.errstate(divide="ignore", invalid="ignore"):
        change = prob * np.log(prob / (new_weight * lower)) + left * np.log(left / (left_below * new_weight))
        loss = (block.spread(history_probs[block.histories]) * change).astype(np.float32)
    np.fmax(losses[block.rows], loss, out=losses[block.rows])
    scatter_max(block.owner, losses[block.rows], below[block.histories])


def _largest(losses: Sequence[Singles], count: int, store: Store) -> list[Mask]:
    """Keep exactly so many rows. Ties go to the lower orders, so a kept row's prefix and suffix are kept too."""

    def negated_blocks() -> Iterator[Singles]:
        return chain.from_iterable(by_block(np.negative, loss) for loss in losses)

    cut = cut_after(negated_blocks, count, np.float32)
    keeps = [store.zeros(len(loss), bool) for loss in losses]
    for keep, loss in zip(keeps, losses, strict=True):
        for block in blocks(len(loss)):
            keep[block] = cut.below(-loss[block])
            parallel.between_blocks()
    return keeps
