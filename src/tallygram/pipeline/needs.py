"""The memory that training by a recipe takes. shards/sizes.py has that of a single shard."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from tallygram.counting.counter import counting_bytes
from tallygram.io.listing import data_suffix
from tallygram.io.remote import CLIENT_BYTES
from tallygram.ngrams.counts import CountTrie
from tallygram.pipeline.recipe import Recipe
from tallygram.runtime import parallel
from tallygram.runtime.budget import Budget, size_text, table_bytes, vocabulary_bytes
from tallygram.smoothing.estimate import Estimation
from tallygram.smoothing.method import SampledMethod
from tallygram.smoothing.size_pruning import prunes_from_counts
from tallygram.smoothing.tuning.held_out import tuning_bytes
from tallygram.smoothing.tuning.held_out_text import HeldOutText, Sampler
from tallygram.text.corpus import Corpus
from tallygram.text.sources.documents import Form
from tallygram.text.tokenizer import Tokenizer
from tallygram.text.vocabulary import Vocabulary

_PRUNED_ROW_BYTES = 100  # a model pruned to a size is finished in memory
_SAMPLED_ROW_BYTES, _SAMPLED_TOKEN_BYTES = 100, 16
_SUBWORD_LIBRARY_BYTES = 10 * 10**6
_SUBWORD_BYTES_PER_FILE_BYTE = 40
# Measured, and rounded up: the code of the library that reads a form, and the records that are parsed at one time.
_READER_BYTES = {Form.PARQUET: 70 * 10**6, Form.WORKBOOK: 30 * 10**6}
_LISTED_FILE_BYTES = 600  # its name, size and identity


def held_bytes(recipe: Recipe, corpus: Corpus, has_remote_client: bool) -> dict[str, int]:
    """What is held from start to end, and its size. A list of words is held as a table."""
    sizes = {
        "the held-out text": recipe.dev.size if recipe.dev else 0,
        "the list of words": table_bytes(word_list_bytes(recipe)),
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
    libraries += CLIENT_BYTES * (corpus.is_remote and not has_remote_client)
    return libraries + _LISTED_FILE_BYTES * len(corpus.paths) // 10**6 * 10**6


def tokenizer_bytes(tokenizer: Tokenizer) -> int:
    """A subword library's code, and the tables that it and we build from the tokeniser's file."""
    return _SUBWORD_LIBRARY_BYTES + _SUBWORD_BYTES_PER_FILE_BYTE * len(tokenizer.source) if tokenizer.source else 0


def word_list_bytes(recipe: Recipe) -> int:
    """The lists of words, as vocabularies: the model's may be that large, however few words the text has."""
    lists = (recipe.reading.rules.listed, recipe.cutoffs.words if recipe.cutoffs else None)
    return sum(vocabulary_bytes(len(words), len(words.text)) for words in lists if words)


def largest_stage(recipe: Recipe, tokens: int, tuning_tokens: int) -> tuple[int, str]:
    """Of the stages that cannot be cut into shards, the bytes that the largest needs, and what they are for.

    `tokens` is the size of the training text, and `tuning_tokens` that of the sample to tune on, if there is one.
    """

    def stages() -> Iterator[tuple[int, str]]:
        if recipe.max_ngrams and prunes_from_counts(recipe.method):
            rows = min(recipe.max_ngrams, tokens * recipe.order)
            yield _PRUNED_ROW_BYTES * rows, f"a model of {recipe.max_ngrams:,} n-grams"
        if recipe.is_tuned:
            yield tuning_bytes(tuning_tokens, recipe.order), "tuning on so much text"
        if recipe.dev:
            yield recipe.dev.longest_line_bytes, "the longest line of the held-out text"

    return max(stages(), default=(0, ""))


def unshardable_bytes(counts: CountTrie, estimation: Estimation, dev: HeldOutText | None) -> tuple[int, str]:
    """What estimating from these counts must hold in memory, however large they are, and what that is for."""
    method, rows, sizes = estimation.method, sum(counts.trie.sizes), dict[str, int]()
    if isinstance(method, SampledMethod):
        tokens = counts.tokens * counts.order
        sizes[f"{method.name}, which works in memory"] = _SAMPLED_ROW_BYTES * rows + _SAMPLED_TOKEN_BYTES * tokens
    if estimation.max_ngrams and prunes_from_counts(method):
        sizes[f"a model of {estimation.max_ngrams:,} n-grams"] = _PRUNED_ROW_BYTES * min(estimation.max_ngrams, rows)
    if dev:
        tokenizer = counts.settings.tokenizer or Tokenizer()
        sizes["tuning on so much text"] = tuning_bytes(len(dev.ids), counts.order) + tokenizer_bytes(tokenizer)
    return sum(sizes.values()), " and ".join(sizes)


def budget_for(recipe: Recipe, corpus: Corpus, budget: Budget) -> Budget:
    """With what the run holds taken out, and with the most that it may need for a text of any size."""
    later, _ = largest_stage(recipe, sys.maxsize, _most_tuning_tokens(recipe, sys.maxsize))
    held = held_bytes(recipe, corpus, budget.has_remote_client)
    held_by = " and ".join(f"{name} ({size_text(size)})" for name, size in held.items())
    return replace(budget.beside(sum(held.values())), held_by=held_by, needed_later=later + word_list_bytes(recipe))


def _most_tuning_tokens(recipe: Recipe, tokens: int) -> int:
    """A held-out text has no more tokens than bytes. Without one, a tenth of the training text is set aside."""
    return min(recipe.dev.size if recipe.dev else tokens // 10, Sampler.most_tokens(recipe.order))


def budget_for_shards(
    budget: Budget, recipe: Recipe, vocabulary: Vocabulary, tokens: int, tuning_tokens: int
) -> Budget:
    """With the vocabulary's spellings taken out. An error if a stage that cannot be cut into shards will not fit."""
    needed, purpose = largest_stage(recipe, tokens, tuning_tokens)
    budget = replace(budget, needed_later=needed).beside_spellings(len(vocabulary.text))
    if not budget.fits(listed := word_list_bytes(recipe), parallel.thread_count()):
        raise budget.refusal("a vocabulary of all the listed words", listed + vocabulary_bytes(len(vocabulary), 0))
    budget.room(len(vocabulary), parallel.thread_count())
    budget.room(len(vocabulary), parallel.thread_count(), needed, purpose)
    return budget


def in_memory_bytes(tokens: int, recipe: Recipe, ngrams: Sequence[int] | None = None, words: int = sys.maxsize) -> int:
    """An upper bound, apart from the vocabulary, for a text with at most so many distinct `words`.

    `ngrams` has, for each order, the distinct n-grams of up to that order. By default no two are alike.

    A row takes 24 bytes, as counts and then as a record, and 28 more while its order is smoothed. Cut-offs add a
    second record, pruning to a size adds its trial columns, and a sampler adds its tables. Tuning adds its
    observations, two copies of the ids to choose sentences from, and the work of encoding a long held-out line.
    """
    rows = [each - ngrams[0] for each in ngrams] if ngrams else [tokens * k for k in range(recipe.order)]
    is_sampled = isinstance(recipe.method, SampledMethod)
    per_row = 24 + 12 * bool(recipe.cutoffs) + 30 * bool(recipe.max_ngrams) + _SAMPLED_ROW_BYTES * is_sampled
    largest_order = max((above - below for below, above in pairwise(rows)), default=0)
    smoothing = 0 if recipe.only_counts else per_row * rows[-1] + 28 * largest_order
    if is_sampled:  # it keeps track of every token, however few rows there are
        smoothing += _SAMPLED_TOKEN_BYTES * tokens * recipe.order
    tuning = 0
    if recipe.is_tuned:
        tuning = tuning_bytes(_most_tuning_tokens(recipe, tokens), recipe.order) + 8 * tokens
        tuning += recipe.dev.longest_line_bytes if recipe.dev else 0
    return max(counting_bytes(tokens, rows, words), smoothing) + tuning
