"""The memory that a recipe takes, apart from the text's own words and n-grams."""

from collections.abc import Iterator

from tallygram.pipeline.recipe import Recipe
from tallygram.runtime.budget import table_bytes, vocabulary_bytes
from tallygram.smoothing.tuning.held_out import tuning_bytes
from tallygram.text.tokenizer import Tokenizer

_PRUNED_ROW_BYTES = 100  # a model pruned to a size is finished in memory
_SUBWORD_LIBRARY_BYTES = 10 * 10**6
_SUBWORD_BYTES_PER_FILE_BYTE = 40


def held_bytes(recipe: Recipe) -> dict[str, int]:
    """What is held from start to end, and its size. A list of words is held as a table."""
    sizes = {
        "the held-out text": recipe.dev.size if recipe.dev else 0,
        "the list of words": table_bytes(word_list_bytes(recipe)),
        "the tokeniser": tokenizer_bytes(recipe.reading.tokenizer),
    }
    return {name: size for name, size in sizes.items() if size}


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
        if recipe.max_ngrams:
            rows = min(recipe.max_ngrams, tokens * recipe.order)
            yield _PRUNED_ROW_BYTES * rows, f"a model of {recipe.max_ngrams:,} n-grams"
        if recipe.dev or recipe.method.must_tune:
            yield tuning_bytes(tuning_tokens, recipe.order), "tuning on so much text"
        if recipe.dev:
            yield recipe.dev.longest_line_bytes, "the longest line of the held-out text"

    return max(stages(), default=(0, ""))
