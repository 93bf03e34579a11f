"""The options that say how a corpus becomes words, as `count` and `train` take them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tallygram.io.decoding import Decoding
from tallygram.io.files import PathName
from tallygram.io.run_files import Inputs
from tallygram.runtime.checks import whole_number
from tallygram.runtime.errors import option
from tallygram.runtime.lazy import cached_property
from tallygram.text.corpus import Corpus, CorpusLike, share_options
from tallygram.text.encode import KeptText, Reading
from tallygram.text.tokenizing.tokenizer import Tokenizer
from tallygram.text.vocabulary_rules import VocabularyRules, WordList, listed_vocabulary
from tallygram.text.words.vocabulary import UNKNOWN, Vocabulary


@dataclass(frozen=True)
class TextOptions:
    tokenize: PathName | Tokenizer = "whitespace"
    lowercase: bool = False
    vocab: WordList | None = None
    max_vocab: int | None = None
    min_count: int = 1
    closed_vocab: bool = False
    unk: str = UNKNOWN
    field: str | Sequence[str] | None = None
    encoding: str = "utf-8"
    encoding_errors: str = "strict"
    split_sentences: bool | str = False
    ids: str | None = None
    eos_id: int | None = None
    delimiter: str | None = None
    quoting: str | None = None
    header_line: int | None = None
    like: str | None = None

    @cached_property
    def decoding(self) -> Decoding:
        return Decoding(
            self.encoding,
            self.encoding_errors,
            self.field,
            self.split_sentences,
            self.ids,
            self.eos_id,
            delimiter=self.delimiter,
            quoting=self.quoting,
            header_line=self.header_line,
        )

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return replace(Tokenizer.of(self.tokenize, self.lowercase, self.like), is_from_training=True)

    @cached_property
    def reading(self) -> Reading:
        """Checks the options, and reads the list of words."""
        limits = {"max_vocab": 1 if self.max_vocab is None else self.max_vocab, "min_count": self.min_count}
        for name, number in limits.items():
            whole_number(number, option(name))
        rules = VocabularyRules(self.word_list(self.vocab), self.max_vocab, self.min_count, self.closed_vocab)
        return Reading(self.tokenizer, self.unk, rules)

    @property
    def inputs(self) -> Inputs:
        """The files that these options name."""
        return Inputs.of(self.vocab, self.tokenize if self.tokenizer.source else None)

    def word_list(self, words: WordList | None) -> Vocabulary | None:
        return None if words is None else listed_vocabulary(words, self.tokenizer, self.unk, self.decoding)

    def corpora(self, text: CorpusLike, *others: "CorpusLike | None") -> tuple[Corpus, list[Corpus | None]]:
        """The training text of a run, and those of its held-out texts that were given."""
        given = [Corpus.of(each, self.decoding) for each in (text, *others) if each is not None]
        shared = iter(share_options(given))
        return next(shared), [None if each is None else next(shared) for each in others]

    def held_out(self, text: "CorpusLike | None") -> KeptText | None:
        return None if text is None else KeptText(Corpus.of(text, self.decoding), self.tokenizer, self.unk)
