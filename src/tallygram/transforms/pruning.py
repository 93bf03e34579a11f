"""Making a finished model smaller: a lower order, a vocabulary, and relative-entropy pruning (Stolcke, 1998)."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from tallygram.ngrams.loops import scatter_max
from tallygram.ngrams.plain import PlainLayout
from tallygram.ngrams.segments import Segments, gather, history_blocks
from tallygram.runtime import parallel
from tallygram.runtime.arrays import Integers, Mask, linear
from tallygram.smoothing.cutoffs import too_few_ngrams
from tallygram.text.vocabulary import Vocabulary
from tallygram.transforms.normalize import normalize
from tallygram.transforms.stationary import Singles, ngram_probabilities


def with_vocabulary(model: PlainLayout, listed: Vocabulary) -> PlainLayout:
    """Without the n-grams that hold other words. Their unigram mass goes to `<unk>`, if that has any."""
    keeps, trie = [listed.ids_of(model.vocabulary) >= 0], model.trie
    for words, children in zip(trie.words[1:], trie.children, strict=True):
        keeps.append(np.repeat(keeps[-1], np.diff(children[:])) & keeps[0][words[:]])
    unigrams, unknown = linear(model.log_probs[0]), model.vocabulary.unknown_id
    result = model.selected(keeps)
    if unigrams[unknown]:
        result.log_probs[0][result.vocabulary.unknown_id] = math.log10(unigrams[unknown] + unigrams[~keeps[0]].sum())
        result = result.with_settings(unknown_words=model.settings.unknown_words + int(np.count_nonzero(~keeps[0])))
    return normalize(result, result.trie.suffixes())


def with_order(model: PlainLayout, order: int) -> PlainLayout:
    """The new top order is the old model's marginal, not its lower order, which may only be meant for backing off."""
    result = model.selected([np.ones(size, bool) for size in model.sizes[:order]])
    if order == model.order:
        return normalize(result, result.trie.suffixes())
    probs = ngram_probabilities(model, model.trie.suffixes())
    joint = probs[order - 1].astype(np.float64)
    if order == 1:
        joint[model.vocabulary.start_id], history = 0, np.ones(1)
    else:
        history = np.repeat(probs[order - 2], np.diff(model.trie.starts(order)[:]))
    is_known = (joint > 1e-30) & (history > 1e-30)
    result.log_probs[-1][is_known] = np.log10(np.minimum(joint / np.maximum(history, 1e-30), 1)[is_known])
    return normalize(result, result.trie.suffixes())


def prune_by_entropy(model: PlainLayout, threshold: float | None, max_ngrams: int | None) -> PlainLayout:
    """Drop the n-grams whose loss, each taken alone, raises the model's own perplexity least."""
    sizes = model.sizes
    if max_ngrams is not None and max_ngrams < sizes[0]:
        raise too_few_ngrams(max_ngrams, sizes[0])
    result = model.selected(
        [np.ones(sizes[0], bool), *_worth_keeping(_losses(model), threshold, max_ngrams and max_ngrams - sizes[0])]
    )
    return normalize(result, result.trie.suffixes())


def _worth_keeping(losses: Sequence[Singles], threshold: float | None, most_rows: int | None) -> list[Mask]:
    keeps = [loss >= (-np.inf if threshold is None else math.log1p(threshold)) for loss in losses]
    is_too_many = most_rows is not None and sum(map(np.count_nonzero, keeps)) > most_rows
    return _largest(losses, most_rows or 0) if is_too_many else keeps


def _losses(model: PlainLayout) -> list[Singles]:
    """From the bigrams up. A row's loss is raised to that of any row that needs it as prefix or suffix."""
    trie, suffixes = model.trie, model.trie.suffixes()
    history_probs = ngram_probabilities(model, suffixes)
    losses = [np.zeros(size, np.float32) for size in trie.sizes]
    for order in range(trie.order, 1, -1):
        parts, loss, below = list(history_blocks(trie.starts(order))), losses[order - 1], losses[order - 2]
        work = partial(_block_losses, model, order, history_probs.pop(), suffixes[order - 1])
        for block, own_loss in zip(parts, parallel.stream(work, parts), strict=True):
            np.fmax(loss[block.rows], own_loss, out=loss[block.rows])
            scatter_max(suffixes[order - 1][block.rows], loss[block.rows], below)
            scatter_max(block.owner, loss[block.rows], below[block.histories])
    return losses[1:]


def _block_losses(
    model: PlainLayout, order: int, history_probs: Singles, suffixes: Integers, block: Segments
) -> Singles:
    """P(h) (P(w | h) ln(P(w | h) / (weight' P(w | h'))) + (the mass that h leaves) ln(weight / weight'))"""
    prob = linear(model.log_probs[order - 1][block.rows])
    lower = linear(gather(model.log_probs[order - 2], suffixes[block.rows]))
    left, left_below = (block.spread(np.maximum(1 - block.sum(each), 1e-12)) for each in (prob, lower))
    new_weight = (left + prob) / (left_below + lower)
    with np.errstate(divide="ignore", invalid="ignore"):
        change = prob * np.log(prob / (new_weight * lower)) + left * np.log(left / (left_below * new_weight))
        loss: Singles = (block.spread(history_probs[block.histories]) * change).astype(np.float32)
    return loss


def _largest(losses: Sequence[Singles], count: int) -> list[Mask]:
    """Exactly so many rows. Ties go to the lower orders, so a kept row's prefix and suffix are kept too."""
    joined = np.concatenate(losses)
    joined.partition(len(joined) - count - 1)
    bar = joined[len(joined) - count - 1]
    keeps = [loss > bar for loss in losses]
    for keep, loss in zip(keeps, losses, strict=True):
        keep[np.flatnonzero(loss == bar)[: count - sum(map(np.count_nonzero, keeps))]] = True
    return keeps
