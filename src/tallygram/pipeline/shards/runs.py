"""Smoothing a shard into sorted runs, and the second shuffle, which merges all runs range by range.

A run has, for each order, histories in sorted order with their back-off weights, and their followers' words
and probabilities.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from tallygram.ngrams.segments import gather, ranges
from tallygram.pipeline.shards.array_file import ArrayFile, writing
from tallygram.pipeline.shards.counting import SHARED, ShardLevels
from tallygram.pipeline.shards.keys import Keys, find, rows_between
from tallygram.pipeline.shards.plan import Plan
from tallygram.runtime.arrays import Mask, WordIds
from tallygram.smoothing.level import Level
from tallygram.smoothing.method import Method
from tallygram.smoothing.smoother import Smoother


def run_path(plan: Plan, shard: int) -> Path:
    return plan.folder / ("shared-run" if shard == SHARED else f"run-{shard}")


@dataclass(frozen=True)
class Smoothing:
    """A Smoother without its array, which the tasks read from a file."""

    method: Method
    has_floor: bool
    cutoffs: tuple[int, ...]
    sample_step: int  # a run keeps one key for every so many rows and histories
    counts_only: bool = False  # the rows' values are their raw counts, for work that needs them all


def smooth_shard(plan: Plan, smoothing: Smoothing, shard: int) -> None:
    """The shared histories go first, and leave their probabilities for the shards to build on."""
    words, levels = ArrayFile(plan.folder / "words"), ShardLevels(plan, shard)
    smoother = Smoother(smoothing.method, words["uniform"], smoothing.has_floor)
    shared = None if shard == SHARED else ArrayFile(run_path(plan, SHARED))
    lower = shared["1.prob"] if shared else smoother.uniform
    with writing(run_path(plan, shard)) as out:
        for order in levels.orders:
            level, keys, word = levels.level(order), levels.array(order, "keys"), levels.array(order, "word")
            value, log_backoff = np.empty(len(word), np.float32), np.zeros(len(keys), np.float32)
            keep_history, keep = np.ones(len(keys), bool), np.ones(len(word), bool)
            if smoothing.cutoffs and len(keys):
                keep_history, keep = _after_cutoffs(plan, level, keys, word, smoothing.cutoffs, words["kept"])
                level, keep = replace(level, keep=keep), keep | (order == 1)  # the words are dropped at the end
            if smoothing.counts_only:
                value = (level.count if level.raw is None else level.raw).astype(np.int64)
            else:
                keep_probs = order < plan.order or not shared
                lower = smoother.smooth_level(level, lower, value, log_backoff, keep_probs)
            if not shared:
                out[f"{order}.prob"] = lower
            elif len((places := levels.shared_rows(order))[0]):
                if order < plan.order and not smoothing.counts_only:
                    lower[places[0]] = shared.mapped(f"{order}.prob")[places[1]]
                here = find(keys, plan.shared_histories(order))
                keep[places[0]], keep_history[here[here >= 0]] = False, False
            starts = level.starts
            del level
            if not keep.all():
                starts = np.append([0], np.cumsum(keep, dtype=starts.dtype))[starts[np.append(keep_history, True)]]
                keys, log_backoff, word, value = (
                    keys[keep_history],
                    log_backoff[keep_history],
                    word[keep],
                    value[keep],
                )
            sampled = (starts[1:] + np.arange(len(keys))).searchsorted(
                np.arange(smoothing.sample_step, len(word) + len(keys), smoothing.sample_step)
            )
            arrays = {"keys": keys, "starts": starts, "log_backoff": log_backoff, "word": word, "value": value}
            for name, array in (arrays | {"samples": keys[sampled]}).items():
                out[f"{order}.{name}"] = array
            del keys, starts, log_backoff, word, value, arrays, array


def _after_cutoffs(
    plan: Plan, level: Level, keys: Keys, words: WordIds, cutoffs: tuple[int, ...], kept_words: Mask
) -> tuple[Mask, Mask]:
    """The histories and the rows that stay."""
    order, raw = level.order, level.count if level.raw is None else level.raw
    keep_history = np.ones(len(keys), bool)
    if order == 1:
        return keep_history, kept_words
    if order > 2:  # a history was seen as often as its followers together
        keep_history = np.add.reduceat(raw, level.starts[:-1], dtype=np.int64) > cutoffs[order - 2]
    for place in () if kept_words.all() else range(order - 1):
        keep_history &= kept_words[plan.code.words_at(keys, place)]
    return keep_history, (raw > cutoffs[order - 1]) & kept_words[words] & np.repeat(keep_history, np.diff(level.starts))


def merge_range(plan: Plan, task: tuple[int, int, Keys | None, Keys | None]) -> Path:
    """The histories of one order from one key up to another, with their followers, in the model's order."""
    order, number, low, high = task
    parts: dict[str, list[np.ndarray]] = {name: [] for name in ("keys", "log_backoff", "sizes", "word", "value")}
    for run in (ArrayFile(run_path(plan, shard)) for shard in range(SHARED, plan.shards)):
        histories = rows_between(run.mapped(f"{order}.keys"), low, high)
        starts = run.read(f"{order}.starts", slice(histories.start, histories.stop + 1))
        parts["sizes"].append(np.diff(starts).astype(np.int32))
        for name in ("keys", "log_backoff"):
            parts[name].append(run.read(f"{order}.{name}", histories))
        for name in ("word", "value"):
            parts[name].append(run.read(f"{order}.{name}", slice(starts[0], starts[-1])))
    ranking = np.argsort(np.concatenate(parts.pop("keys")), kind="stable")  # which merges the sorted runs
    sizes = np.concatenate(parts.pop("sizes"))
    first_rows, sizes = gather(np.cumsum(sizes, dtype=np.int32) - sizes, ranking), gather(sizes, ranking)
    rows, path = ranges(first_rows, sizes), plan.folder / f"part-{order}-{number}"
    with writing(path) as out:
        out["sizes"] = sizes
        for name, places in (("log_backoff", ranking), ("word", rows), ("value", rows)):
            out[name] = gather(np.concatenate(parts.pop(name)), places)
    return path
