"""Gathering what the shards' counts say about a held-out text, into just what counts in memory would give."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from tallygram.ngrams.search import find_followers
from tallygram.pipeline.runners import Runner
from tallygram.pipeline.shards.array_file import ArrayFile, writing
from tallygram.pipeline.shards.counting import SHARED, ShardLevels
from tallygram.pipeline.shards.keys import find
from tallygram.pipeline.shards.plan import Plan
from tallygram.runtime.arrays import Floats, Integers
from tallygram.smoothing.method import Method
from tallygram.smoothing.smoother import Smoother
from tallygram.smoothing.tuning.held_out import HeldOut, Observed, observe_level, tokens_to_tune_on, without_itself
from tallygram.smoothing.tuning.held_out_text import HeldOutText


def observe_shards(plan: Plan, text: HeldOutText, smoother: Smoother, runner: Runner) -> HeldOut:
    unigrams = ShardLevels(plan, SHARED).array(1, "count")
    places, longest = tokens_to_tune_on(text.ids, plan.start_id, plan.order, smoother, unigrams)
    words, numbers = text.ids[places], {1: np.zeros(len(places), np.int64)}  # each token's history, or -1
    with writing(plan.folder / "held-out") as out:
        out["words"], out["1.histories"], out["1.keys"] = words, numbers[1], np.zeros(1, "S1")
        for order in range(2, plan.order + 1):
            fitting = places[longest >= order]
            keys = plan.code.pack([text.ids[fitting - back] for back in range(order - 1, 0, -1)])
            numbers[order] = np.full(len(places), -1)
            out[f"{order}.keys"], numbers[order][longest >= order] = np.unique(keys, return_inverse=True)
            out[f"{order}.histories"] = numbers[order]
    shards = range(SHARED, plan.shards)
    work = partial(_observe_shard, plan, smoother.method, smoother.vocabulary_size)
    files = [ArrayFile(path) for path in runner.map(work, shards)]
    orders = [_joined(files, order, numbers[order]) for order in numbers]
    if text.is_counted:
        orders = [without_itself(each, each.history * plan.vocabulary_size + words) for each in orders]
    return HeldOut(orders, longest, smoother.vocabulary_size, smoother.has_floor)


def _observe_shard(plan: Plan, method: Method, vocabulary_size: int, shard: int) -> Path:
    levels, asked = ShardLevels(plan, shard), ArrayFile(plan.folder / "held-out")
    path, words = plan.folder / f"held-out-{shard}", asked["words"]
    with writing(path) as out:
        for order in levels.orders:
            keys, level = asked[f"{order}.keys"], levels.level(order)
            found = find(levels.array(order, "keys"), keys)
            if shard != SHARED:
                found[find(plan.shared_histories(order), keys) >= 0] = -1
            histories = np.append(found, [-1])[asked[f"{order}.histories"]]
            tokens = np.flatnonzero(histories >= 0)
            rows = np.empty_like(tokens)
            find_followers(levels.array(order, "word"), level.starts, histories[tokens], words[tokens], rows)
            lower = levels.level(order - 1, with_shared_counts=True) if order > 1 and method.backs_off else None
            observed = observe_level(level, lower, histories[tokens], rows, method, vocabulary_size)
            out[f"{order}.tokens"], out[f"{order}.found"] = tokens, np.flatnonzero(found >= 0)
            out[f"{order}.count"], out[f"{order}.raw"], out[f"{order}.total"] = (
                observed.count,
                observed.raw,
                observed.total,
            )
            out[f"{order}.summary"] = observed.summary
            if observed.suffix_summary is not None:
                out[f"{order}.suffix_summary"] = observed.suffix_summary
    return path


def _joined(files: list[ArrayFile], order: int, asked: Integers) -> Observed:
    files = [file for file in files if f"{order}.found" in file]
    found = np.sort(np.concatenate([file[f"{order}.found"] for file in files]))
    number = np.zeros(asked.max() + 2, np.int64)  # 0 for a history that no shard has
    number[found] = np.arange(1, len(found) + 1)

    def arrays(name: str) -> Iterator[np.ndarray]:
        return (file[f"{order}.{name}"] for file in files)

    def for_tokens(name: str) -> Floats:
        values = np.zeros(len(asked))
        for tokens, part in zip(arrays("tokens"), arrays(name), strict=True):
            values[tokens] = part
        return values

    def for_histories(name: str) -> Floats:
        width = files[0].length(f"{order}.{name}") // files[0].length(f"{order}.total")
        values = np.zeros((len(found) + 1, width))
        for here, part in zip(arrays("found"), arrays(name), strict=True):
            values[number[here]] = part.reshape(-1, width)[1:]
        return values

    suffix_summary = for_histories("suffix_summary") if f"{order}.suffix_summary" in files[0] else None
    total = for_histories("total")[:, 0]
    return Observed(
        number[asked], for_tokens("count"), for_tokens("raw"), total, for_histories("summary"), suffix_summary
    )
