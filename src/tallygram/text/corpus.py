"""A corpus in any of the forms that users give it, read as a stream of blocks."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from operator import length_hint
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tallygram.io import files
from tallygram.io.files import Decoding, PathName
from tallygram.io.kinds import COUNTS_GO, Kind, looks_like_counts
from tallygram.io.opening import open_input
from tallygram.io.run_files import Inputs, files_below
from tallygram.runtime import progress
from tallygram.runtime.arrays import Integers
from tallygram.runtime.errors import InputError, UsageError, quoted, warn
from tallygram.text.records import Documents, is_json_lines, json_documents, json_fields, needs_field, parquet_documents
from tallygram.text.tokenizer import Tokenizer
from tallygram.text.word_table import LIST_LINE_END, LIST_TOKEN_END

Sentence: TypeAlias = str | Sequence[str] | Sequence[int]
CorpusLike: TypeAlias = "PathName | Iterable[os.PathLike[str]] | Iterable[Sentence] | Corpus"

BLOCK_SENTENCES = 2048
_PAGE_BYTES_PER_LINE_CHARACTER = 8  # Parquet's pages may take half of the memory that the longest line may


class Counted:
    """The base of `Counts`, whose n-grams would otherwise pass for an iterable of sentences."""


@dataclass(frozen=True)
class Block:
    """Whole sentences in UTF-8: lines of text or, if `listed`, tokens that are split already."""

    data: bytes
    listed: bool = False
    document_starts: Integers | None = None  # the first sentence of each, where they have several

    @classmethod
    def of_documents(cls, documents: Sequence[str]) -> "Block":
        """Each line of a document is a sentence."""
        encoded = [document.encode(errors="replace") for document in documents]
        data = b"\n".join([*encoded, b""])
        line_ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
        sizes = np.array([len(each) + 1 for each in encoded])
        return cls(data, document_starts=line_ends.searchsorted(np.cumsum(sizes) - sizes))

    def by_document(self, per_sentence: NDArray[Any]) -> NDArray[Any]:
        """The sum for each document, if the sentences are in documents."""
        return per_sentence if self.document_starts is None else np.add.reduceat(per_sentence, self.document_starts)

    @classmethod
    def of(cls, sentences: Sequence[Sentence], tokenizer: Tokenizer) -> "Block":
        with suppress(TypeError, UnicodeEncodeError):  # some are lists, or have a flaw that `_listed` names
            data = "\n".join([*sentences, ""]).encode()  # type: ignore[list-item]
            if files.count_lines(data) > len(sentences):
                data = "".join(str(sentence).replace("\n", " ") + "\n" for sentence in sentences).encode()
            return cls(data)
        return cls(b"".join(_listed(sentence, tokenizer) + LIST_LINE_END for sentence in sentences), True)

    def tokenized(self, tokenizer: Tokenizer) -> "Block":
        """Ready for a word table, which needs no tokeniser."""
        if self.listed:
            return self
        data = tokenizer.spaced(self.data)
        if not (subwords := tokenizer.subwords):
            return replace(self, data=data)
        pieces = subwords.split(data.decode().split("\n")[:-1], tokenizer.is_for_queries)
        return replace(Block.of(pieces, Tokenizer()), document_starts=self.document_starts)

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


class _Listed(bytes):
    """A sentence that `_listed` has encoded already."""


def _listed(sentence: Any, tokenizer: Tokenizer) -> bytes:
    if isinstance(sentence, _Listed):
        return sentence
    try:
        if isinstance(sentence, str):
            return LIST_TOKEN_END.join(map(str.encode, tokenizer.split(sentence)))
        tokens = sentence.tolist() if hasattr(sentence, "tolist") else sentence
        if tokenizer.is_plain and isinstance(tokens, (list, tuple)):
            with suppress(TypeError):  # some are ids
                return LIST_TOKEN_END.join(map(str.encode, tokens))
        if not isinstance(tokens, (bytes, bytearray)):
            with suppress(TypeError):
                return LIST_TOKEN_END.join(map(str.encode, map(tokenizer.token, tokens)))
    except UnicodeEncodeError as error:
        nearby = quoted(error.object[max(0, error.start - 20) : error.end + 20])
        raise InputError(f"the text holds a lone surrogate, in {nearby}; decode it from its real encoding") from None
    raise UsageError(f"a sentence is a string, or a list of strings or of token ids, not {sentence!r:.60}")


def sentence_blocks(sentences: Iterable[Sentence], tokenizer: Tokenizer) -> Iterator[Block]:
    if not isinstance(sentences, (list, tuple)):
        yield from _blocks_one_by_one(sentences, tokenizer)
        return
    for start in range(0, len(sentences), BLOCK_SENTENCES):  # a loop over each would hold up the threads that score
        batch = sentences[start : start + BLOCK_SENTENCES]
        if sum(map(length_hint, batch)) <= files.BLOCK_CHARACTERS:
            yield Block.of(batch, tokenizer)
        else:
            yield from _blocks_one_by_one(batch, tokenizer)


def _blocks_one_by_one(sentences: Iterable[Sentence], tokenizer: Tokenizer) -> Iterator[Block]:
    # A list is encoded at once, since a generator may fill the same list again, and only then is its size known.
    encoded = (each if isinstance(each, str) else _Listed(_listed(each, tokenizer)) for each in sentences)
    return (Block.of(batch, tokenizer) for batch in batches(encoded))


def batches(texts: Iterable[Any]) -> Iterator[list[Any]]:
    """Lists of sentences or documents, each as much as a block should hold."""
    batch, size = [], 0
    for text in texts:
        batch.append(text)
        size += length_hint(text)
        if len(batch) >= BLOCK_SENTENCES or size >= files.BLOCK_CHARACTERS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


@dataclass(frozen=True)
class Corpus:
    """Files or sentences. Folders are listed, and missing files found, before any long work."""

    paths: Sequence[PathName] = ()
    sentences: Iterable[Sentence] = ()
    decoding: Decoding = field(default_factory=Decoding)
    prepared: Sequence[Block] = ()
    from_iterator: bool = False
    longest_line: int = -1  # in characters; -1 for no limit
    skips_unknown: bool = False  # whether training leaves out a literal <unk>
    inputs: Inputs = field(default_factory=Inputs)  # the files and folders behind it

    @classmethod
    def of_paths(cls, paths: Iterable[PathName], decoding: Decoding, advice: str = "") -> "Corpus":
        """`advice` is for a missing file whose name looks like a sentence."""
        folders: set[Path] = set()
        found = [file for path in paths for file in _files_in(path, advice, folders)]
        return cls(found, decoding=decoding, inputs=Inputs.of(*found) | Inputs(folders=frozenset(folders)))

    @classmethod
    def of(cls, source: CorpusLike, decoding: Decoding) -> "Corpus":
        if isinstance(source, Corpus):
            return source
        if isinstance(source, (str, os.PathLike)):
            return cls.of_paths([source], decoding, "A string is a path; give sentences as a list")
        if isinstance(source, Counted):
            raise UsageError("these are counts, where text is needed; to make a model of counts, use tg.estimate")
        if isinstance(source, Mapping) and any(value is not None for value in source.values()):  # not dict.fromkeys
            raise UsageError(
                "a dict is not a corpus: give its keys() or its values(), whichever are the sentences. "
                "If it holds n-grams and their counts, use tg.estimate(tg.Counts.from_table(...))"
            )
        if isinstance(source, bytes) or not isinstance(source, Iterable):
            raise UsageError(f"a corpus is a path, or an iterable of Paths or sentences, not {source!r:.60}")
        items: Iterator[Any] = iter(source)
        first = list(islice(items, 1))
        if first and isinstance(first[0], os.PathLike):
            return cls.of_paths(chain(first, items), decoding)
        while first and _names_a_file(first[-1]) and (following := list(islice(items, 1))):
            first += following
        if first and _names_a_file(first[-1]):
            raise UsageError(
                f"these strings name files, such as {quoted(first[0])}, but a string in a list is a sentence. "
                "To read the files, write [Path(name) for name in names]"
            )
        return cls(sentences=chain(first, items), from_iterator=isinstance(source, Iterator), inputs=Inputs.of(source))

    def blocks(self, tokenizer: Tokenizer, line_by_line: bool = False) -> Iterator[Block]:
        """With `line_by_line`, files are not decompressed, and nothing is read ahead."""
        with progress.stage("Reading text", files.total_size(self.paths)) as advance:
            for block in chain(self.prepared, sentence_blocks(self.sentences, tokenizer)):
                advance(len(block.data))
                yield block
            for part in self._parts(advance, line_by_line=line_by_line):
                if isinstance(part, bytes):
                    yield Block(part)
                elif part.texts:
                    yield Block.of_documents(part.texts)

    def documents(self, skip_bad: bool) -> Iterator[Documents]:
        """The files' whole records. Each line of plain text is a document, with None for its record."""
        with progress.stage("Reading documents", files.total_size(self.paths)) as advance:
            for part in self._parts(advance, skip_bad=skip_bad, whole_records=True):
                yield Documents(part.decode().split("\n")[:-1], None) if isinstance(part, bytes) else part

    def _parts(
        self,
        advance: progress.Advance,
        *,
        line_by_line: bool = False,
        skip_bad: bool = False,
        whole_records: bool = False,
    ) -> Iterator[bytes | Documents]:
        field, has_warned = self.decoding.field, False
        for path in self.paths:
            name = files.display_name(path)
            with ExitStack() as stack:
                if line_by_line:
                    raw = stack.enter_context(files.open_raw(path))
                    blocks, head, is_json = files.line_blocks(raw, name, self.decoding, True), b"", bool(field)
                elif (opened := stack.enter_context(open_input(path, advance))).kind is None:
                    blocks, head = opened.lines(self.decoding, self.longest_line), opened.head
                    is_json = bool(field) and is_json_lines(name, head)
                elif opened.kind == Kind.PARQUET and not opened.is_compressed:
                    page_bytes = _PAGE_BYTES_PER_LINE_CHARACTER * self.longest_line
                    yield from parquet_documents(opened.raw, name, field, skip_bad, whole_records, page_bytes)
                    advance(files.total_size([path]) or 0)
                    continue
                else:
                    raise opened.wrong_kind("is not text")
                if field is None and (fields := json_fields(head)) is not None:
                    raise needs_field(name, "JSON Lines", fields)
                if field is None and not has_warned and looks_like_counts(head):
                    has_warned = True
                    warn(
                        f"{name} looks like a count file (words, a tab and a number on each line), but is read as "
                        f"sentences. Counts go {COUNTS_GO}"
                    )
                yield from (
                    json_documents(blocks, name, field or "", skip_bad) if is_json else (data for _, data in blocks)
                )

    def empty_error(self, what: str = "text") -> InputError:
        if self.paths:
            names = files.display_name(self.paths[0]) if len(self.paths) == 1 else "the files given"
            return InputError(f"the {what} is empty: there is no token in {names}")
        spent = "; a generator or open file is spent after one use, so make a new one" * self.from_iterator
        return InputError(f"the {what} is empty: it has no sentence with a token{spent}")


def _names_a_file(item: object) -> bool:
    return isinstance(item, str) and os.path.isfile(item)


def _files_in(path: object, advice: str, folders: set[Path]) -> list[PathName]:
    """The file itself, or all files below the folder. The folders that were read are added to `folders`."""
    if not isinstance(path, (str, os.PathLike)):
        raise UsageError(f"a corpus holds either Paths or sentences, but {path!r:.60} follows a Path")
    if os.fspath(path) == files.STANDARD_STREAM:
        return [files.STANDARD_STREAM]
    if not files.file_status(path):
        if advice and isinstance(path, str) and len(path.split()) != 1:
            raise InputError(f"no such file or folder: {quoted(path)}. {advice}")
        raise InputError(f"no such file or folder: {os.fspath(path)}")
    if not os.path.isdir(path):
        return [path]
    visited: set[Path] = set()
    found: list[PathName] = list(files_below(Path(path), visited))
    folders |= visited
    if not found:
        raise InputError(f"the text is empty: there is no file in the folder {os.fspath(path)}")
    return found
