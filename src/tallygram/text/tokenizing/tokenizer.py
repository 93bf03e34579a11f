"""The tokenisers. Each rewrites text so that splitting at ASCII white space gives its tokens."""

import operator
import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallygram.io.files import PathName, open_raw
from tallygram.runtime.arrays import Bytes
from tallygram.runtime.errors import UsageError, lone_surrogate, option
from tallygram.runtime.lazy import cached_property
from tallygram.runtime.public import shows_only
from tallygram.text.tokenizing._lines import INNER_CURLY_APOSTROPHE, LineMaker, takes_ids
from tallygram.text.tokenizing._segment import Role, Segmenter
from tallygram.text.tokenizing.folding import check_pipeline
from tallygram.text.tokenizing.piece_check import require_pieces
from tallygram.text.tokenizing.subwords import (
    SUBWORD_KINDS,
    UNKNOWN_PIECE_IN_QUERIES,
    UNKNOWN_PIECE_IN_TRAINING,
    Subwords,
    open_subwords,
    subwords_for,
    tokenizer_file,
)
from tallygram.text.words.vocabulary import SPECIAL_WORDS, START, UNKNOWN, Vocabulary, pack

TOKENIZERS = ("whitespace", "words", "chars")
SPACE_TOKEN = "▁"  # stands for white space in a character model, so that ARPA can hold it

_CHARACTERS_A_TOKEN = 32  # far more than most have
_BYTE_ORDER_MARK = "\ufeff"
_ROLES = {
    "\n": Role.LINE_END,
    SPACE_TOKEN: Role.SPACE,
    "'": Role.APOSTROPHE,
    "’": Role.APOSTROPHE,
    ".": Role.POINT,
    ",": Role.POINT,
    "_": Role.LETTER,
    "\u200b": Role.SINGLE,  # the zero-width space, unlike other format characters, parts words
}
# Chinese and Japanese are written without spaces, so each of these characters is a word.
_UNSPACED_SCRIPTS = ("CJK UNIFIED", "CJK COMPATIBILITY IDEOGRAPH", "HIRAGANA LETTER")


def _role_of(character: str) -> Role:
    if character in _ROLES:
        return _ROLES[character]
    if character.isspace():
        return Role.SPACE
    category, name = unicodedata.category(character), unicodedata.name(character, "")
    if category[0] == "M" or category == "Cf" or name.startswith("EMOJI MODIFIER"):
        return Role.MARK
    if category[0] == "L" and not name.startswith(_UNSPACED_SCRIPTS):
        return Role.LETTER
    return Role.DIGIT if category[0] == "N" else Role.SINGLE


_segmenter = Segmenter(_role_of)


@shows_only("name", "lowercase", "like", "split")
@dataclass(frozen=True)
class Tokenizer:
    name: str = "whitespace"
    lowercase: bool = False
    source: bytes = field(default=b"", repr=False)  # the file of a subword tokeniser
    # Whether `words` straightens a curly apostrophe inside a word. A model trained without that rule keeps it off.
    folds_apostrophes: bool = field(default=True, repr=False, compare=False)
    like: str | None = None  # the pipeline whose folding is applied to text before it is split
    # Whether this subword tokeniser split the training text, so that `like` says how that text was folded, and unknown
    # pieces were not counted as <unk>. It is False for other tools' models, and for files before format version 3.
    is_from_training: bool = field(default=False, repr=False, compare=False)
    # Set by `for_queries`, since a model's own tokeniser knows a little about the model.
    is_for_queries: bool = field(default=False, repr=False, compare=False)
    vocabulary: Vocabulary | None = field(default=None, repr=False, compare=False)
    # Whether the model's words are subword pieces and it names no tokeniser, so that plain text is refused.
    expects_pieces: bool = field(default=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "lowercase", bool(self.lowercase))
        if self.name not in (SUBWORD_KINDS if self.source else TOKENIZERS):
            raise UsageError(
                f"unknown tokeniser {self.name!r}; choose from {', '.join(TOKENIZERS)}, or give a file "
                "or a Hugging Face repository as owner/name"
            )
        if self.like is not None:
            check_pipeline(self.like)
            if self.name != "sentencepiece":
                raise UsageError(
                    f"{option('like', self.like)} folds text for a SentencePiece model, "
                    f"so it needs one, as in {option('tokenize', 'sp.model')}"
                )
            if not self.lowercase:
                raise UsageError(
                    f"{option('like', self.like)} always puts text in lower case, "
                    f"so {option('lowercase', False)} cannot apply"
                )

    @classmethod
    def of(cls, choice: "PathName | Tokenizer", lowercase: bool = False, like: str | None = None) -> "Tokenizer":
        """From a name, a SentencePiece model, a tokenizer.json, or a Hugging Face repository that has one."""
        if like is not None:
            return replace(cls.of(choice, lowercase=True), like=like)
        if isinstance(choice, Tokenizer):
            return replace(choice, lowercase=choice.lowercase or lowercase)
        if choice in TOKENIZERS or not (path := tokenizer_file(choice)):
            return cls(os.fspath(choice), lowercase)
        with open_raw(path) as file:
            source = file.read()
        is_json = source.removeprefix(_BYTE_ORDER_MARK.encode()).lstrip().startswith(b"{")
        tokenizer = cls("huggingface" if is_json else "sentencepiece", lowercase, source or b"empty")
        open_subwords(tokenizer.name, tokenizer.source)  # so that a wrong file is refused now
        return tokenizer

    def in_place_of(self, stored: "Tokenizer | None") -> "Tokenizer":
        """The tokeniser of a model for which this one is asked. Naming its own file again loses nothing it records."""
        return stored if stored and self.source and self.source == stored.source else self

    @property
    def description(self) -> dict[str, Any]:
        """What a file records of it, beside its `source`."""
        description: dict[str, Any] = {"name": self.name, "lowercase": self.lowercase}
        if self.name == "words" and self.folds_apostrophes:
            description["folds_apostrophes"] = True
        if self.like:
            description["like"] = self.like
        if self.source and self.is_from_training:
            description["trained"] = True
        return description

    @classmethod
    def from_description(cls, description: dict[str, Any], source: bytes) -> "Tokenizer":
        fields: dict[str, Any] = {"folds_apostrophes": False, **description, "source": source}
        is_from_training = bool(fields.pop("trained", False))
        return cls(**fields, is_from_training=is_from_training)

    def fitted_to(self, vocabulary: Vocabulary) -> "Tokenizer":
        """It leaves curly apostrophes alone if the vocabulary has words with them, which could not be reached."""
        if self.name != "words" or not self.folds_apostrophes:
            return self
        places = [match.start() for match in re.finditer("’".encode(), vocabulary.text.data)]
        words = (vocabulary[each] for each in (vocabulary.offsets.searchsorted(places, "right") - 1).tolist())
        return replace(self, folds_apostrophes=not any(map(INNER_CURLY_APOSTROPHE.search, words)))

    def for_queries(self, vocabulary: Vocabulary) -> "Tokenizer":
        """It refuses token ids unless the vocabulary is made of them, and never turns text into a literal `<unk>`."""
        return replace(self.fitted_to(vocabulary), is_for_queries=True, vocabulary=vocabulary)

    def could_give(self, vocabulary: Vocabulary) -> bool:
        """Whether each of these words is a token that it would leave as it is."""
        if self.is_plain:
            return True
        words = [word for word in vocabulary if word not in SPECIAL_WORDS and word != SPACE_TOKEN]
        if subwords := self.subwords:
            return all(subwords.could_give(word) and (word == word.lower() or not self.lowercase) for word in words)
        return self.fitted_to(vocabulary).spaced("\n".join(words).encode()).split() == " ".join(words).encode().split()

    @cached_property
    def subwords(self) -> Subwords | None:
        return self._subwords_opener()() if self.source else None

    def _subwords_opener(self) -> Callable[[], Subwords]:
        return partial(subwords_for, self.name, self.source, self.is_from_training, bool(self.like))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("subwords", "lines")}

    def __str__(self) -> str:
        if self.like:
            return f"{self.name}, folded like {self.like}"
        return self.name + (", lower-cased" if self.lowercase else "")

    @property
    def is_plain(self) -> bool:
        """Whether it leaves text as it is."""
        return self.name == "whitespace" and not self.lowercase

    @property
    def options(self) -> list[str]:
        """Those that ask for it, as a message names them."""
        named = [option("tokenize", "FILE" if self.source else self.name)] * (self.name != "whitespace")
        if self.like:
            return [*named, option("like", self.like)]
        return named + [option("lowercase", True)] * self.lowercase

    @property
    def unknown_id_spelling(self) -> str:
        """The word for the token id of the unknown piece. A model that we did not train so takes it as `<unk>`."""
        if not self.is_from_training:
            return UNKNOWN
        return UNKNOWN_PIECE_IN_QUERIES if self.is_for_queries else UNKNOWN_PIECE_IN_TRAINING

    @cached_property
    def lines(self) -> LineMaker:
        return LineMaker(self, _segmenter, SPACE_TOKEN.encode(), self._subwords_opener())

    def normalize(self, text: str) -> str:
        return self.lines.normalize(text)

    def spaced(self, lines: bytes) -> bytes:
        """The same lines of UTF-8, normalised and, but for subwords, with ASCII white space between their tokens."""
        if self.expects_pieces and self.vocabulary:
            require_pieces(lines, self.vocabulary)
        if self.is_plain and not _has_byte_order_mark(lines):
            return lines
        # Files joined with `cat`, or read with a plain `open`, have byte-order marks at line starts.
        return self.lines.spaced(lines.decode().removeprefix(_BYTE_ORDER_MARK).replace("\n" + _BYTE_ORDER_MARK, "\n"))

    def split(self, text: str) -> list[str]:
        """The tokens of one sentence."""
        try:
            line = text.encode()
        except UnicodeEncodeError as error:
            raise lone_surrogate(error) from None
        if subwords := self.subwords:
            return subwords.split([self.spaced(line).decode()], self.is_for_queries)[0]
        return [token.decode() for token in self.spaced(line.replace(b"\n", b" ")).split()]

    def history(self, text: str | Iterable[str | int]) -> list[str]:
        """The tokens of an unfinished sentence: to a character model, a final space is one of them."""
        if not isinstance(text, str):
            return list(map(self.token, text))
        tokens = self.split(text)
        if self.name == "chars" and text and self.token(text[-1]) == SPACE_TOKEN and tokens != ["<s>"]:
            tokens.append(SPACE_TOKEN)
        return tokens

    def end_of_history(self, text: str | Iterable[str | int], count: int) -> list[str]:
        """The `history`, or the end of a long one: over `count` tokens, of which the first is not `<s>`."""
        tokens, size = list[str](), _CHARACTERS_A_TOKEN * count
        if isinstance(text, (list, tuple)) and len(text) > size:
            tokens = self.history(text[-count - 1 :])
        elif isinstance(text, str) and len(text) > 2 * size and not self.source:  # a piece may depend on all the line
            tokens = self.history(text[cut:]) if (cut := text.rfind(" ", 0, -size)) > 0 else []
        return tokens if len(tokens) > count and tokens[0] != START else self.history(text)

    def token(self, token: str | int) -> str:
        """The vocabulary's spelling of a token that the user has already split off, or of a token id."""
        if isinstance(token, str):
            return self.lines.token(token)
        number, subwords = operator.index(token), self.subwords
        if not (subwords or takes_ids(self.vocabulary)):
            raise UsageError(
                f"{number} is a number, but this vocabulary holds words, not token ids. "
                f'For the word at that place write model.vocabulary[{number}], and for the number itself "{number}"'
            )
        if number < 0 or (subwords and number >= len(subwords.pieces)):
            raise UsageError(f"{number} is not a token id of this tokeniser; leave out any padding")
        return subwords.encoder_with(self.unknown_id_spelling).pieces[number] if subwords else str(number)

    def spell_ids(self, ids: NDArray[np.int32]) -> tuple[Bytes, NDArray[np.int64]]:
        """The `token` of each of these ids, none of them negative, as packed words."""
        self.token(int(ids.max()))  # which refuses ids that are out of place
        pieces = subwords.encoder_with(self.unknown_id_spelling).pieces if (subwords := self.subwords) else None
        return pack([pieces[each].encode() if pieces else b"%d" % each for each in ids.tolist()])


def common_tokenizer(parts: Sequence[tuple[Tokenizer | None, Vocabulary]], what: str) -> Tokenizer | None:
    """The one tokeniser of several models or counts. One that names none must have words that fit the others'."""
    known = list(dict.fromkeys(tokenizer for tokenizer, _ in parts if tokenizer))
    if len(known) > 1:
        raise UsageError(
            f"these {what}, or the options given for them, have different tokenisers ({known[0]}; {known[1]}), so "
            "their words differ. To change a tokeniser, start again from the text"
        )
    if known and not all(tokenizer or known[0].could_give(vocabulary) for tokenizer, vocabulary in parts):
        raise UsageError(
            f"one of these {what} has a tokeniser ({known[0]}) that would change the words of another, which names "
            f"none. Say how to tokenise when you load them, with {option('tokenize')} and {option('lowercase', True)} "
            f"or {option('lowercase', False)}"
        )
    if not known:
        return None
    return replace(
        known[0],
        folds_apostrophes=all((each or known[0]).fitted_to(words).folds_apostrophes for each, words in parts),
        is_from_training=any(each and each.is_from_training for each, _ in parts),
    )


def _has_byte_order_mark(data: bytes) -> bool:
    # Looking for one byte is many times faster than looking for three.
    return b"\xef" in data and _BYTE_ORDER_MARK.encode() in data
