"""Training in shards: the order of the stages, their sizes, and what an earlier run lets us skip."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tallygram.ngrams.layout import ModelColumns, rows_of
from tallygram.ngrams.select import warn_if_little_is_left
from tallygram.pipeline.needs import largest_stage, word_list_bytes
from tallygram.pipeline.recipe import Recipe
from tallygram.pipeline.runners import LocalRunner, Runner
from tallygram.pipeline.shards.array_file import ArrayFile, is_whole, writing
from tallygram.pipeline.shards.assembly import assemble
from tallygram.pipeline.shards.column_files import indexed, write_records
from tallygram.pipeline.shards.counting import (
    SHARED,
    ShardLevels,
    count_shard,
    join_shared,
    levels_path,
    summed_statistics,
)
from tallygram.pipeline.shards.keys import KeyCode
from tallygram.pipeline.shards.mapped_counts import CountColumnsWriter, MappedStore
from tallygram.pipeline.shards.observing import observe_shards
from tallygram.pipeline.shards.plan import SAMPLES_PER_SHARD, SLACK, Plan, choose_splitters, survey
from tallygram.pipeline.shards.runs import Smoothing, run_path, smooth_shard
from tallygram.pipeline.shards.scratch import Scratch
from tallygram.pipeline.shards.shuffle import route_chunk, windows_path
from tallygram.pipeline.shards.spill import Chunk, Spilled, require_tables_to_fit, settle_vocabulary
from tallygram.runtime import parallel, progress
from tallygram.runtime.arrays import Mask, id_type
from tallygram.runtime.budget import Budget, spelling_bytes, vocabulary_bytes
from tallygram.smoothing.estimate import fit
from tallygram.smoothing.smoother import Smoother
from tallygram.smoothing.tuning.held_out import tuned
from tallygram.smoothing.tuning.held_out_text import HeldOutText, Sampler

# Where memory allows more, shards are no larger than this until there are _MANY_SHARDS: they sort in the cache.
SHARD_TOKENS = 3_000_000
_MANY_SHARDS = 200
_MOST_TOKENS = 200_000_000


class ShardedTraining:
    def __init__(
        self,
        recipe: Recipe,
        spilled: list[Spilled],
        scratch: Scratch,
        budget: Budget,
        cluster: Runner | None = None,
    ) -> None:
        self._recipe, self._scratch = recipe, scratch
        require_tables_to_fit(spilled, budget, parallel.thread_count())
        self._chunks = [chunk for part in spilled for chunk in part.chunks]
        self._tokens = sum(chunk.tokens for chunk in self._chunks)
        vocabulary, self._mapped = settle_vocabulary(spilled, recipe.reading)
        self._vocabulary = vocabulary
        self._sampler = Sampler.of(vocabulary, recipe.order, None if recipe.dev else self._tokens)
        self._held_out = HeldOutText(self._sampler.sample(recipe.dev.ids(vocabulary))) if recipe.dev else None
        self._tunes = bool(recipe.dev) or recipe.method.must_tune
        tuning_tokens = len(self._held_out.ids) if self._held_out else self._sampler.tokens
        needed, purpose = largest_stage(recipe, self._tokens, tuning_tokens)
        budget = replace(budget, needed_later=needed).beside(spelling_bytes(len(vocabulary.text)))
        if not budget.fits(listed := word_list_bytes(recipe), parallel.thread_count()):
            raise budget.refusal("a vocabulary of all the listed words", listed + vocabulary_bytes(len(vocabulary), 0))
        self._room = budget.room(len(vocabulary), parallel.thread_count())
        budget.room(len(vocabulary), parallel.thread_count(), needed, purpose)
        self._runner = runner = cluster or LocalRunner(budget)

        # Bytes for each token of a shard and for each row of a range, if no two n-grams are alike.
        key = KeyCode(len(vocabulary)).width * (recipe.order - 1)
        task_bytes = runner.task_bytes(len(vocabulary))
        fitting = int(task_bytes / (SLACK * (4 * recipe.order + 2 * key + 70)))
        self._shard_tokens = max(
            1, min(fitting, max(SHARD_TOKENS, self._tokens // _MANY_SHARDS), _MOST_TOKENS // recipe.order)
        )
        self._range_rows = max(1, min(task_bytes // (2 * key + 50), self._shard_tokens))
        window = recipe.order * id_type(len(vocabulary)).itemsize
        self._window_bytes = window * self._tokens
        scratch.needed = self._tokens * (4 + window + (recipe.order - 1) * (key // 2 + 30))

    def run(self) -> ModelColumns:
        recipe, vocabulary, scratch = self._recipe, self._vocabulary, self._scratch
        plan = self._plan()
        shards = range(plan.shards)
        keep_raw = recipe.method.needs_raw_too(self._tunes or bool(recipe.cutoffs) or bool(recipe.max_ngrams))
        scratch.is_resumable = True

        if not all(is_whole(levels_path(plan, shard)) for shard in shards):
            count = partial(count_shard, plan, self._route(plan), recipe.method, keep_raw)
            self._stage("Counting", count, [shard for shard in shards if not is_whole(levels_path(plan, shard))])
        scratch.remove("routed", "windows-*", "text-*")
        join_shared(plan, recipe.method, keep_raw)

        raw = ShardLevels(plan, SHARED).array(1, "raw")
        kept = recipe.cutoffs.kept_words(vocabulary, raw) if recipe.cutoffs else np.ones(len(raw), bool)
        statistics = summed_statistics(plan)
        smoother = Smoother.of(recipe.method, vocabulary, recipe.reading.rules.closed, raw > 0)
        if recipe.max_ngrams and recipe.max_ngrams < len(vocabulary) + sum(n[1:].sum() for n in statistics[1:]):
            return self._pruned(plan, smoother, raw > 0)
        method = recipe.method
        if self._held_out:
            held_out = observe_shards(plan, self._held_out, smoother, self._runner)
            method = tuned(method, held_out, statistics, None if self._held_out.is_counted else int(raw.sum()))
            del held_out
        smoother = smoother.finished(method.fit(statistics), kept)
        method = smoother.method
        records = self._assemble(
            plan,
            smoother,
            kept,
            raw > 0,
            lambda order, _, rows, followers: write_records(plan.folder, order, rows, followers),
        )
        unknown_words = self._mapped.unknown_words(raw[vocabulary.unknown_id])
        if recipe.cutoffs:
            before = [len(vocabulary), *(int(n[1:].sum()) for n in statistics[1:])]
            warn_if_little_is_left(before, [len(rows_of(each)) for each in records], recipe.cutoffs.option)
            vocabulary = vocabulary.subset(np.flatnonzero(kept))
        settings = {"tokenizer": recipe.reading.tokenizer, "unk": recipe.reading.unk, "unseen": method.unseen_rule}
        return indexed(
            plan.folder,
            vocabulary,
            records,
            self._room // 2,
            parallel.thread_count(),
            method=method.description(),
            unknown_words=unknown_words,
            **settings,
        )

    def _pruned(self, plan: Plan, smoother: Smoother, seen: Mask) -> ModelColumns:
        """Pruning to a size is not local to a shard, so it works on all the counts, in mapped files."""
        recipe, threads = self._recipe, parallel.thread_count()
        store = MappedStore(plan.folder, self._room // (4 * threads))
        with store.blocks:
            writer = CountColumnsWriter(store)
            self._assemble(plan, smoother, np.ones(len(seen), bool), seen, writer.write, counts_only=True)
            counts = replace(writer.counts(self._vocabulary, recipe.reading), mapped=self._mapped)
            fitted = fit(counts, recipe.method, self._held_out, max_ngrams=recipe.max_ngrams, store=store)
        return fitted.columns()

    def _assemble(
        self,
        plan: Plan,
        smoother: Smoother,
        kept: Mask,
        seen: Mask,
        write: Callable[..., Any],
        counts_only: bool = False,
    ) -> list[Any]:
        with writing(plan.folder / "words") as out:
            out["uniform"], out["kept"] = smoother.uniform, kept
        cutoffs = self._recipe.cutoffs.counts if self._recipe.cutoffs else ()
        method, step = smoother.method, max(1, self._range_rows // (4 * plan.shards))
        self._forget_unless_made_for(
            "run-*", "smoothing", [method.description(), step, counts_only, cutoffs, np.packbits(kept).tobytes()]
        )
        smooth = partial(smooth_shard, plan, Smoothing(method, smoother.has_floor, cutoffs, step, counts_only))
        smooth(SHARED)
        self._stage("Estimating", smooth, [each for each in range(plan.shards) if not is_whole(run_path(plan, each))])
        samples = max(1, self._range_rows // step)
        written = assemble(plan, kept, seen, method.unseen_rule.factor, samples, self._runner, write)
        self._scratch.remove("part-*")
        return written

    def _plan(self) -> Plan:
        """An earlier run's plan, with its files, if that had the same words and text; else a new one."""
        vocabulary, order, folder = self._vocabulary, self._recipe.order, self._scratch.folder
        shards = -(-self._tokens // self._shard_tokens)
        sets_aside = self._tunes and not self._held_out
        rate = min(1.0, shards * SAMPLES_PER_SHARD / self._tokens)
        work = partial(
            survey, order, vocabulary.start_id, vocabulary.end_id, rate, self._sampler if sets_aside else None
        )
        digests, samples = zip(*self._stage("Planning", work, self._chunks), strict=True)
        if sets_aside:
            parts = (ArrayFile(Path(f"{chunk.path}.aside"))["ids"] for chunk in self._chunks)
            self._held_out = HeldOutText(self._sampler.sample(parts), is_counted=True)

        made_for = [sum(digests), vocabulary.digest(), self._shard_tokens]
        if not self._forget_unless_made_for("[!t]*", "text", made_for) or not is_whole(folder / "plan"):
            self._scratch.remove("levels-*", "routed", "run-*")
            with writing(folder / "plan") as out:
                out["splitters"] = choose_splitters(np.concatenate(samples), shards)
        splitters = ArrayFile(folder / "plan")["splitters"].reshape(-1, order)
        return Plan(folder, order, len(vocabulary), vocabulary.start_id, vocabulary.end_id, splitters)

    def _route(self, plan: Plan) -> int:
        """Returns the number of files. Each run cuts the text its own way, so earlier files count all or none."""
        marker = plan.folder / "routed"
        if is_whole(marker):
            files = int(ArrayFile(marker).notes["files"])
            if all(is_whole(windows_path(plan, number)) for number in range(files)):
                return files
        self._scratch.remove("routed", "windows-*", "levels-*", "run-*")
        self._scratch.require_free(self._window_bytes)
        self._stage("Shuffling", partial(route_chunk, plan, self._shard_tokens), list(enumerate(self._chunks)))
        with writing(marker) as out:
            out.notes["files"] = len(self._chunks)
        return len(self._chunks)

    def _forget_unless_made_for(self, pattern: str, name: str, purpose: object) -> bool:
        """Remove the files that match, unless they were made for the same purpose. Says whether they were."""
        path = self._scratch.folder / f"made-for-{name}"
        if is_whole(path) and ArrayFile(path).notes["purpose"] == repr(purpose):
            return True
        path.unlink(missing_ok=True)
        self._scratch.remove(pattern)
        with writing(path) as out:
            out.notes["purpose"] = repr(purpose)
        return False

    def _stage(
        self, name: str, work: Callable[[Any], Any], items: Sequence[int | Chunk | tuple[int, Chunk]]
    ) -> list[Any]:
        results = []
        with progress.stage(name, len(items)) as advance:
            for result in self._runner.map(work, items):
                results.append(result)
                advance(1)
        return results
