"""The memory that training by a recipe needs, added up from the formulas of runtime/memory_costs.py."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tallygram.io.listing import data_suffix
from tallygram.ngrams.counts import CountTrie
from tallygram.pipeline.recipe import Recipe
from tallygram.runtime import memory_costs as costs
from tallygram.runtime import parallel
from tallygram.runtime.budget import Budget, size_text
from tallygram.smoothing.estimate import Estimation
from tallygram.smoothing.method import SampledMethod
from tallygram.smoothing.size_pruning import prunes_from_counts
from tallygram.smoothing.tuning.held_out_text import HeldOutText, Sampler
from tallygram.text.corpus import Corpus
from tallygram.text.sources.documents import Form
from tallygram.text.tokenizing.tokenizer import Tokenizer
from tallygram.text.words.vocabulary import Vocabulary

_READER_BYTES = {Form.PARQUET: costs.PARQUET_READER_BYTES, Form.WORKBOOK: costs.WORKBOOK_READER_BYTES}


def held_bytes(recipe: Recipe, corpus: Corpus, has_remote_client: bool) -> dict[str, int]:
    """What is held from start to end, and its size. A list of words is held as a table."""
    sizes = {
        "the held-out text": recipe.dev.size if recipe.dev else 0,
        "the list of words": costs.table_bytes(word_list_bytes(recipe)),
        "the tokeniser": tokenizer_bytes(recipe.reading.tokenizer),
        "the reader of the corpus": source_bytes(corpus, has_remote_client),
    }
    return {name: size for name, size in sizes.items() if size}


def source_bytes(corpus: Corpus, has_remote_client: bool = False) -> int:
    """What reading a corpus holds beyond what one file of plain text would, in whole megabytes."""
    forms = set[Form | None]()
    if corpus.decoding.field and corpus.paths:  # only the first file is opened, and the others go by their names
        suffixes = {data_suffix(str(path)) for path in corpus.paths}
        forms = {next(corpus.forms()), *map({"parquet": Form.PARQUET, "xlsx": Form.WORKBOOK}.get, suffixes)}
    libraries = sum(size for form, size in _READER_BYTES.items() if form in forms)
    libraries += costs.REMOTE_CLIENT_BYTES * (corpus.is_remote and not has_remote_client)
    return libraries + costs.LISTED_FILE_BYTES * len(corpus.paths) // 10**6 * 10**6


def tokenizer_bytes(tokenizer: Tokenizer) -> int:
    """A subword library's code, and the tables that it and we build from the tokeniser's file."""
    return costs.subword_tokenizer_bytes(len(tokenizer.source)) if tokenizer.source else 0


def word_list_bytes(recipe: Recipe) -> int:
    """The lists of words, as vocabularies: the model's may be that large, however few words the text has."""
    lists = (recipe.reading.rules.listed, recipe.cutoffs.words if recipe.cutoffs else None)
    return sum(costs.vocabulary_bytes(len(words), len(words.text)) for words in lists if words)


def largest_stage(recipe: Recipe, tokens: int, tuning_tokens: int) -> tuple[int, str]:
    """Of the stages that cannot be cut into shards, the bytes that the largest needs, and what they are for.

    `tokens` is the size of the training text, and `tuning_tokens` that of the sample to tune on, if there is one.
    """

    def stages() -> Iterator[tuple[int, str]]:
        if recipe.max_ngrams and prunes_from_counts(recipe.method):
            rows = min(recipe.max_ngrams, tokens * recipe.order)
            yield costs.pruned_model_bytes(rows), f"a model of {recipe.max_ngrams:,} n-grams"
        if recipe.is_tuned:
            yield costs.tuning_bytes(tuning_tokens, recipe.order), "tuning on so much text"
        if recipe.dev:
            yield recipe.dev.longest_line_bytes, "the longest line of the held-out text"

    return max(stages(), default=(0, ""))


def unshardable_bytes(counts: CountTrie, estimation: Estimation, dev: HeldOutText | None) -> tuple[int, str]:
    """What estimating from these counts must hold in memory, however large they are, and what that is for."""
    method, rows, sizes = estimation.method, sum(counts.trie.sizes), dict[str, int]()
    if isinstance(method, SampledMethod):
        sizes[f"{method.name}, which works in memory"] = costs.sampling_bytes(rows, counts.tokens, counts.order)
    if estimation.max_ngrams and prunes_from_counts(method):
        sizes[f"a model of {estimation.max_ngrams:,} n-grams"] = costs.pruned_model_bytes(
            min(estimation.max_ngrams, rows)
        )
    if dev:
        tokenizer = counts.settings.tokenizer or Tokenizer()
        sizes["tuning on so much text"] = costs.tuning_bytes(len(dev.ids), counts.order) + tokenizer_bytes(tokenizer)
    return sum(sizes.values()), " and ".join(sizes)


def budget_for(recipe: Recipe, corpus: Corpus, budget: Budget) -> Budget:
    """With what the run holds taken out, and with the most that it may need for a text of any size."""
    later, _ = largest_stage(recipe, sys.maxsize, _most_tuning_tokens(recipe, sys.maxsize))
    held = held_bytes(recipe, corpus, budget.has_remote_client)
    held_by = " and ".join(f"{name} ({size_text(size)})" for name, size in held.items())
    return replace(budget.reserving(sum(held.values())), held_by=held_by, needed_later=later + word_list_bytes(recipe))


def _most_tuning_tokens(recipe: Recipe, tokens: int) -> int:
    """A held-out text has no more tokens than bytes. Without one, a tenth of the training text is set aside."""
    return min(recipe.dev.size if recipe.dev else tokens // 10, Sampler.most_tokens(recipe.order))


def budget_for_shards(
    budget: Budget, recipe: Recipe, vocabulary: Vocabulary, tokens: int, tuning_tokens: int
) -> Budget:
    """With the vocabulary's spellings taken out. An error if a stage that cannot be cut into shards will not fit."""
    needed, purpose = largest_stage(recipe, tokens, tuning_tokens)
    budget = replace(budget, needed_later=needed).reserving_spellings(len(vocabulary.text))
    if not budget.fits(listed := word_list_bytes(recipe), parallel.thread_count()):
        raise budget.refusal(
            "a vocabulary of all the listed words", listed + costs.vocabulary_bytes(len(vocabulary), 0)
        )
    budget.room(len(vocabulary), parallel.thread_count())
    budget.room(len(vocabulary), parallel.thread_count(), needed, purpose)
    return budget


def in_memory_bytes(tokens: int, recipe: Recipe, ngrams: Sequence[int] | None = None, words: int = sys.maxsize) -> int:
    """An upper bound, apart from the vocabulary, for a text with at most so many distinct `words`.

    `ngrams` has, for each order, the distinct n-grams of up to that order. By default no two are alike.
    """
    rows = [each - ngrams[0] for each in ngrams] if ngrams else [tokens * k for k in range(recipe.order)]
    smoothing = tuning = 0
    if not recipe.only_counts:
        smoothing = costs.smoothing_bytes(rows, bool(recipe.cutoffs), bool(recipe.max_ngrams))
    if isinstance(recipe.method, SampledMethod):
        smoothing += costs.sampling_bytes(rows[-1], tokens, recipe.order)
    if recipe.is_tuned:
        tuning = costs.tuning_bytes(_most_tuning_tokens(recipe, tokens), recipe.order) + costs.setting_aside_bytes(
            tokens
        )
        tuning += recipe.dev.longest_line_bytes if recipe.dev else 0
    return max(costs.counting_bytes(tokens, rows, words), smoothing) + tuning
