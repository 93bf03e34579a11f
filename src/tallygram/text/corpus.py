"""A corpus in any of the forms that users give it, read as a stream of blocks."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeAlias

from tallygram import progress
from tallygram.errors import InputError, UsageError, quoted
from tallygram.text import files
from tallygram.text._words import LIST_LINE_END, LIST_TOKEN_END
from tallygram.text.files import Decoding, PathName
from tallygram.text.kinds import recognise
from tallygram.text.tokenizer import Tokenizer

Sentence: TypeAlias = str | Sequence[str]
CorpusLike: TypeAlias = "PathName | Iterable[os.PathLike[str]] | Iterable[Sentence] | Corpus"

BLOCK_SENTENCES = 2048


@dataclass(frozen=True)
class Block:
    """Whole sentences in UTF-8: lines of text or, if `listed`, tokens that are split already."""

    data: bytes
    listed: bool = False

    @classmethod
    def of(cls, sentences: Sequence[Sentence], tokenizer: Tokenizer) -> "Block":
        try:
            with suppress(TypeError):  # some are lists
                data = "\n".join([*sentences, ""]).encode()  # type: ignore[list-item]
                if files.count_lines(data) > len(sentences):
                    data = "".join(str(sentence).replace("\n", " ") + "\n" for sentence in sentences).encode()
                return cls(data)
            return cls(b"".join(_listed(sentence, tokenizer) + LIST_LINE_END for sentence in sentences), True)
        except UnicodeEncodeError as error:
            nearby = quoted(error.object[max(0, error.start - 20) : error.end + 20])
            raise InputError(
                f"the text holds a lone surrogate, in {nearby}; decode it from its real encoding"
            ) from None

    def tokenized(self, tokenizer: Tokenizer) -> bytes:
        return self.data if self.listed else tokenizer.spaced(self.data)

    def tokens(self, tokenizer: Tokenizer) -> Iterator[list[bytes]]:
        """The tokens of each sentence."""
        if self.listed:
            for line in self.data.split(LIST_LINE_END)[:-1]:
                yield [token for token in line.split(LIST_TOKEN_END) if token]
        else:
            yield from map(bytes.split, self.tokenized(tokenizer).split(b"\n")[:-1])


def _listed(sentence: Any, tokenizer: Tokenizer) -> bytes:
    if isinstance(sentence, str):
        return LIST_TOKEN_END.join(map(str.encode, tokenizer.split(sentence)))
    try:
        tokens = sentence if tokenizer.is_plain else map(tokenizer.token, sentence)
        return LIST_TOKEN_END.join(map(str.encode, tokens))
    except (TypeError, AttributeError):
        raise UsageError(f"a sentence is a string or a list of strings, not {sentence!r:.60}") from None


def sentence_blocks(sentences: Iterable[Sentence], tokenizer: Tokenizer) -> Iterator[Block]:
    batch: list[Sentence] = []
    size = 0
    for sentence in sentences:
        if isinstance(sentence, str):
            size += len(sentence)
        elif isinstance(sentence, list):
            sentence = sentence.copy()  # a generator may fill the same list again
            size += len(sentence)
        batch.append(sentence)
        if len(batch) >= BLOCK_SENTENCES or size >= files.BLOCK_CHARACTERS:
            yield Block.of(batch, tokenizer)
            batch, size = [], 0
    if batch:
        yield Block.of(batch, tokenizer)


@dataclass(frozen=True)
class Corpus:
    """Files or sentences. Folders are listed, and missing files found, before any long work."""

    paths: Sequence[PathName] = ()
    sentences: Iterable[Sentence] = ()
    decoding: Decoding = field(default_factory=Decoding)
    from_iterator: bool = False
    longest_line: int = -1  # in characters; -1 for no limit

    @classmethod
    def of_paths(cls, paths: Iterable[PathName], decoding: Decoding) -> "Corpus":
        return cls([file for path in paths for file in _files_in(path)], decoding=decoding)

    @classmethod
    def of(cls, source: CorpusLike, decoding: Decoding) -> "Corpus":
        if isinstance(source, Corpus):
            return source
        if isinstance(source, (str, os.PathLike)):
            return cls.of_paths([source], decoding)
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
        return cls(sentences=chain(first, items), from_iterator=isinstance(source, Iterator))

    def blocks(self, tokenizer: Tokenizer, line_by_line: bool = False) -> Iterator[Block]:
        """With `line_by_line`, files are not decompressed, and nothing is read ahead."""
        with progress.stage("Reading text", files.total_size(self.paths)) as advance:
            for block in sentence_blocks(self.sentences, tokenizer):
                advance(len(block.data))
                yield block
            for path in self.paths:
                name = files.display_name(path)
                with files.open_raw(path) as raw:
                    if line_by_line:
                        yield from (Block(data) for _, data in files.line_blocks(raw, name, self.decoding, True))
                        continue
                    with files.decompressed(raw, name, advance) as stream:
                        if kind := recognise(stream.peek()):
                            raise InputError(f"{name} is not text: it is {kind.value}")
                        yield from (
                            Block(data)
                            for _, data in files.line_blocks(stream, name, self.decoding, False, self.longest_line)
                        )

    def empty_error(self, what: str = "text") -> InputError:
        if self.paths:
            names = files.display_name(self.paths[0]) if len(self.paths) == 1 else "the files given"
            return InputError(f"the {what} is empty: there is no token in {names}")
        spent = "; a generator or open file is spent after one use, so make a new one" * self.from_iterator
        return InputError(f"the {what} is empty: it has no sentence with a token{spent}")


def _names_a_file(item: object) -> bool:
    return isinstance(item, str) and os.path.isfile(item)


def _files_in(path: object) -> list[PathName]:
    """The file itself, or all files below the folder in order of name, hidden ones aside."""
    if not isinstance(path, (str, os.PathLike)):
        raise UsageError(f"a corpus holds either Paths or sentences, but {path!r:.60} follows a Path")
    if os.fspath(path) == files.STANDARD_STREAM:
        return [files.STANDARD_STREAM]
    if not files.file_status(path):
        if isinstance(path, str) and len(path.split()) != 1:
            raise InputError(f"no such file or folder: {quoted(path)}. A string is a path; give sentences as a list")
        raise InputError(f"no such file or folder: {os.fspath(path)}")
    if not os.path.isdir(path):
        return [path]
    found = list(_walk(Path(path), set()))
    if not found:
        raise InputError(f"the text is empty: there is no file in the folder {os.fspath(path)}")
    return found


def _walk(folder: Path, visited: set[Path]) -> Iterator[PathName]:
    visited.add(folder.resolve())  # symbolic links may form a loop
    try:
        entries = sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))
    except OSError as error:
        raise InputError(f"cannot read the folder {folder}: {error.strerror}") from error
    for entry in entries:
        if not entry.is_dir():
            yield entry
        elif entry.resolve() not in visited and entry.resolve() not in folder.resolve().parents:
            yield from _walk(entry, visited)
