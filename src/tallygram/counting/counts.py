"""N-gram counts, as users hold them."""

from dataclasses import dataclass

from tallygram.arrays import Integers
from tallygram.errors import UsageError
from tallygram.formats.output import FileIdentity
from tallygram.text.corpus import Sentence
from tallygram.text.tokenizer import Tokenizer
from tallygram.text.vocabulary import Vocabulary
from tallygram.trie.trie import Trie


@dataclass(frozen=True, eq=False, repr=False)
class Counts:
    """How often each n-gram occurs, for every order up to `order`. Look one up as `counts["the cat"]`."""

    vocabulary: Vocabulary
    tokenizer: Tokenizer
    unk: str
    trie: Trie
    columns: tuple[Integers, ...]
    suffixes: tuple[Integers, ...]
    inputs: frozenset[FileIdentity] = frozenset()  # the text files, which nothing may be saved over

    @property
    def order(self) -> int:
        return self.trie.order

    @property
    def ngrams(self) -> list[int]:
        """The number of distinct n-grams of each order, from the unigrams up."""
        return self.trie.sizes

    def __getitem__(self, ngram: Sentence) -> int:
        tokenizer = self.tokenizer
        tokens = tokenizer.split(ngram) if isinstance(ngram, str) else [tokenizer.token(word) for word in ngram]
        if not 1 <= len(tokens) <= self.order:
            raise UsageError(f"these counts hold n-grams of 1 to {self.order} tokens, not of {len(tokens)}")
        row = self.trie.find_one([self.vocabulary.id(token) for token in tokens])
        return int(self.columns[len(tokens) - 1][row]) if row >= 0 else 0

    def __repr__(self) -> str:
        return f"<Counts of order {self.order}: {sum(self.ngrams):,} n-grams>"
