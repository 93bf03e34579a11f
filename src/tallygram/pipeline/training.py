"""From text or counts to a model. A text's counts are made in memory where they fit the budget, and else in shards."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from tallygram.counting.distinct import most_ngrams
from tallygram.counting.encoded import EncodedText
from tallygram.ngrams.counts import CountTrie
from tallygram.ngrams.layout import working_on
from tallygram.ngrams.plain import PlainLayout
from tallygram.pipeline.needs import budget_for, in_memory_bytes, unshardable_bytes, word_list_bytes
from tallygram.pipeline.recipe import Recipe
from tallygram.pipeline.scratch_folder import warn_of_leftovers
from tallygram.runtime import parallel
from tallygram.runtime.arrays import Integers
from tallygram.runtime.budget import Budget
from tallygram.runtime.pages import bytes_in_memory
from tallygram.runtime.resources import Resources
from tallygram.smoothing.estimate import Estimation, estimate_layout
from tallygram.smoothing.methods.learned import Learned
from tallygram.smoothing.smoother import Smoother
from tallygram.smoothing.sources import CountsInMemory, CountSource
from tallygram.smoothing.tuning.held_out_text import HeldOutText, Sampler
from tallygram.text.corpus import Corpus
from tallygram.text.encode import Encoder
from tallygram.transforms.pruning import prune_by_entropy

Product = TypeVar("Product")


@dataclass(frozen=True)
class Made(Generic[Product]):
    product: Product
    is_saved: bool = False  # whether it is in `resources.own_file` already
    client_share: Budget | None = None  # on a cluster, this process's part of the budget


@contextmanager
def training(corpus: Corpus, recipe: Recipe, resources: Resources) -> Iterator[Made[PlainLayout]]:
    """Scratch files last until the block ends, so that a run stopped while it saves can still resume."""
    if isinstance(recipe.method, Learned):
        from tallygram.pipeline.learned_training import train_learned  # slow to import

        yield Made(train_learned(corpus, recipe, recipe.method, resources))
        return
    with ExitStack() as stack:
        source, held_out = _count(corpus, recipe, resources, stack)
        suffixes: list[Integers] = []
        if recipe.keeps_suffixes and isinstance(source, CountsInMemory) and not (recipe.cutoffs or recipe.max_ngrams):
            suffixes = [level.suffix for level in source.levels]
        resources = replace(resources, budget=source.client_share or resources.budget)
        model = pruned_to_size(estimate_layout(source, recipe, held_out), recipe.max_ngrams, resources)
        if list(map(len, suffixes)) == model.sizes:
            model = replace(model, known_suffixes=suffixes)
        yield Made(model, source.is_saved, source.client_share)


@contextmanager
def counting(corpus: Corpus, recipe: Recipe, resources: Resources) -> Iterator[Made[CountTrie]]:
    """As `training`, for counts."""
    with ExitStack() as stack:
        source, _ = _count(corpus, recipe, resources, stack)
        smoother = Smoother.of(recipe.method, source.vocabulary, source.settings.closed, source.is_seen)
        yield Made(source.as_trie(smoother)[0], source.is_saved, source.client_share)


def model_from_counts(
    counts: CountTrie, estimation: Estimation, dev: HeldOutText | None, resources: Resources
) -> PlainLayout:
    size, purpose = unshardable_bytes(counts, estimation, dev)
    if size:
        resources.require(counts.vocabulary.cost + size + bytes_in_memory(counts.held_arrays), purpose)
    with working_on([counts], resources.beside(size)) as store:
        model = estimate_layout(CountsInMemory(counts, estimation.method, bool(dev), store), estimation, dev)
    return pruned_to_size(model, estimation.max_ngrams, resources.beside(bytes_in_memory(counts.held_arrays)))


def pruned_to_size(model: PlainLayout, max_ngrams: int | None, resources: Resources) -> PlainLayout:
    """By entropy, if estimation has left it too large."""
    if max_ngrams is None or sum(model.sizes) <= max_ngrams:
        return model
    with working_on([model], resources) as store:
        return prune_by_entropy(PlainLayout.back_off_form(model, "prune", store), None, max_ngrams, store)


def _count(
    corpus: Corpus, recipe: Recipe, resources: Resources, stack: ExitStack
) -> tuple[CountSource, HeldOutText | None]:
    budget = budget_for(recipe, corpus, resources.budget)
    encoder = Encoder(replace(corpus, longest_line=budget.longest_line), recipe.reading, budget)
    if resources.client is None and _reads_into_memory(encoder, recipe):
        warn_of_leftovers(resources.scratch_parent)
        text = EncodedText.read(encoder)
        vocabulary = text.vocabulary
        held_out = HeldOutText.of(recipe.dev, vocabulary, recipe.order) if recipe.dev else None
        if recipe.is_tuned and not held_out:
            sampler = Sampler.of(vocabulary, recipe.order, sum(map(len, text.blocks)))
            held_out = HeldOutText(sampler.sample(block.ids() for block in text.blocks), is_counted=True)
        counts = text.count(recipe.order, keep_ids=False)
        return CountsInMemory(counts, recipe.method, recipe.is_tuned, output=resources.own_file), held_out
    from tallygram.pipeline.shards.reading import count_on_cluster, count_through_files  # slow to import

    if resources.client is None:
        source = count_through_files(encoder, recipe, resources, stack)
    else:
        source = count_on_cluster(corpus, recipe, resources, stack)
    return source, source.held_out


def _reads_into_memory(encoder: Encoder, recipe: Recipe) -> bool:
    """Have the encoder hold the text for as long as it could be sorted. Says whether the model will fit too."""
    free, listed = encoder.budget.free(parallel.thread_count()), word_list_bytes(recipe)

    def fits(tokens: int, ngrams: list[int] | None) -> bool:
        words = sum(table.size for table in list(encoder.tables.values())) + len(recipe.reading.rules.listed or ())
        return in_memory_bytes(tokens, recipe, ngrams, words) + max(encoder.most_vocabulary_bytes, listed) <= free

    tokens = 0
    for tokens in encoder.hold():
        if not fits(tokens, [0] * recipe.order):
            return False
    return fits(tokens, None) or fits(tokens, most_ngrams(encoder, recipe.order))
