"""Choosing how to train: in memory where that fits the budget, and else in shards."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from tallygram.counting.counts import Counts
from tallygram.counting.parts import count_text
from tallygram.io.files import file_status
from tallygram.ngrams.layout import ModelColumns
from tallygram.pipeline.needs import held_bytes, largest_stage, tokenizer_bytes, word_list_bytes
from tallygram.pipeline.recipe import Recipe
from tallygram.pipeline.shards.scratch import Scratch, open_scratch, warn_of_leftovers
from tallygram.runtime import progress
from tallygram.runtime.arrays import WordIds
from tallygram.runtime.budget import Budget, size_text
from tallygram.runtime.errors import UsageError
from tallygram.runtime.resources import Resources
from tallygram.smoothing.cutoffs import Cutoffs
from tallygram.smoothing.estimate import fit
from tallygram.smoothing.method import Method
from tallygram.smoothing.tuning.held_out import tuning_bytes
from tallygram.smoothing.tuning.held_out_text import HeldOutText, Sampler
from tallygram.text.corpus import Corpus
from tallygram.text.encode import Encoder, KeptText
from tallygram.text.vocabulary import Vocabulary
from tallygram.transforms.pruning import by_entropy


@contextmanager
def trained(corpus: Corpus, recipe: Recipe, resources: Resources) -> Iterator[ModelColumns]:
    """Scratch files last until the block ends, so that a run stopped while it saves can still resume."""
    if resources.client is not None:
        _require_shardable(recipe, "on a cluster")
        with _on_cluster(corpus, recipe, resources) as columns:
            yield columns
        return
    budget = _budget_for(recipe, resources.budget)
    encoder = Encoder(replace(corpus, longest_line=budget.longest_line), recipe.reading, budget)
    resources, listed = replace(resources, budget=budget), word_list_bytes(recipe)
    needs = (in_memory_bytes(tokens, recipe) + max(encoder.most_vocabulary_bytes, listed) for tokens in encoder.hold())
    if all(resources.spare(size, 0) >= 0 for size in needs):
        warn_of_leftovers(resources.scratch_parent)
        yield _in_memory(encoder, recipe)
        return
    _require_shardable(recipe, f"within {size_text(budget.total)}, which this corpus exceeds")
    from tallygram.pipeline.shards.source import ShardedTraining
    from tallygram.pipeline.shards.spill import spill

    with _scratch_for(corpus, recipe, resources) as scratch:
        spilled = spill(encoder, scratch.folder, "here")
        yield ShardedTraining(recipe, [spilled], scratch, budget).run()


def _budget_for(recipe: Recipe, budget: Budget) -> Budget:
    """With what the recipe holds taken out, and with the most that it may need for a text of any size."""
    later, _ = largest_stage(recipe, sys.maxsize, _most_tuning_tokens(recipe, sys.maxsize))
    held = held_bytes(recipe)
    held_by = " and ".join(f"{name} ({size_text(size)})" for name, size in held.items())
    return replace(budget.beside(sum(held.values())), held_by=held_by, needed_later=later + word_list_bytes(recipe))


def _most_tuning_tokens(recipe: Recipe, tokens: int) -> int:
    """A held-out text has no more tokens than bytes. Without one, a tenth of the training text is set aside."""
    return min(recipe.dev.size if recipe.dev else tokens // 10, Sampler.most_tokens(recipe.order))


def in_memory_bytes(tokens: int, recipe: Recipe) -> int:
    """An upper bound, reached if no two n-grams are alike: each token then makes a row of every order.

    Cut-offs, pruning to a size and sampling each add columns to a row. Tuning adds its observations, two copies of
    the ids to choose sentences from, and the work of encoding a long line of the held-out text.
    """
    per_row = 24 + 12 * bool(recipe.cutoffs) + 30 * bool(recipe.max_ngrams) + 100 * (not recipe.method.works_in_shards)
    tuning = 0
    if recipe.dev or recipe.method.must_tune:
        tuning = tuning_bytes(_most_tuning_tokens(recipe, tokens), recipe.order) + 8 * tokens
        tuning += recipe.dev.longest_line_bytes if recipe.dev else 0
    return tokens * (28 + per_row * (recipe.order - 1)) + tuning


def _in_memory(encoder: Encoder, recipe: Recipe) -> ModelColumns:
    vocabulary, ids = encoder.finish()
    held_out = None
    if recipe.dev:
        held_out = held_out_of(recipe.dev, vocabulary, recipe.order)
    elif recipe.method.must_tune:
        held_out = HeldOutText(Sampler.of(vocabulary, recipe.order, len(ids) - 1).sample([ids[1:]]), is_counted=True)
    handed_over = [counts_of(ids, vocabulary, recipe.order, encoder)]  # to be freed as they are used
    del ids
    return estimated(handed_over.pop(), recipe.method, held_out, recipe.cutoffs, recipe.max_ngrams)


def estimated(
    counts: Counts,
    method: Method,
    dev: HeldOutText | None,
    cutoffs: Cutoffs | None,
    max_ngrams: int | None,
) -> ModelColumns:
    fitted = fit(counts, method, dev, cutoffs, max_ngrams if method.prunes_from_counts else None)
    del counts
    columns = fitted.columns()
    if max_ngrams is None or sum(columns.trie.sizes) <= max_ngrams:
        return columns
    return by_entropy(columns.as_back_off("prune"), None, max_ngrams)


def held_out_of(text: KeptText, vocabulary: Vocabulary, order: int) -> HeldOutText:
    return HeldOutText(Sampler.of(vocabulary, order).sample(text.ids(vocabulary)))


def counts_of(ids: WordIds, vocabulary: Vocabulary, order: int, encoder: Encoder) -> Counts:
    reading = encoder.reading
    trie, columns, suffixes = count_text(ids, vocabulary, order)
    settings = (reading.tokenizer, reading.unk, reading.rules.closed)
    return Counts(vocabulary, trie, tuple(columns), *settings, mapped=encoder.mapped, suffixes=tuple(suffixes))


@contextmanager
def _on_cluster(corpus: Corpus, recipe: Recipe, resources: Resources) -> Iterator[ModelColumns]:
    from tallygram.pipeline.runners import DaskRunner, connected
    from tallygram.pipeline.shards.source import ShardedTraining
    from tallygram.pipeline.shards.spill import spill, spill_file

    with ExitStack() as stack:
        runner = DaskRunner(stack.enter_context(connected(resources.client)), resources.budget)
        scratch = stack.enter_context(_scratch_for(corpus, recipe, resources))
        budget = _budget_for(recipe, replace(runner.client_budget, is_share=resources.budget.is_given))
        worker_budget = replace(runner.worker_budget, is_share=True).beside(tokenizer_bytes(recipe.reading.tokenizer))
        # Workers read the files. Only this process has the pipes and the sentences.
        files = [Path(path).resolve() for path in corpus.paths if path != "-" and Path(path).is_file()]
        runner.require_shared([scratch.folder, *files])
        corpus = replace(corpus, longest_line=worker_budget.longest_line)
        rest = replace(corpus, paths=[path for path in corpus.paths if path == "-" or not Path(path).is_file()])
        spilled = [spill(Encoder(rest, recipe.reading, budget), scratch.folder, "here")]
        tasks = list(enumerate(replace(corpus, paths=[file]) for file in files))
        with progress.stage("Reading text", len(tasks)) as advance:
            for part in runner.map(partial(spill_file, recipe.reading, scratch.folder, worker_budget), tasks):
                spilled.append(part)
                advance(1)
        if not any(part.chunks for part in spilled):
            raise corpus.empty_error()
        yield ShardedTraining(recipe, spilled, scratch, budget, runner).run()


@contextmanager
def _scratch_for(corpus: Corpus, recipe: Recipe, resources: Resources) -> Iterator[Scratch]:
    names = [Path(path).absolute() for path in corpus.paths if (status := file_status(path)) and status.st_size]
    with open_scratch(resources.scratch_parent, (recipe.identity, names)) as scratch:
        scratch.remove("text-*", "*.partial", "part-*")
        yield scratch


def _require_shardable(recipe: Recipe, where: str) -> None:
    if recipe.max_ngrams and recipe.method.works_in_shards and not recipe.method.prunes_from_counts:
        raise UsageError(
            f"--max-ngrams prunes {recipe.method.name} in memory, so it cannot train {where}; "
            "use an interpolated Kneser-Ney, or --prune"
        )
    if not recipe.method.works_in_shards:
        raise UsageError(
            f"{recipe.method.name} samples over all the counts at once, so it cannot train {where}; "
            "use modified-kneser-ney with --dev, or more --memory on one machine"
        )
