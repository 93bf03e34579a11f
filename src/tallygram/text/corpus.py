"""A corpus in any of the forms that users give it. Its sources yield documents, which are read here as sentences."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import IO, Any, TypeAlias

from tallygram.io import files, remote
from tallygram.io.decoding import Decoding
from tallygram.io.files import OpenFile, PathName
from tallygram.io.listing import DATA_SUFFIXES, data_suffix, list_data
from tallygram.io.run_files import Inputs
from tallygram.runtime import progress
from tallygram.runtime.errors import InputError, UsageError, option, quoted, warn
from tallygram.text.blocks import Block, IdBlock, Sentence, batches, column_names, column_values, sentence_blocks
from tallygram.text.sources import objects
from tallygram.text.sources.documents import Documents, Form, Request, Share
from tallygram.text.sources.reading import FileReader, Part, form_of_file, require_options_to_apply
from tallygram.text.tokenizing._listing import lines_of
from tallygram.text.tokenizing.sentences import SentenceSplitter
from tallygram.text.tokenizing.tokenizer import Tokenizer

__all__ = ["Block", "Corpus", "CorpusLike", "Counted", "Sentence", "batches", "sentence_blocks", "share_options"]

CorpusLike: TypeAlias = (
    "PathName | Iterable[os.PathLike[str]] | Iterable[Sentence] | Iterable[Mapping[str, Any]] | IO[Any] | Corpus"
)

_SAMPLE_ITEMS = 200  # of a list, to judge whether it is a mistake
_FEWEST_WORDS = 6  # that can be told from a few short sentences
_FILE_NAME = re.compile(r"[^\s]+\.\w{1,8}|\S*[/\\]\S*")


class Counted:
    """The base of `Counts`, whose n-grams would otherwise pass for an iterable of sentences."""


@dataclass(frozen=True)
class Corpus:
    """Files, records or sentences. Folders are listed, and missing files found, before any long work."""

    paths: Sequence[PathName] = ()
    sentences: Iterable[Sentence] = ()
    decoding: Decoding = field(default_factory=Decoding)
    prepared: Sequence[Block] = ()
    records: Any = None  # a table or an iterable of records, in Python
    open_file: OpenFile | None = None
    sizes: Mapping[PathName, int] = field(default_factory=dict)  # of the files that can be read twice
    sample: Sequence[Any] = ()  # the first sentences of a list
    from_iterator: bool = False
    longest_line: int = -1  # in characters; -1 for no limit
    skips_unknown: bool = False  # whether training leaves out a literal <unk>
    inputs: Inputs = field(default_factory=Inputs)  # the files and folders behind it
    share: Share | None = None  # all that training is to read of its only file, which is then not in `sizes`

    @classmethod
    def of_paths(cls, paths: Iterable[PathName], decoding: Decoding, advice: str = "") -> "Corpus":
        """From files, folders, patterns and URLs. `advice` is for a missing file whose name looks like a sentence."""
        names = list(paths)
        for name in names:
            if not isinstance(name, (str, os.PathLike)):
                raise UsageError(f"a corpus holds either Paths or sentences, but {name!r:.60} follows a Path")
        found = list_data(names, advice)
        [corpus] = share_options([cls(found.paths, decoding=decoding, sizes=found.sizes, inputs=found.inputs)])
        return corpus

    @classmethod
    def of(cls, source: CorpusLike, decoding: Decoding) -> "Corpus":
        if isinstance(source, Corpus):
            return source
        if isinstance(source, (str, os.PathLike)):
            return cls.of_paths([source], decoding, "A string is a path; give sentences as a list")
        if not _is_iterable_of_items(source):
            return cls.of_items(source, decoding)
        items: Iterator[Any] = iter(column_values(source))
        first = list(islice(items, 1))
        if first and isinstance(first[0], os.PathLike):
            return cls.of_paths(chain(first, items), decoding)
        while (
            first and len(first) < _SAMPLE_ITEMS and _could_name_a_file(first[-1]) and (more := list(islice(items, 1)))
        ):
            first += more
        _refuse_file_names(first)
        whole = source if isinstance(source, (list, tuple)) else None  # which is read quicker than an iterator
        corpus, sample = cls.of_items(whole or chain(first, items), decoding), (whole or ())[:_SAMPLE_ITEMS]
        return replace(corpus, sample=sample, from_iterator=isinstance(source, Iterator), inputs=Inputs.of(source))

    @classmethod
    def of_items(cls, source: Any, decoding: Decoding) -> "Corpus":
        """From a table, an open file, or an iterable of records or sentences, none of which is taken for a path."""
        if _is_open_file(source):
            return cls(decoding=decoding, open_file=OpenFile(source), from_iterator=True, inputs=Inputs.of(source))
        if isinstance(source, Counted):
            raise UsageError("these are counts, where text is needed; to make a model of counts, use tg.estimate")
        if isinstance(source, Mapping) and any(value is not None for value in source.values()):  # not dict.fromkeys
            if all(column_names(value) is not None for value in source.values()):
                raise UsageError(f"this holds several splits; choose one, as in dataset[{next(iter(source))!r}]")
            if decoding.field:
                return cls(decoding=decoding, records=source)
            raise UsageError(
                f"a dict is not a corpus: give its keys() or its values(), whichever are the sentences, or name a "
                f"column with {option('field')}. If it holds n-grams and their counts, use "
                "tg.estimate(tg.Counts.from_table(...))"
            )
        if column_names(source) is not None:
            return cls(decoding=decoding, records=source)
        if isinstance(source, bytes) or not isinstance(source, Iterable):
            raise UsageError(f"a corpus is a path, or an iterable of Paths or sentences, not {source!r:.60}")
        items = iter(column_values(source))
        first = list(islice(items, 1))
        whole = source if isinstance(source, (list, tuple)) else chain(first, items)
        if first and column_names(first[0]) is not None:
            return cls(decoding=decoding, records=_Tables(whole))
        if first and (isinstance(first[0], Mapping) or (decoding.field and objects.as_record(first[0]))):
            return cls(decoding=decoding, records=whole)
        return cls(sentences=whole, decoding=decoding)

    def each_file(self) -> Iterator["Corpus"]:
        """A corpus for each file, in order. The whole corpus joins small files, so only this shows where each ends."""
        for path in self.paths:
            sizes = {path: self.sizes[path]} if path in self.sizes else {}
            yield replace(self, paths=[path], sizes=sizes, inputs=Inputs())

    def forms(self) -> Iterator[Form | None]:
        """Of each source, as far as the caller reads on. None for a stream, which cannot be looked at beforehand."""
        if self.open_file:
            yield None
        elif not self.paths:
            yield Form.TEXT if self.records is None else Form.OBJECTS
        cautious = replace(self.decoding, optional=self.decoding.form_options)
        for path in self.paths:
            yield form_of_file(path, cautious) if path in self.sizes else None

    def blocks(self, tokenizer: Tokenizer, line_by_line: bool = False) -> Iterator[Block]:
        """With `line_by_line`, files are not decompressed, and no line waits for a later one."""
        with progress.stage("Reading text", sum(self.sizes.values()) or None) as advance:
            _warn_of_flat_words(self.sample, tokenizer)
            sentences = () if self.decoding.split_sentences else self.sentences
            if self.sentences != ():
                require_options_to_apply("a list of sentences", Form.TEXT, self.decoding)
            for block in chain(self.prepared, sentence_blocks(sentences, tokenizer)):
                advance(len(block.data))
                yield block
            request = Request(self.decoding, longest_line=self.longest_line, share=self.share)
            for _, parts in self._sentence_sources(request, advance, line_by_line):
                yield from _blocks_of(parts, 0 if line_by_line else files.BLOCK_CHARACTERS // 2)

    def documents(self, skip_bad: bool = False) -> Iterator[Documents]:
        """The files' whole records. Each line of plain text is a document, with None for its record."""
        request = Request(self.decoding, whole_records=True, skip_bad=skip_bad, longest_line=self.longest_line)
        with progress.stage("Reading documents", sum(self.sizes.values()) or None) as advance:
            for name, parts in self._sentence_sources(request, advance):
                for part in parts:
                    if isinstance(part, IdBlock):
                        raise UsageError(f"{name} holds token ids, which have no records to keep; `score` takes them")
                    yield Documents(lines_of(part), name=name) if isinstance(part, bytes) else part

    def _sentence_sources(
        self, request: Request, advance: progress.Advance, line_by_line: bool = False
    ) -> Iterator[tuple[str, Iterable[Part]]]:
        """Each source's name and parts, with one sentence a line. Joined files have the name of the first."""
        language = self.decoding.language
        splitter = SentenceSplitter(language) if language else None
        for name, parts in self._sources(request, advance, line_by_line):
            yield name, _split(parts, splitter) if splitter else parts

    def _sources(
        self, request: Request, advance: progress.Advance, line_by_line: bool
    ) -> Iterator[tuple[str, Iterable[Part]]]:
        if self.records is not None:
            require_options_to_apply(objects.NAME, Form.OBJECTS, self.decoding)
            for table in self.records.tables if isinstance(self.records, _Tables) else [self.records]:
                yield objects.NAME, objects.object_documents(table, request)
        elif self.decoding.split_sentences:
            yield objects.NAME, objects.object_documents(self.sentences, request)
        reader = FileReader(request, advance, line_by_line)
        if self.open_file:
            yield self.open_file.name, reader.parts(self.open_file)
        between_files = b"\n" if self.decoding.split_sentences else b""  # a blank line ends the last paragraph
        small, size, first = list[bytes](), 0, ""
        for path in chain(self.paths, [None]):
            text = reader.small_text(path, self.sizes[path]) if path is not None and path in self.sizes else None
            if text:
                first = first if small else str(path)
                small.append(text)
                size += len(text)
            if small and (text is None or size >= files.BLOCK_CHARACTERS):
                advance(size)
                yield first, [between_files.join(small)]
                small, size = [], 0
            if text is None and path is not None:
                yield files.display_name(path), reader.parts(path)

    @property
    def is_remote(self) -> bool:
        return any("://" in str(path) and remote.url_of(path) for path in self.paths)

    def empty_error(self, what: str = "text") -> InputError:
        if self.paths:
            names = files.display_name(self.paths[0]) if len(self.paths) == 1 else "the files given"
            return InputError(f"the {what} is empty: there is no token in {names}")
        spent = "; a generator or open file is spent after one use, so make a new one" * self.from_iterator
        return InputError(f"the {what} is empty: it has no sentence with a token{spent}")


@dataclass(frozen=True)
class _Tables:
    """One table after another, as pandas reads a file in chunks."""

    tables: Iterable[Any]


def share_options(corpora: Sequence[Corpus]) -> list[Corpus]:
    """The corpora of one run. An option such as `field` need not apply to every source, so long as it does to one."""
    given = frozenset[str]().union(*(each.decoding.form_options - each.decoding.optional for each in corpora))
    if not given or sum(len(each.paths) or 1 for each in corpora) < 2:
        return list(corpora)
    honoured = frozenset[str]()
    for form in chain.from_iterable(each.forms() for each in corpora):
        if (honoured := honoured | (given if form is None else form.options)) >= given:
            break
    return [
        replace(each, decoding=replace(each.decoding, optional=each.decoding.optional | honoured)) for each in corpora
    ]


def _blocks_of(parts: Iterable[Part], least_bytes: int) -> Iterator[Block]:
    """Of one source. Documents come a few at a time, and are gathered until they are worth handing to a thread."""
    waiting, size = list[Block](), 0
    for part in parts:
        if not isinstance(part, Documents):
            yield Block(part) if isinstance(part, bytes) else part
        elif part.texts:
            waiting.append(Block.of_documents(part.texts))
            if (size := size + len(waiting[-1].data)) >= least_bytes:
                yield Block.joined(waiting)
                waiting, size = [], 0
    if waiting:
        yield Block.joined(waiting)


def _split(parts: Iterable[Part], splitter: SentenceSplitter) -> Iterator[Part]:
    """Of one source. A paragraph of plain text may go on in the next part, but never in the next source."""
    for part in chain(parts, [b"\n"]):
        if isinstance(part, Documents):
            yield replace(part, texts=[text and splitter.document(text) for text in part.texts])
        elif isinstance(part, IdBlock):
            yield part
        elif sentences := list(splitter.feed(lines_of(part))):
            yield "\n".join([*sentences, ""]).encode()


def _is_open_file(source: object) -> bool:
    return hasattr(type(source), "readline") and hasattr(type(source), "read")


def _is_iterable_of_items(source: object) -> bool:
    is_whole = (
        isinstance(source, (bytes, Counted, Mapping)) or _is_open_file(source) or column_names(source) is not None
    )
    return isinstance(source, Iterable) and not is_whole


def _could_name_a_file(item: object) -> bool:
    return isinstance(item, str) and bool(_FILE_NAME.fullmatch(item) or os.path.isfile(item))


def _refuse_file_names(items: list[Any]) -> None:
    """A list of web addresses may be the corpus of a character model, so the shape of a name is not enough."""
    if not items or not all(map(_could_name_a_file, items)):
        return
    if any(map(os.path.isfile, items)) or all(data_suffix(item) in DATA_SUFFIXES for item in items):
        raise UsageError(
            f"these strings name files, such as {quoted(files.display_name(items[0]))}, but a string in a list is a "
            "sentence. To read the files, write [Path(name) for name in names]"
        )


def _warn_of_flat_words(sample: Sequence[Any], tokenizer: Tokenizer) -> None:
    """The words of running text repeat, unlike those of a word list, and a model of spelling splits each further."""
    if len(sample) < _FEWEST_WORDS or not all(isinstance(item, str) and len(item.split()) == 1 for item in sample):
        return
    tokens = sum(len(tokenizer.split(item)) for item in sample if item.isprintable())
    if _FEWEST_WORDS // 2 < len(set(sample)) < len(sample) and tokens < 1.5 * len(sample):
        warn(
            "each string in a list is a sentence, but these are single words, so no n-gram joins two of them. "
            "If they are running text, give a list of sentences, such as [words]"
        )
