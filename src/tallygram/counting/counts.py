"""N-gram counts, as users hold them."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallygram.counting._lookup import CountLookup
from tallygram.counting.from_rows import check_total, counts_from_list, with_other_words
from tallygram.counting.saving import CountsOutput, save_counts
from tallygram.counting.tables import listed_table
from tallygram.io.files import PathName
from tallygram.io.output import resources_for
from tallygram.io.run_files import Inputs
from tallygram.ngrams.counts import CountTrie, add_counts
from tallygram.ngrams.index import build_indexes
from tallygram.ngrams.layout import open_store_for, resting_bytes
from tallygram.ngrams.settings import CountSettings
from tallygram.ngrams.storage.columns import count_nonzero
from tallygram.ngrams.storage.store import Store
from tallygram.ngrams.trie import check_order
from tallygram.runtime.budget import Memory
from tallygram.runtime.checks import is_whole_number, whole_number
from tallygram.runtime.errors import UsageError, option, quoted
from tallygram.runtime.lazy import cached_property
from tallygram.runtime.memory_costs import table_bytes
from tallygram.runtime.pages import transient
from tallygram.runtime.parallel import blocks
from tallygram.runtime.resources import Resources
from tallygram.text.blocks import Sentence, column_values
from tallygram.text.corpus import Counted
from tallygram.text.options import TextOptions
from tallygram.text.tokenizing.tokenizer import Tokenizer, common_tokenizer
from tallygram.text.vocabulary_rules import VocabularyRules, WordList
from tallygram.text.words.packed_words import PackedWords
from tallygram.text.words.vocabulary import Vocabulary


@dataclass(frozen=True, eq=False, repr=False)
class Counts(CountLookup, Counted):
    """How often each n-gram occurs, for every order up to `order`. Look one up as `counts["the cat"]`.

    They come from `count`, `load_counts` or `Counts.from_table`, and can be added with `+`.
    """

    data: CountTrie
    inputs: Inputs = field(default_factory=Inputs)  # the text files, which nothing may be saved over
    own_files: Inputs = field(default_factory=Inputs)  # counts files, which only newer counts may replace

    @classmethod
    def from_table(cls, table: Mapping[Any, int], order: int | None = None, *, closed_vocab: bool = False) -> "Counts":
        """Counts from a dict. No sentence markers are added.

        Args:
            table: N-grams and their counts, such as `{"the cat": 3, ("the", "dog"): 1}`. A shorter n-gram that is not
                listed gets the counts of the longer ones that end in it.
            order: The highest order to keep. By default it is that of the longest n-gram.
            closed_vocab: Whether the table's words are all that there are, so that there is no `<unk>`.
        """
        if order is not None:
            check_order(order)
        counts = cls(counts_from_list(listed_table(table), order, CountSettings(), resources_for()))
        return counts.with_vocabulary(closed_vocab=closed_vocab)

    @property
    def order(self) -> int:
        return self.data.order

    @property
    def vocabulary(self) -> Vocabulary:
        return self.data.vocabulary

    @property
    def tokenizer(self) -> Tokenizer | None:
        """None where another tool's file left it unspecified; text is then split at white space."""
        return self.data.settings.tokenizer

    @property
    def ngrams(self) -> list[int]:
        """The number of distinct n-grams seen of each order, from the unigrams up."""
        with transient(self.data.columns):
            return list(map(count_nonzero, self.data.columns))

    @property
    def tokens(self) -> int:
        """With one `</s>` for each sentence."""
        return self.data.tokens

    @cached_property
    def _query_tokenizer(self) -> Tokenizer:
        return replace(self.tokenizer or Tokenizer(), vocabulary=self.vocabulary)

    def _word_ids(self, ngram: Sentence) -> list[int]:
        """For `CountLookup`, which splits only plain text itself."""
        tokenizer = self._query_tokenizer
        if not isinstance(ngram, Iterable):
            raise UsageError(f"an n-gram is a string, or a list of its tokens, not {ngram!r:.60}")
        tokens = tokenizer.split(ngram) if isinstance(ngram, str) else [tokenizer.token(word) for word in ngram]
        if not 1 <= len(tokens) <= self.order:
            raise UsageError(f"these counts hold n-grams of 1 to {self.order} tokens, not of {len(tokens)}")
        return [self.vocabulary.id(token) for token in tokens]

    def _indexes(self) -> list[Any]:
        """For `CountLookup`, once it has been asked often enough to repay them."""
        return build_indexes(self.data.trie, Store())

    def lookup(self, ngrams: Iterable[Sentence]) -> NDArray[np.int64]:
        """The count of each n-gram, as a NumPy array. Each is a string or a list of tokens, of any order held."""
        if isinstance(ngrams, (str, bytes)) or not isinstance(ngrams, Iterable):
            raise UsageError("lookup takes an iterable of n-grams; for one, write counts[ngram]")
        return np.fromiter(map(self.__getitem__, column_values(ngrams)), np.int64)

    def most_common(
        self, top: int | None = None, order: int | None = None, *, at_least: int = 1, markers: bool = True
    ) -> list[tuple[tuple[str, ...], int]]:
        """The most frequent n-grams of one order, with their counts. Ties are sorted by word.

        Args:
            top: How many, or None for all.
            order: By default the highest.
            at_least: The lowest count to list.
            markers: Whether to list n-grams that have `<s>` or `</s>`.
        """
        order, vocabulary, trie = self.order if order is None else order, self.vocabulary, self.data.trie
        self._require_order(order)
        for name, number in (("top", 1 if top is None else top), ("at_least", at_least)):
            whole_number(number, option(name))
        counts = self.data.columns[order - 1]
        is_listed = counts >= at_least
        if not markers:
            is_listed &= trie.words[order - 1][:] != vocabulary.end_id
            is_listed[trie.starting_with(vocabulary.start_id, order)] = False
        if top and top < np.count_nonzero(is_listed):
            is_listed &= counts >= np.partition(counts[is_listed], -top)[-top]
        rows = np.flatnonzero(is_listed)
        rows = rows[np.argsort(-counts[rows].astype(np.int64), kind="stable")[:top]]
        found, words, places = counts[rows].tolist(), vocabulary.words, []
        for k in range(order, 0, -1):  # from each row's last word back to its first
            places.append([words[word] for word in trie.words[k - 1][:][rows].tolist()])
            starts = trie.starts(k)[:]
            rows = starts.searchsorted(rows.astype(starts.dtype), "right") - 1
        return list(zip(zip(*places[::-1], strict=True), found, strict=True))

    def _require_order(self, order: int) -> None:
        if not is_whole_number(order) or not 1 <= order <= self.order:
            raise UsageError(f"these counts have the orders 1 to {self.order}, not {order!r}")

    def __contains__(self, ngram: Sentence) -> bool:
        return self[ngram] > 0

    def __len__(self) -> int:
        return sum(self.ngrams)

    def __iter__(self) -> Iterator[tuple[str, ...]]:
        return (ngram for ngram, _ in self.items())

    def items(self, order: int | None = None) -> Iterator[tuple[tuple[str, ...], int]]:
        """Each n-gram seen, of one order or of all, with its count; by order, then sorted by word."""
        if order is not None:
            self._require_order(order)
        words = np.array(list(self.vocabulary), object)
        for k in [order] if order else range(1, self.order + 1):
            for block in blocks(self.data.trie.sizes[k - 1]):
                ngrams, counts = self.data.rows(k, block)
                yield from zip(zip(*words[ngrams[counts > 0].T], strict=True), counts[counts > 0].tolist(), strict=True)

    def __add__(self, other: "Counts") -> "Counts":
        """The counts of both texts together. If one had its vocabulary limited, the other gets that vocabulary."""
        return self.plus(other, resources_for()) if isinstance(other, Counts) else NotImplemented

    def plus(self, other: "Counts", resources: Resources) -> "Counts":
        """`self + other`, within a budget."""
        if self.order != other.order:
            raise UsageError(f"cannot add counts of order {self.order} and {other.order}; `truncated` lowers an order")
        tokenizer = common_tokenizer([(each.tokenizer, each.vocabulary) for each in (self, other)], "counts")
        limited = [each.vocabulary for each in (self, other) if each.data.settings.mapped.tokens]
        if limited and limited[0] != limited[-1]:
            raise UsageError(
                "these counts were limited to different vocabularies, so <unk> means other words in each. "
                f"Count both texts with one {option('vocab')}, or limit the vocabulary after adding"
            )
        parts = [self.data, other.data]
        for place, (one, another) in enumerate([(self, other), (other, self)]) if limited else ():
            parts[place] = one.with_rules(
                VocabularyRules(limited[0]), resources.reserving(resting_bytes(another.data))
            ).data
        words = sum(part.vocabulary.cost for part in parts)
        replaced = [each.data for each in (self, other) if not any(each.data.trie is part.trie for part in parts)]
        resources = resources.reserving(table_bytes(words) + sum(map(resting_bytes, replaced)))
        resources.require(words, "the words of these counts")
        first, second = (part.settings for part in parts)
        with open_store_for(parts, resources) as store:
            check_total(part.columns[0] for part in parts)
            total = add_counts(parts, store).with_settings(
                tokenizer=tokenizer,
                closed=first.closed and second.closed,
                cut_off=first.cut_off or second.cut_off,
                mapped=first.mapped + second.mapped,
            )
        return Counts(total, self.inputs | other.inputs, self.own_files | other.own_files)

    def __radd__(self, other: int) -> "Counts":
        return self if other == 0 else NotImplemented  # so that `sum` works

    def truncated(self, order: int) -> "Counts":
        """These counts without the orders above `order`. Copies nothing."""
        return replace(self, data=self.data.truncated(order))

    def with_vocabulary(
        self,
        vocab: WordList | None = None,
        *,
        max_vocab: int | None = None,
        min_count: int = 1,
        closed_vocab: bool = False,
        memory: Memory = None,
        temp_dir: PathName | None = None,
    ) -> "Counts":
        """The counts that `count` would have given with these options, which mean the same as there."""
        tokenizer, unk = self.tokenizer or Tokenizer(), self.data.settings.unk
        options = TextOptions(tokenizer, False, vocab, max_vocab, min_count, closed_vocab, unk)
        counts = self.with_rules(options.reading.rules, resources_for(None, memory, temp_dir))
        return replace(counts, inputs=self.inputs | options.inputs)

    def with_rules(self, rules: VocabularyRules, resources: Resources) -> "Counts":
        if rules.keeps_all:
            return self
        data = self.data
        vocabulary, ids, mapped = rules.apply(
            PackedWords(self.vocabulary.text, self.vocabulary.offsets, data.columns[0])
        )
        if data.settings.mapped.tokens and (new := np.flatnonzero(self.vocabulary.ids_of(vocabulary) < 0)).size:
            raise UsageError(
                f"these counts had their vocabulary limited, so how often {quoted(vocabulary[new[0]])} was seen is no "
                "longer known. List only words that they have, or count the text again"
            )
        if vocabulary != self.vocabulary:
            resources = resources.reserving(table_bytes(vocabulary.cost))
            with open_store_for([data], resources) as store:
                data = with_other_words(data, vocabulary, ids, store)
        return replace(self, data=data.with_settings(closed=rules.closed, mapped=data.settings.mapped + mapped))

    def save(
        self,
        path: PathName,
        *,
        format: str | None = None,
        threads: int | None = None,
        memory: Memory = None,
        temp_dir: PathName | None = None,
    ) -> None:
        """Write the counts to a file, or to standard output for "-".

        Args:
            path: A name that ends in .txt or .tsv gives SRILM's text format, and any other our counts file. A further
                .gz, .bz2, .xz or .zst compresses it.
            format: "srilm" or "tally", whatever the name.
            threads: How many to use. The default is one for each core.
            memory: The most to use, such as "2G". What does not fit goes through scratch files.
            temp_dir: The folder for those files.
        """
        output = CountsOutput.checked(path, format, self.inputs)
        save_counts(self.data, output, resources_for(threads, memory, temp_dir, path))

    def __reduce__(self) -> tuple[Any, ...]:
        return Counts, (self.data, self.inputs, self.own_files)

    def __repr__(self) -> str:
        return f"<Counts of order {self.order}: {len(self):,} n-grams>"
