"""Blocks of whole sentences, which is what every corpus is read as, and how sentences in Python become them."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import accumulate, chain, pairwise
from operator import length_hint
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tallygram.io import files
from tallygram.io.lines import count_lines
from tallygram.runtime.arrays import Integers, WordIds
from tallygram.runtime.errors import UsageError, lone_surrogate, option
from tallygram.text.tokenizing._listing import document_lines, lines_of, text_lines
from tallygram.text.tokenizing.tokenizer import Tokenizer
from tallygram.text.words.word_table import LIST_LINE_END, LIST_TOKEN_END, WordTable

Sentence: TypeAlias = str | Sequence[str] | Sequence[int]

BLOCK_SENTENCES = 2048
ID_LIMIT = 1 << 24  # far above any tokeniser's size, and low enough for an array with a place for each id


class _MissingText(str):
    """The empty text that stands for a missing value, such as None or NaN. Its score is NaN."""

    def __reduce__(self) -> str:
        return "MISSING_TEXT"  # so that it is still the one object after pickling


MISSING_TEXT = _MissingText()


def _missing_among(texts: Sequence[Any]) -> tuple[int, ...]:
    return tuple(index for index, text in enumerate(texts) if text is MISSING_TEXT)


@dataclass(frozen=True)
class Block:
    """Whole sentences in UTF-8: lines of text or, if `listed`, tokens that are split already."""

    data: bytes
    listed: bool = False
    document_starts: Integers | None = None  # the first sentence of each, where they have several
    missing: tuple[int, ...] = ()  # the indexes of the documents, or else the sentences, that were missing values

    @classmethod
    def of_documents(cls, documents: Sequence[str]) -> "Block":
        """Each line of a document is a sentence."""
        try:
            data, starts = document_lines(documents)
        except UnicodeEncodeError as error:
            raise lone_surrogate(error) from None
        return cls(data, document_starts=starts, missing=() if all(documents) else _missing_among(documents))

    @classmethod
    def joined(cls, blocks: Sequence["Block"]) -> "Block":
        """From several that `of_documents` made."""
        firsts = np.cumsum([0, *(count_lines(block.data) for block in blocks[:-1])])
        starts = [block.document_starts + first for block, first in zip(blocks, firsts, strict=True)]
        offsets = accumulate(map(len, starts), initial=0)
        missing = [offset + index for block, offset in zip(blocks, offsets, strict=False) for index in block.missing]
        data = b"".join(block.data for block in blocks)
        return cls(data, document_starts=np.concatenate(starts), missing=tuple(missing))

    def by_document(self, per_sentence: NDArray[Any]) -> NDArray[Any]:
        """The sum for each document, if the sentences are in documents."""
        return per_sentence if self.document_starts is None else np.add.reduceat(per_sentence, self.document_starts)

    @classmethod
    def of(cls, sentences: Sequence[Sentence], tokenizer: Tokenizer) -> "Block":
        if lines := text_lines(sentences, sys.maxsize):  # or else some are lists, or have a flaw that `_listed` names
            return cls(lines[0])
        return cls(b"".join(_listed(sentence, tokenizer) + LIST_LINE_END for sentence in sentences), True)

    def tokenized(self, tokenizer: Tokenizer) -> "Block":
        """Ready for a word table, which needs no tokeniser."""
        if self.listed:
            return self
        data = tokenizer.spaced(self.data)
        if not (subwords := tokenizer.subwords):
            return self if data is self.data else Block(data, False, self.document_starts)
        return Block(subwords.encoder(tokenizer.is_for_queries).listed(lines_of(data)), True, self.document_starts)

    def encode(self, table: WordTable, tokenizer: Tokenizer, **framing: Any) -> tuple[WordIds, int, int]:
        """Its word ids, with the options and the further results of `WordTable.encode`."""
        if (subwords := tokenizer.subwords) and not self.listed:
            lines = lines_of(tokenizer.spaced(self.data))
            return subwords.encoder(tokenizer.is_for_queries).numbered(lines).word_ids(table, **framing)
        block = self.tokenized(tokenizer)
        return table.encode(block.data, block.listed, **framing)

    @property
    def line_end(self) -> bytes:
        return LIST_LINE_END if self.listed else b"\n"

    def pieces(self, most_bytes: int) -> Iterator["Block"]:
        """Its sentences, in blocks that are no larger or are one sentence. They lose their documents."""
        start = 0
        while start < len(self.data):
            last = self.data.rfind(self.line_end, start, start + most_bytes)
            stop = 1 + (last if last >= 0 else self.data.index(self.line_end, start))
            yield Block(self.data[start:stop], self.listed)
            start = stop

    def tokens(self, tokenizer: Tokenizer) -> Iterator[list[bytes]]:
        """The tokens of each sentence."""
        block = self.tokenized(tokenizer)
        if block.listed:
            for line in block.data.split(LIST_LINE_END)[:-1]:
                yield [token for token in line.split(LIST_TOKEN_END) if token]
        else:
            yield from map(bytes.split, block.data.split(b"\n")[:-1])


@dataclass(frozen=True, kw_only=True)
class IdBlock(Block):
    """Whole sentences of token ids, which have no `data`."""

    ids: NDArray[np.int32] = field(repr=False)  # end to end, each from 0 and below ID_LIMIT
    lengths: NDArray[np.int64] = field(repr=False)  # of each sentence

    @classmethod
    def of_ids(cls, ids: NDArray[Any], lengths: Integers) -> "IdBlock":
        return cls(b"", True, ids=ids.astype(np.int32), lengths=lengths.astype(np.int64))

    def pieces(self, most_bytes: int) -> Iterator[Block]:
        yield self

    def tokenized(self, tokenizer: Tokenizer) -> Block:
        """Each id as the word that it stands for."""
        distinct, places = np.unique(self.ids, return_inverse=True)
        words = np.array([tokenizer.token(each).encode() for each in distinct.tolist()], object)[places].tolist()
        edges = pairwise([0, *np.cumsum(self.lengths).tolist()])
        return Block(b"".join(LIST_TOKEN_END.join(words[start:stop]) + LIST_LINE_END for start, stop in edges), True)

    def encode(
        self, table: WordTable, tokenizer: Tokenizer, *, known: WordIds | None = None, **framing: Any
    ) -> tuple[WordIds, int, int]:
        """`known` is as `WordTable.encode_ids` takes it, and saves work if it is kept for this table's next block."""
        known = np.zeros(self.ids.max(initial=0) + 1, np.int32) if known is None else known
        return table.encode_ids(self.ids, self.lengths, known, tokenizer.spell_ids, **framing)


class _Listed(bytes):
    """A sentence that `_listed` has encoded already."""


def _listed(sentence: Any, tokenizer: Tokenizer) -> bytes:
    if isinstance(sentence, _Listed):
        return sentence
    try:
        if isinstance(sentence, str):
            return LIST_TOKEN_END.join(map(str.encode, tokenizer.split(sentence)))
        if isinstance(sentence, Mapping):
            raise _needs_field(sentence)
        tokens = sentence.tolist() if hasattr(sentence, "tolist") else sentence
        if isinstance(tokens, (list, tuple)) and (line := tokenizer.lines.line(list(tokens))):
            return line[0]
        if not isinstance(tokens, (bytes, bytearray)):
            with suppress(TypeError):
                return LIST_TOKEN_END.join(map(str.encode, map(tokenizer.token, tokens)))
    except UnicodeEncodeError as error:
        raise lone_surrogate(error) from None
    raise UsageError(f"a sentence is a string, or a list of strings or of token ids, not {sentence!r:.60}")


def _needs_field(names: Iterable[object]) -> UsageError:
    return UsageError(
        f"these are records, not sentences: name the field that holds the text with {option('field')} "
        f"(they have {list(names)!r:.200})"
    )


def column_names(table: Any) -> list[Any] | None:
    """Of a table of pandas, Polars, Arrow or Hugging Face. None for anything else."""
    kind = type(table)  # a pandas Series would answer to the name of any of its rows
    if hasattr(kind, "collect_schema"):
        return list(table.collect_schema().names())
    if hasattr(kind, "column_names"):
        return None if table.column_names is None else list(table.column_names)
    if hasattr(kind, "columns"):
        return list(table.columns)
    return list(table.schema.names) if hasattr(kind, "read_next_batch") or hasattr(kind, "scanner") else None


def column_values(column: Iterable[Any]) -> Iterable[Any]:
    """Arrow's values are converted a slice at a time, which is many times quicker than one by one."""
    array: Any = column
    if not hasattr(type(array), "to_pylist"):
        return column
    starts = range(0, len(array), BLOCK_SENTENCES)
    return chain.from_iterable(array[start : start + BLOCK_SENTENCES].to_pylist() for start in starts)


def plain_value(value: Any) -> Any:
    """The content of an Arrow scalar, and MISSING_TEXT for each library's missing value."""
    value = value.as_py() if hasattr(value, "as_py") else value
    is_nan = isinstance(value, (float, np.floating)) and value != value
    return MISSING_TEXT if is_nan or value is None or value is getattr(sys.modules.get("pandas"), "NA", None) else value


def sentence_blocks(sentences: Iterable[Sentence], tokenizer: Tokenizer) -> Iterator[Block]:
    """A missing value is an empty sentence."""
    if not isinstance(sentences, (list, tuple)):
        if (names := column_names(sentences)) is not None:
            raise _needs_field(names)
        yield from _blocks_one_by_one(column_values(sentences), tokenizer)
        return
    start = 0
    while start < len(sentences):  # a loop over each would hold up the threads that score
        batch = sentences[start : start + BLOCK_SENTENCES]
        if lines := text_lines(batch, files.BLOCK_CHARACTERS // 4):  # so that few paragraphs still fill every thread
            yield Block(lines[0])
        else:
            yield from _blocks_one_by_one(batch, tokenizer)
        start += lines[1] if lines else len(batch)


def _blocks_one_by_one(sentences: Iterable[Sentence], tokenizer: Tokenizer) -> Iterator[Block]:
    # A list is encoded at once, since a generator may fill the same list again, and only then is its size known.
    values = (each if isinstance(each, (str, list)) else plain_value(each) for each in sentences)
    encoded = (each if isinstance(each, str) else _Listed(_listed(each, tokenizer)) for each in values)
    return (replace(Block.of(batch, tokenizer), missing=_missing_among(batch)) for batch in batches(encoded))


def batches(texts: Iterable[Any], size_of: Callable[[Any], int] = length_hint) -> Iterator[list[Any]]:
    """Lists of sentences or documents, each as much as a block should hold."""
    batch, size = [], 0
    for text in texts:
        batch.append(text)
        size += size_of(text)
        if len(batch) >= BLOCK_SENTENCES or size >= files.BLOCK_CHARACTERS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
