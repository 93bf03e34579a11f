"""Gathering what the shards' counts say about a held-out text, into just what counts in memory would give."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tallygram.ngrams.search import find_followers
from tallygram.ngrams.storage.store import Store
from tallygram.pipeline.runners import Runner
from tallygram.pipeline.shards.counting import SHARED, ShardOrder, shared_places
from tallygram.pipeline.shards.keys import Keys, find
from tallygram.pipeline.shards.plan import ShardPlan
from tallygram.runtime.arrays import Floats, Integers, WordIds
from tallygram.smoothing.level import Level
from tallygram.smoothing.smoother import Smoother
from tallygram.smoothing.tuning.held_out import (
    HeldOutCounts,
    Observed,
    Summarize,
    observe_level,
    tokens_to_tune_on,
    without_itself,
)
from tallygram.smoothing.tuning.held_out_text import HeldOutText


@dataclass(frozen=True)
class HeldOutQuery:
    """Scratch record: the held-out tokens, as one order sees them."""

    keys: Keys  # of their distinct histories
    histories: Integers  # for each token, its history's place among those, or -1 if none fits into its sentence
    words: WordIds


@dataclass(frozen=True)
class _ShardAnswer:
    """What one order of one shard knows."""

    tokens: Integers  # those whose history it has
    histories: Integers  # the places of those histories in `HeldOutQuery.keys`
    observed: Observed


def observe_shards(
    plan: ShardPlan, text: HeldOutText, smoother: Smoother, summarize: Summarize, runner: Runner
) -> HeldOutCounts:
    unigrams = plan.scratch.read(ShardOrder, SHARED, 1).count
    places, longest = tokens_to_tune_on(text.ids, plan.start_id, plan.order, smoother, unigrams)
    words, orders = text.ids[places], []
    for order in range(1, plan.order + 1):
        keys, histories = np.zeros(1, "S1"), np.where(longest >= order, 0, -1)
        if order > 1:
            fitting = places[longest >= order]
            keys = plan.code.pack([text.ids[fitting - back] for back in range(order - 1, 0, -1)])
            keys, histories[longest >= order] = np.unique(keys, return_inverse=True)
        plan.scratch.write(HeldOutQuery(keys, histories, words), order)
        work = partial(_answer, plan, order, summarize, smoother.method.backoff, smoother.vocabulary_size)
        observed = _joined(list(runner.map(work, range(SHARED, plan.shards if order > 1 else 0))), histories)
        if text.is_counted:
            observed = without_itself(observed, observed.history * plan.vocabulary_size + words)
        orders.append(observed)
    return HeldOutCounts(orders, longest, smoother.vocabulary_size, smoother.has_floor)


def _answer(
    plan: ShardPlan, order: int, summarize: Summarize, is_backoff: bool, vocabulary_size: int, shard: int
) -> _ShardAnswer:
    asked, rows = plan.scratch.read(HeldOutQuery, order), plan.scratch.read(ShardOrder, shard, order)
    found = find(rows.keys, asked.keys)
    if shard != SHARED:
        found[find(plan.shared_histories(order), asked.keys) >= 0] = -1
    histories = np.append(found, [-1])[asked.histories]
    tokens = np.flatnonzero(histories >= 0)
    token_rows = np.empty_like(tokens)
    find_followers(rows.word, rows.starts, histories[tokens], asked.words[tokens], token_rows)
    lower = _with_shared_counts(plan, shard, order - 1) if order > 1 and is_backoff else None
    observed = observe_level(
        rows.level(order), lower, histories[tokens], token_rows, summarize, vocabulary_size, Store()
    )
    return _ShardAnswer(tokens, np.flatnonzero(found >= 0), observed)


def _with_shared_counts(plan: ShardPlan, shard: int, order: int) -> Level:
    shared = plan.scratch.read(ShardOrder, SHARED, order).level(order)
    if shard == SHARED or order == 1:
        return shared
    level, (rows, places) = plan.scratch.read(ShardOrder, shard, order).level(order), shared_places(plan, shard, order)
    count = level.count.astype(np.int64)
    count[rows] = shared.count[places]
    return replace(level, count=count)


def _joined(answers: list[_ShardAnswer], asked: Integers) -> Observed:
    found = np.sort(np.concatenate([answer.histories for answer in answers]))
    number = np.zeros(asked.max() + 2, np.int64)  # 0 for a history that no shard has
    number[found] = np.arange(1, len(found) + 1)

    def per_history(values: Floats) -> Floats:
        return np.zeros((len(found) + 1, *values.shape[1:]))

    like = answers[0].observed
    suffix_summary = None if like.suffix_summary is None else per_history(like.suffix_summary)
    count, raw = np.zeros((2, len(asked)))
    whole = Observed(number[asked], count, raw, per_history(like.total), per_history(like.summary), suffix_summary)
    for answer in answers:
        part, numbers = answer.observed, number[answer.histories]
        count[answer.tokens], raw[answer.tokens] = part.count, part.raw
        whole.total[numbers], whole.summary[numbers] = part.total[1:], part.summary[1:]
        if suffix_summary is not None and part.suffix_summary is not None:
            suffix_summary[numbers] = part.suffix_summary[1:]
    return whole
