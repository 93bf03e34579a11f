"""From a training corpus to its vocabulary and word ids."""

import mmap
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, groupby

import numpy as np

from tallygram.runtime import memory_costs, parallel
from tallygram.runtime.arrays import Integers, WordIds
from tallygram.runtime.budget import Budget, size_text
from tallygram.runtime.errors import InputError, counted, option, quoted, warn
from tallygram.runtime.memory_costs import table_bytes, vocabulary_bytes
from tallygram.runtime.pages import release_freed_memory
from tallygram.text.blocks import ID_LIMIT, Block, IdBlock
from tallygram.text.corpus import Corpus
from tallygram.text.held_ids import HeldBlock
from tallygram.text.tokenizing.subwords import UNKNOWN_PIECE_IN_QUERIES, UNKNOWN_PIECE_IN_TRAINING
from tallygram.text.tokenizing.tokenizer import Tokenizer
from tallygram.text.unknown_rate import UnknownRate, sample_of
from tallygram.text.vocabulary_rules import MappedWords, VocabularyRules
from tallygram.text.words.packed_words import NO_COUNTS, PackedWords
from tallygram.text.words.vocabulary import UNKNOWN, Vocabulary, check_unknown_spelling, new_table, pack
from tallygram.text.words.word_table import WordTable

_NO_LIMIT = Budget(sys.maxsize)
_ORDINARY_BLOCK_BYTES = 20 * 10**6  # the `encoding_bytes` that a thread's part of the budget allows for


def encoding_bytes(text_bytes: int, tokenizer: Tokenizer) -> int:
    """Return the most memory that turning a text into word ids takes, if it is all one line."""
    return memory_costs.encoding_bytes(text_bytes, "plain" if tokenizer.is_plain else tokenizer.name)


def _pieces(corpus: Corpus, tokenizer: Tokenizer) -> Iterator[Block]:
    """Blocks whose `encoding_bytes` are ordinary, unless they are one long line."""
    most_bytes = _ORDINARY_BLOCK_BYTES // encoding_bytes(1, tokenizer)
    return (piece for block in corpus.blocks(tokenizer) for piece in block.pieces(most_bytes))


def _long_line_bytes(piece: Block, tokenizer: Tokenizer) -> int:
    """The `encoding_bytes` of a piece that is one long line, and 0 for any other."""
    size = encoding_bytes(len(piece.data), tokenizer)
    return size if size > _ORDINARY_BLOCK_BYTES else 0


@dataclass(frozen=True)
class Reading:
    """How text becomes words."""

    tokenizer: Tokenizer
    unk: str
    rules: VocabularyRules

    def __post_init__(self) -> None:
        check_unknown_spelling(self.unk)
        check_unknown_spelling(self.unknown_alias)

    @property
    def unknown_alias(self) -> str:
        """How the tokens spell `<unk>`."""
        return self.tokenizer.token(self.unk)

    def vocabulary(self, found: Iterable[PackedWords]) -> tuple[Vocabulary, list[WordIds], MappedWords]:
        """The vocabulary of several tables, the final ids of each table's words, and what was left out."""
        table, counts, merged_ids = merge_tables(found)
        if self.rules.keeps_all:
            (vocabulary, final_ids), mapped = Vocabulary.sorted_from(table, self.unknown_alias), MappedWords()
        else:
            words = PackedWords(*table.columns(), counts)
            del table  # its slots are the most of it
            vocabulary, final_ids, mapped = self.rules.apply(words, self.unknown_alias)
        return vocabulary, [final_ids[ids] for ids in merged_ids], mapped


def merge_tables(found: Iterable[PackedWords]) -> tuple[WordTable, Integers, list[WordIds]]:
    """One table of all their words, the sums of any counts, and the new ids of each one's words."""
    table, totals, merged_ids = new_table(), NO_COUNTS, []
    for words in found:
        merged_ids.append(table.add_all(words.text, words.offsets))
        if len(words.counts):
            totals = _with_room(totals, table.size)
            totals[merged_ids[-1]] += words.counts
    return table, _with_room(totals, table.size)[: table.size], merged_ids


def warn_of_stray_markers(count: int) -> None:
    if count:
        warn(f"skipped {counted(count, 'sentence marker')} (<s> or </s>) found inside a line")


def _with_room(counts: Integers, size: int) -> Integers:
    """With zeros added, if there are fewer than `size`."""
    return counts if len(counts) >= size else np.pad(counts, (0, 3 * size // 2 - len(counts)))


class Encoder:
    """Each thread numbers the words that it meets in a table of its own, so that none waits for another.

    Those tables repeat each other's words. Once they cost much of the budget, the threads take turns at the
    largest, until the tables can be set aside and new ones begun.
    """

    def __init__(self, corpus: Corpus, reading: Reading, budget: Budget = _NO_LIMIT) -> None:
        self.corpus, self.reading, self.budget = corpus, reading, budget
        self.tables: dict[int, WordTable] = {}
        self._known_ids: dict[int, WordIds] = {}  # for each table, as `WordTable.encode_ids` takes it
        self._locks: dict[int, threading.Lock] = {}
        self._costs: dict[int, int] = {}  # each table's `vocabulary_bytes`
        self._free = budget.free(parallel.thread_count())
        self._set_tables_aside: Callable[[], None] | None = None
        self._has_listed_pieces = False
        self.stray_markers = 0
        self._counts: dict[int, Integers] = {}  # of each table's words, where the vocabulary's rules need them
        self.held: deque[tuple[int, HeldBlock]] = deque()  # each with the key of its table
        self._held_bytes = self._held_ids = 0
        self._unread = self._read()

    @property
    def most_vocabulary_bytes(self) -> int:
        """The cost of the words so far, if no two tables share one."""
        return sum(self._costs.copy().values())

    def _read(self) -> Iterator[tuple[int, WordIds]]:
        tokenizer = self.reading.tokenizer
        # Lines so long that a few for each thread would take much of the budget are encoded one at a time.
        most_for_each = max(0, self._free // 4 // parallel.most_in_flight())
        runs = groupby(_pieces(self.corpus, tokenizer), lambda each: _long_line_bytes(each, tokenizer) > most_for_each)
        for is_long, pieces in runs:
            encode_all = partial(map, self._encode_long_line) if is_long else partial(parallel.stream, self._encode)
            for first in pieces:  # each round takes its further pieces from the same iterator
                for key, ids, stray_markers in encode_all(self._until_crowded(chain([first], pieces))):
                    self.stray_markers += stray_markers
                    if not self.reading.rules.keeps_all:
                        self._counts[key] = _with_room(self._counts.get(key, NO_COUNTS), int(ids.max(initial=0)) + 1)
                        np.add.at(self._counts[key], ids, 1)
                    yield key, ids
                if self._set_tables_aside and self._is_crowded:
                    self._set_tables_aside()
                    self._costs.clear()

    @property
    def _is_crowded(self) -> bool:
        return self.most_vocabulary_bytes > max(0, self._free // 2)

    def _until_crowded(self, pieces: Iterable[Block]) -> Iterator[Block]:
        for piece in pieces:
            yield piece
            if self._set_tables_aside and self._is_crowded:
                return

    def take_tables(self) -> Iterator[PackedWords]:
        """Hand over the words of each table in `tables`, and so let the table go."""
        for key in list(self.tables):
            text, offsets = self.tables.pop(key).columns()
            counts, size = self._counts.pop(key, None), len(offsets) - 1
            self._known_ids.pop(key, None)
            yield PackedWords(text, offsets, NO_COUNTS if counts is None else _with_room(counts, size)[:size])

    def _encode_long_line(self, line: Block) -> tuple[int, WordIds, int]:
        needed = _long_line_bytes(line, self.reading.tokenizer)
        if needed + table_bytes(self.most_vocabulary_bytes) + self._held_bytes > self._free:
            raise InputError(
                f"the line that starts {quoted(line.data)} takes up to {size_text(needed)} to split into tokens, "
                f"which does not fit the memory budget. Break it into sentences, or raise {option('memory')}"
            )
        return self._encode(line)

    def _encode(self, block: Block) -> tuple[int, WordIds, int]:
        """Returns the key of the table that it used, the ids, and the number of markers inside a line."""
        tokenizer = self.reading.tokenizer
        block = block if isinstance(block, IdBlock) else block.tokenized(tokenizer)
        key = max(self._costs.copy(), key=self._costs.__getitem__) if self._is_crowded else threading.get_ident()
        if key not in self.tables:
            self._locks[key] = threading.Lock()
            self.tables[key] = self._new_table()
        with self._locks[key]:
            table = self.tables[key]
            if isinstance(block, IdBlock):
                if key not in self._known_ids:  # only the pages that are touched take memory
                    self._known_ids[key] = np.frombuffer(mmap.mmap(-1, 4 * ID_LIMIT), np.int32)
                ids, stray_markers, _ = block.encode(table, tokenizer, known=self._known_ids[key], training=True)
            else:
                ids, stray_markers, _ = table.encode(block.data, block.listed, training=True)
            if self.corpus.skips_unknown:
                ids = ids[ids != table.id(UNKNOWN.encode())]
            self._costs[key] = vocabulary_bytes(table.size, len(table.columns()[0]))
        return key, ids, stray_markers

    def _new_table(self) -> WordTable:
        """The first table starts with all the pieces of a subword tokeniser, so that the model can predict each one.

        They do not limit the vocabulary. Text that the tokeniser has no piece for becomes a word like any other.
        """
        table = new_table()
        if not self._has_listed_pieces and (subwords := self.reading.tokenizer.subwords):
            self._has_listed_pieces = True
            table.add_all(*pack([piece.encode() for piece in subwords.pieces]))
        return table

    def hold(self) -> Iterator[int]:
        """Read on into memory, block by block, yielding how many ids are held."""
        for table, ids in self._unread:
            self.held.append((table, block := HeldBlock.of(ids)))
            self._held_bytes += block.nbytes
            self._held_ids += len(block)
            yield self._held_ids

    def release(self, set_tables_aside: Callable[[], None] | None = None) -> Iterator[tuple[int, WordIds]]:
        """The blocks held and then those not yet read, each with the key of its table.

        `set_tables_aside` must take the tables. It is called between two blocks, whenever those have grown too large.
        """
        while self.held:
            table, block = self.held.popleft()
            yield table, block.ids()
        self._held_bytes = self._held_ids = 0
        self._set_tables_aside = set_tables_aside
        release_freed_memory()
        yield from self._unread

    def finish(self) -> tuple[Vocabulary, list[HeldBlock], MappedWords]:
        """With all the text held: its blocks, in which each sentence has its `<s>` and `</s>`."""
        if not self._held_ids:
            raise self.corpus.empty_error()
        keys = list(self.tables)
        warn_of_stray_markers(self.stray_markers)
        vocabulary, maps, mapped = self.reading.vocabulary(self.take_tables())
        final_ids = dict(zip(keys, maps, strict=True))
        blocks = [replace(block, final_ids=final_ids[table]) for table, block in self.held]
        self.held.clear()
        release_freed_memory()  # that of the tables
        return vocabulary, blocks, mapped


class KeptText:
    """A text that is read at once, so that a fault in it shows early, and encoded when the vocabulary is known."""

    def __init__(self, corpus: Corpus, tokenizer: Tokenizer, unk: str = UNKNOWN) -> None:
        self.inputs, self._unknown_alias = corpus.inputs, tokenizer.token(unk)
        self.first_block = Block(b"")  # before it was tokenised, as a sample for `UnknownRate`
        self._blocks: list[tuple[bytes, bool]] = []
        self.longest_line_bytes = 0  # what its longest line takes to encode, if that is not ordinary
        for piece in _pieces(corpus, tokenizer):
            self.longest_line_bytes = max(self.longest_line_bytes, _long_line_bytes(piece, tokenizer))
            if not self._blocks:
                self.first_block = sample_of(piece)
            piece = piece.tokenized(tokenizer)
            data = piece.data
            if tokenizer.source:  # the text is to be scored, but it may have been split off from the training text
                data = data.replace(UNKNOWN_PIECE_IN_TRAINING.encode(), UNKNOWN_PIECE_IN_QUERIES.encode())
            self._blocks.append((data, piece.listed))
        no_words = new_table()
        if not any(len(no_words.encode(*block)[0]) for block in self._blocks):
            raise corpus.empty_error("held-out text")

    @property
    def size(self) -> int:
        return sum(len(data) for data, _ in self._blocks)

    def ids(self, vocabulary: Vocabulary) -> Iterator[WordIds]:
        """In blocks of whole sentences."""
        return (vocabulary.table.encode(*block)[0] for block in self._blocks)

    def query_ids(self, table: WordTable) -> WordIds:
        """As a query encodes the text, with words outside the table told apart from a literal `<unk>`."""
        return np.concatenate([table.encode(*block, mark_unlisted=True)[0] for block in self._blocks])

    def unknown_rate(self, vocabulary: Vocabulary, name: str = "the held-out text") -> UnknownRate:
        """Count its words, and those that the vocabulary lacks."""
        rate, table = UnknownRate(name), vocabulary.table_with_alias(self._unknown_alias)
        for block in self._blocks:
            ids, _, unlisted = table.encode(*block)
            rate.add(self.first_block, len(ids) - 2 * int(np.count_nonzero(ids == vocabulary.start_id)), unlisted)
        return rate
