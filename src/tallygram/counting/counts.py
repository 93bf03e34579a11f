"""N-gram counts, as users hold them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from tallygram.counting.from_rows import build_counts, check_total, counts_from_rows
from tallygram.formats.count_text import CountRows, write_count_text
from tallygram.formats.counts_file import write_counts_file
from tallygram.formats.models import format_for
from tallygram.formats.settings_file import TextSettings, write_with_settings
from tallygram.io.files import STANDARD_STREAM, Decoding, PathName
from tallygram.io.output import check_output, open_output, split_compression
from tallygram.io.run_files import Inputs
from tallygram.ngrams.layout import CountColumns
from tallygram.ngrams.trie import check_order
from tallygram.ngrams.union import summed
from tallygram.runtime import parallel
from tallygram.runtime.arrays import Integers, WordIds, narrowed
from tallygram.runtime.errors import UsageError, quoted
from tallygram.runtime.parallel import blocks
from tallygram.text.corpus import Counted, Sentence
from tallygram.text.tokenizer import Tokenizer, common_tokenizer
from tallygram.text.vocabulary import UNKNOWN, Vocabulary
from tallygram.text.vocabulary_rules import VocabularyRules, WordList

COUNT_FORMATS = ("tally", "srilm")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Counts(CountColumns, Counted):
    """How often each n-gram occurs, for every order up to `order`. Look one up as `counts["the cat"]`."""

    suffixes: tuple[Integers, ...]
    inputs: Inputs = field(default_factory=Inputs)  # the text files, which nothing may be saved over
    own_files: Inputs = field(default_factory=Inputs)  # counts files, which only newer counts may replace

    @classmethod
    def linked(cls, counts: CountColumns, suffixes: Sequence[Integers], **files: Inputs) -> "Counts":
        parts = {each.name: getattr(counts, each.name) for each in fields(CountColumns)}
        return replace(cls(**parts, suffixes=tuple(suffixes)), **files)  # type: ignore[arg-type]

    @classmethod
    def from_table(cls, table: Mapping[Any, int], order: int | None = None, *, closed_vocab: bool = False) -> "Counts":
        """Counts from `{"the cat": 3, ("the", "dog"): 1}`. No sentence markers are added.

        A shorter n-gram that is not listed gets the counts of the longer ones that end in it.
        """
        if order is not None:
            check_order(order)
        ids: dict[str, int] = {}
        listed: dict[int, list[list[int]]] = {}
        for ngram, count in table.items():
            words = Tokenizer().split(ngram) if isinstance(ngram, str) else ngram
            if not (isinstance(words, Sequence) and words and all(isinstance(word, str) and word for word in words)):
                raise UsageError(f"an n-gram is a string or a tuple of words, not {ngram!r:.60}")
            if not (isinstance(count, (int, float, np.number)) and 0 <= count < 1e18 and count == int(count)):
                raise UsageError(f"the count of {ngram!r:.60} must be a whole number from 0, not {count!r:.60}")
            check_order(len(words))
            listed.setdefault(len(words), []).append([*(ids.setdefault(word, len(ids)) for word in words), int(count)])
        arrays = {length: np.array(rows, np.int64).T for length, rows in listed.items()}
        rows = CountRows(
            list(ids), {k: (list(each[:-1].astype(np.int32, "C")), each[-1]) for k, each in arrays.items()}
        )
        with parallel.threads(None):
            counts = cls.linked(*counts_from_rows(rows, order, None, UNKNOWN))
        return counts.with_vocabulary(closed_vocab=closed_vocab)

    @property
    def order(self) -> int:
        return self.trie.order

    @property
    def ngrams(self) -> list[int]:
        """The number of distinct n-grams seen of each order, from the unigrams up."""
        return [int(np.count_nonzero(column)) for column in self.columns]

    @property
    def tokens(self) -> int:
        """With one `</s>` for each sentence."""
        return int(self.columns[0].sum(dtype=np.int64)) - int(self.columns[0][self.vocabulary.start_id])

    @cached_property
    def _query_tokenizer(self) -> Tokenizer:
        return replace(self.tokenizer or Tokenizer(), takes_ids=self.vocabulary.is_of_token_ids)

    def __getitem__(self, ngram: Sentence) -> int:
        tokenizer = self._query_tokenizer
        tokens = tokenizer.split(ngram) if isinstance(ngram, str) else [tokenizer.token(word) for word in ngram]
        if not 1 <= len(tokens) <= self.order:
            raise UsageError(f"these counts hold n-grams of 1 to {self.order} tokens, not of {len(tokens)}")
        row = self.trie.find_one([self.vocabulary.id(token) for token in tokens])
        return int(self.columns[len(tokens) - 1][row]) if row >= 0 else 0

    def __contains__(self, ngram: Sentence) -> bool:
        return self[ngram] > 0

    def __len__(self) -> int:
        return sum(self.ngrams)

    def __iter__(self) -> Iterator[tuple[str, ...]]:
        return (ngram for ngram, _ in self.items())

    def items(self, order: int | None = None) -> Iterator[tuple[tuple[str, ...], int]]:
        """Each n-gram seen, of one order or of all, with its count; by order, then sorted by word."""
        if order is not None and order not in range(1, self.order + 1):
            raise UsageError(f"these counts have the orders 1 to {self.order}, not {order!r}")
        words = np.array(list(self.vocabulary), object)
        for k in [order] if order else range(1, self.order + 1):
            for rows in blocks(self.trie.sizes[k - 1]):
                counts = self.columns[k - 1][rows]
                ngrams = words[self.trie.ngrams(k, rows)[:, counts > 0]]
                yield from zip(zip(*ngrams, strict=True), counts[counts > 0].tolist(), strict=True)

    def __add__(self, other: "Counts") -> "Counts":
        """The counts of both texts together. If one had its vocabulary limited, the other gets that vocabulary."""
        if not isinstance(other, Counts):
            return NotImplemented
        if self.order != other.order:
            raise UsageError(f"cannot add counts of order {self.order} and {other.order}; `truncated` lowers an order")
        tokenizer = common_tokenizer([(each.tokenizer, each.vocabulary) for each in (self, other)], "counts")
        if (self.mapped.tokens or other.mapped.tokens) and self.vocabulary != other.vocabulary:
            limited = self if self.mapped.tokens else other
            rules = VocabularyRules(limited.vocabulary)
            if self.mapped.tokens and other.mapped.tokens:
                raise UsageError(
                    "these counts were limited to different vocabularies, so <unk> means other words in each. "
                    "Count both texts with one --vocab, or limit the vocabulary after adding"
                )
            return limited + other.ruled(rules) if limited is self else self.ruled(rules) + limited
        check_total([self.columns[0], other.columns[0]])
        vocabulary, word_maps = Vocabulary.union([self.vocabulary, other.vocabulary])
        with parallel.threads(None):
            both = [(self.trie, self.columns), (other.trie, other.columns)]
            trie, columns = summed(both, word_maps, len(vocabulary))
            closed, cut_off = self.closed and other.closed, self.cut_off or other.cut_off
            total = CountColumns(
                vocabulary, trie, tuple(columns), tokenizer, self.unk, closed, cut_off, self.mapped + other.mapped
            )
            return Counts.linked(
                total,
                trie.all_suffixes(),
                inputs=self.inputs | other.inputs,
                own_files=self.own_files | other.own_files,
            )

    def __radd__(self, other: int) -> "Counts":
        return self if other == 0 else NotImplemented  # so that `sum` works

    def truncated(self, order: int) -> "Counts":
        """These counts without the orders above `order`. Copies nothing."""
        check_order(order)
        if order > self.order:
            raise UsageError(f"these counts go up to order {self.order}, so they cannot give order {order}")
        trie = self.trie.truncated(order)
        return replace(self, trie=trie, columns=self.columns[:order], suffixes=self.suffixes[:order])

    def with_vocabulary(
        self,
        vocab: WordList | None = None,
        *,
        max_vocab: int | None = None,
        min_count: int = 1,
        closed_vocab: bool = False,
    ) -> "Counts":
        """The counts that `count` would have given with these options."""
        tokenizer = self.tokenizer or Tokenizer()
        return self.ruled(
            VocabularyRules.of(vocab, max_vocab, min_count, closed_vocab, tokenizer, self.unk, Decoding())
        )

    def ruled(self, rules: VocabularyRules) -> "Counts":
        if rules.keeps_all:
            return self
        vocabulary, ids, mapped = rules.apply(self.vocabulary, self.columns[0])
        if self.mapped.tokens and (new := np.flatnonzero(self.vocabulary.ids_of(vocabulary) < 0)).size:
            raise UsageError(
                f"these counts had their vocabulary limited, so how often {quoted(vocabulary[new[0]])} was seen is no "
                "longer known. List only words that they have, or count the text again"
            )
        if vocabulary == self.vocabulary:
            return replace(self, closed=rules.closed)
        by_order: dict[int, tuple[list[WordIds], Integers]] = {
            order: (list(self.trie.ngrams(order, slice(0, len(column)))), column)
            for order, column in enumerate(self.columns, 1)
        }
        with parallel.threads(None):
            trie, columns, _, suffixes = build_counts(CountRows([], by_order), ids, vocabulary, self.order)
        changes: dict[str, Any] = {"columns": tuple(map(narrowed, columns)), "suffixes": tuple(suffixes)}
        return replace(
            self, vocabulary=vocabulary, trie=trie, closed=rules.closed, mapped=self.mapped + mapped, **changes
        )

    def save(self, path: PathName, *, format: str | None = None, threads: int | None = None) -> None:
        """Write SRILM's text format if the name ends in .txt or .tsv, and the counts file otherwise."""
        format = count_format_for(path, format)
        check_output(path, self.inputs)
        with parallel.threads(threads):
            if format == "srilm":
                settings = TextSettings(self.tokenizer, self.unk, closed=self.closed, mapped=self.mapped)
                write_with_settings(path, settings, lambda out: write_count_text(self, out))
                return
            with open_output(path) as out:
                write_counts_file(self, out)

    def __repr__(self) -> str:
        return f"<Counts of order {self.order}: {len(self):,} n-grams>"


def count_format_for(path: PathName, format: str | None) -> str:
    if format is None:
        if path == STANDARD_STREAM or split_compression(path)[0].endswith((".txt", ".tsv")):
            return "srilm"
        if format_for(path, None) == "arpa":
            raise UsageError(
                f"{path} is the name of an ARPA model, which `train` makes; "
                "for counts, use a name that ends in .counts or .txt, or give --format"
            )
        return "tally"
    if format not in COUNT_FORMATS:
        raise UsageError(f"unknown format {format!r}; choose from {', '.join(COUNT_FORMATS)}")
    return format
