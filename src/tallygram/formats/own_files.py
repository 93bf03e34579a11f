"""Our model file and counts file. Both are array files that start with a vocabulary; docs/formats.md lists the rest."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, astuple, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallygram.formats.compact_file import compact_header, deflate_words, inflate_words, read_compact
from tallygram.io.array_file import ArrayFile, Outline, Shape, damaged, shapes_of, write_array_file
from tallygram.io.joint_file import JointFileOwner
from tallygram.io.kinds import COUNTS_MAGIC, MODEL_MAGIC
from tallygram.io.mapping import MappedFile
from tallygram.io.output import Writer, resources_for
from tallygram.io.zeroed import may_be_zeroed
from tallygram.ngrams.columns import by_block
from tallygram.ngrams.compact import CompactLayout
from tallygram.ngrams.counts import CountTrie, narrowest
from tallygram.ngrams.layout import Layout
from tallygram.ngrams.plain import RECORD, TOP_RECORD, WIDE_RECORD, PlainLayout, record_type, rows_of
from tallygram.ngrams.search import INDEX_PAGE
from tallygram.ngrams.settings import CountSettings, ModelSettings, UnseenRule
from tallygram.ngrams.store import Store
from tallygram.ngrams.trie import Trie, check_order
from tallygram.runtime import progress
from tallygram.runtime.arrays import Integers
from tallygram.runtime.pages import transient
from tallygram.runtime.resources import Resources
from tallygram.text._packed import are_in_byte_order
from tallygram.text.tokenizer import Tokenizer
from tallygram.text.vocabulary import Vocabulary, check_unknown_spelling
from tallygram.text.vocabulary_rules import MappedWords

RECORD_TYPES = {"record": RECORD, "wide record": WIDE_RECORD, "top record": TOP_RECORD}


@dataclass(frozen=True)
class FileStart:
    """What one of our files holds apart from its n-grams."""

    magic: bytes
    header: dict[str, Any]
    arrays: dict[str, NDArray[Any]]

    @classmethod
    def of(cls, vocabulary: Vocabulary, order: int, settings: ModelSettings | CountSettings) -> "FileStart":
        """The settings say whether it is a model file or a counts file."""
        tokenizer, words = settings.tokenizer, vocabulary.arrays
        if tokenizer and tokenizer.source:
            words["vocabulary.tokenizer"] = np.frombuffer(tokenizer.source, np.uint8)
        header: dict[str, Any] = {"order": order, "tokenizer": tokenizer and tokenizer.description, "unk": settings.unk}
        if isinstance(settings, CountSettings):
            header |= {"closed": settings.closed, "cut_off": settings.cut_off, "mapped": astuple(settings.mapped)}
            return cls(COUNTS_MAGIC, header, words)
        header |= {"method": settings.method, "unseen": asdict(settings.unseen)}
        header |= {"quantized": settings.quantized, "unknown_words": settings.unknown_words}
        header |= {"expected_unknown_rate": settings.expected_unknown_rate}
        return cls(MODEL_MAGIC, header, words)

    def joint_file(self, path: str, shapes: dict[str, Shape], tasks_sync: bool = False) -> JointFileOwner:
        """Start an empty file, in which arrays of these shapes are still to be written."""
        outline = Outline(self.magic, self.header, shapes_of(self.arrays) | shapes, RECORD_TYPES)
        owner = JointFileOwner(path, outline, tasks_sync)
        owner.add(owner.file.write(name, 0, array) for name, array in self.arrays.items())
        return owner


def model_shapes(sizes: list[int], pages: dict[int, int]) -> dict[str, Shape]:
    """Of the plain layout's arrays, given the rows of each order and the pages of each index."""
    shapes: dict[str, Shape] = {}
    for order, (size, followers) in enumerate(zip(sizes, [*sizes[1:], None], strict=True), 1):
        shapes[f"{order}.rows"] = record_type(followers), (size + (followers is not None),)
    return shapes | {f"{order}.index": (np.dtype(np.uint32), (count * INDEX_PAGE,)) for order, count in pages.items()}


def write_model_file(model: Layout, out: Writer) -> None:
    _write(out, model, compact_header(model) if isinstance(model, CompactLayout) else {}, model.arrays)


def read_model_file(content: bytes | MappedFile, name: str, resources: Resources | None = None) -> Layout:
    """Checks only what is cheap to check: enough that scoring stays inside the file, whatever the rest holds."""
    file = ArrayFile.parse(content, name, RECORD_TYPES)
    if may_be_zeroed(content):
        with transient(file.arrays.values()):
            file.verify()
    with _reading(file) as (vocabulary, top, text_settings):
        header = file.header
        if header["method"] is not None and not isinstance(header["method"]["name"], str):
            raise ValueError("its method has no name")
        settings = ModelSettings(
            **text_settings,
            method=header["method"],
            unseen=UnseenRule(**header["unseen"]),
            quantized=bool(header["quantized"]),
            unknown_words=header["unknown_words"] if file.version > 1 else 1,
            expected_unknown_rate=header.get("expected_unknown_rate"),
        )
        if "compact" in header and file.version == 1:
            from tallygram.formats.first_compact_file import migrate

            return migrate(file, vocabulary, settings, resources or resources_for(None, None, None))
        if "compact" in header:
            return read_compact(file, vocabulary, settings)
        records = [file.column(f"{order}.rows", RECORD, WIDE_RECORD) for order in range(1, top)]
        records.append(file.column(f"{top}.rows", TOP_RECORD))
        if len(rows_of(records[0])) != len(vocabulary) or not all(map(len, records[:-1])):
            raise ValueError("its columns do not fit together")
        indexes = [file.column(f"{order}.index", np.uint32) for order in range(2, top + 1)]
        return PlainLayout(vocabulary, settings, records, indexes, file=file)


def write_counts_file(counts: CountTrie, store: Store, out: Writer) -> None:
    trie = counts.trie
    arrays = {f"{order}.word": words[:] for order, words in enumerate(trie.words[1:], 2)}
    arrays |= {f"{order}.children": narrowest(children[:], store) for order, children in enumerate(trie.children, 1)}
    arrays |= {f"{order}.count": narrowest(column, store) for order, column in enumerate(counts.columns, 1)}
    _write(out, counts, {}, arrays)


def read_counts_file(content: Any, name: str) -> CountTrie:
    """From a `MappedFile` or any buffer. Verifies all of it, since estimation trusts the columns."""
    file = ArrayFile.parse(content, name)
    with transient(file.arrays.values()):
        file.verify()
    with _reading(file) as (vocabulary, top, text_settings), transient(file.arrays.values()):
        trie = Trie.of_unigrams(len(vocabulary))
        for order in range(2, top + 1):
            children = file.column(f"{order - 1}.children", np.int32, np.int64)
            if len(children) != trie.sizes[-1] + 1:
                raise ValueError("its columns do not fit together")
            trie = trie.extended(file.column(f"{order}.word", np.int32), children)
        columns = [file.column(f"{order}.count", np.int32, np.int64) for order in range(1, top + 1)]
        if list(map(len, columns)) != trie.sizes or any(
            least < 0 for each in columns for least in by_block(np.min, each)
        ):
            raise ValueError("its counts do not fit its n-grams")
        if flaw := trie.flaw():
            raise ValueError(flaw)
        header = file.header
        mapped = MappedWords(*map(int, header["mapped"])) if file.version > 1 else _mapped_in(columns[0], vocabulary)
        settings = CountSettings(
            **text_settings, closed=bool(header["closed"]), cut_off=bool(header["cut_off"]), mapped=mapped
        )
    return CountTrie(vocabulary, trie, columns, settings=settings)


def _mapped_in(unigrams: Integers, vocabulary: Vocabulary) -> MappedWords:
    """Version 1 did not record what became `<unk>`. Where no word was seen just once, the rare ones were mapped."""
    unknown = 0 if (unigrams == 1).any() else int(unigrams[vocabulary.unknown_id])
    return MappedWords(distinct=unknown, tokens=unknown)


def _write(out: Writer, source: Layout | CountTrie, header: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> None:
    start = FileStart.of(source.vocabulary, source.order, source.settings)
    words = deflate_words(start.arrays) if isinstance(source, CompactLayout) else start.arrays
    with progress.stage("Writing", sum(array.nbytes for array in arrays.values())) as advance:
        write_array_file(out, start.magic, start.header | header, words | arrays, RECORD_TYPES, advance)


@contextmanager
def _reading(file: ArrayFile) -> Iterator[tuple[Vocabulary, int, dict[str, Any]]]:
    """The vocabulary, order and `TextSettings` of either file. In this block, a value that does not fit is damage."""
    file.verify("vocabulary")
    try:
        if "compact" in file.header and file.version > 1:
            text, offsets = inflate_words(file)
        else:
            text, offsets = file.column("vocabulary.text", np.uint8), file.column("vocabulary.offsets", np.int64)
        order, tokenizer, unk = (file.header[key] for key in ("order", "tokenizer", "unk"))
        check_order(order)
        check_unknown_spelling(unk)
        if tokenizer is not None:
            tokenizer = Tokenizer.from_description(tokenizer, bytes(file.arrays.get("vocabulary.tokenizer", b"")))
        vocabulary = Vocabulary(text, offsets)
        if not are_in_byte_order(text, offsets):
            raise ValueError("its words are out of order")
        yield vocabulary, order, {"tokenizer": tokenizer, "unk": unk}
    except (ValueError, LookupError, TypeError, OverflowError) as error:
        raise damaged(file.name, str(error)) from None
