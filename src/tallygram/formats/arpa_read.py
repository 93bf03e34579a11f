"""From the rows of an ARPA file to a model's columns, repairing what other tools leave out."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import zip_longest

import numpy as np

from tallygram.arrays import GrowingArray, Integers, Logs, WordIds
from tallygram.errors import counted, warn
from tallygram.formats.arpa_syntax import ArpaReader, Rows
from tallygram.formats.columns import ModelColumns, Records, new_records, rows_of
from tallygram.parallel import Workers
from tallygram.text.vocabulary import UNKNOWN, Vocabulary, new_table
from tallygram.trie.build import ADDED, TrieBuilder
from tallygram.trie.segments import gather

_REPAIRS = {
    "top back-off": "ignored the back-off weight on {} of the top order",
    "marker": "left out {} with <s> or </s> in the middle, which no sentence can reach",
    "positive": "read the slightly positive log probability of {} as 0",
    "prefix": "added the missing prefix of {}, with the probability that back-off gives it",
    "repeat": "found {} repeated, and kept the last of each",
}


def read_arpa(blocks: Iterator[tuple[int, bytes]], name: str, unk: str, workers: Workers) -> ModelColumns:
    """`unk` is how the file spells the unknown word, if it has no `<unk>`; `<UNK>` is known too."""
    return _Loader(ArpaReader(blocks, name, workers), workers).load(unk)


class _Loader:
    def __init__(self, reader: ArpaReader, workers: Workers) -> None:
        self._reader, self._workers = reader, workers
        self._table = new_table()
        self._repairs: Counter[str] = Counter()
        self._log_probs: list[Logs] = []  # by order, as listed
        self._log_backoffs: list[Logs] = []

    def load(self, unk: str) -> ModelColumns:
        reader = self._reader
        builder = TrieBuilder(self._read_unigrams(unk), self._workers)
        for order in range(2, len(reader.sizes) + 1):
            ngrams = self._columns(reader.read_section(order, self._table, self._renumbered), order)
            if not len(ngrams[0]) and not any(reader.sizes[order:]):
                ngrams = self._row_to_keep_backoffs(builder)
            builder.add_order(ngrams)
        reader.read_end()

        model = self._in_trie_order(builder, unk)
        self._repairs["prefix"] = builder.missing_prefixes
        self._repairs["repeat"] += builder.repeated
        for repair, rows in (+self._repairs).items():
            warn(f"{reader.name}: {_REPAIRS[repair].format(counted(rows, 'row'))}")
        return model

    def _read_unigrams(self, unk: str) -> Integers:
        """Set the vocabulary, and return where each word was listed."""
        parts = list(self._reader.read_section(1, self._table, lambda rows: rows))
        listed = np.concatenate([part.words[0] for part in parts])
        alias = next((word for word in (UNKNOWN, unk, "<UNK>") if self._table.id(word.encode()) in listed), UNKNOWN)
        self._vocabulary, self._sorted_ids = Vocabulary.sorted_from(self._table, alias)
        [words] = self._columns(map(self._renumbered, parts), 1)
        sources = np.full(len(self._vocabulary), ADDED)
        np.maximum.at(sources, words, np.arange(len(words)))
        self._repairs["repeat"] = len(words) - int(np.count_nonzero(sources != ADDED))
        return sources

    def _columns(self, parts: Iterable[Rows], order: int) -> list[WordIds]:
        """Join a section's parts. Keeps the values, and returns the words."""
        listed, is_top = self._reader.sizes[order - 1], order == len(self._reader.sizes)
        ngrams = [GrowingArray(np.int32, listed) for _ in range(order)]
        log_probs, log_backoffs = GrowingArray(np.float32, listed), GrowingArray(np.float32, listed)
        for part in parts:
            for column, words in zip(ngrams, part.words, strict=True):
                column.append(words)
            log_probs.append(np.minimum(part.log_probs, 0))
            self._repairs["positive"] += int(np.count_nonzero(part.log_probs > 0))
            if is_top:
                self._repairs["top back-off"] += int(np.count_nonzero(part.log_backoffs))
            else:
                log_backoffs.append(part.log_backoffs)
        self._repairs["marker"] += listed - log_probs.size
        self._log_probs.append(log_probs.array)
        if not is_top:
            self._log_backoffs.append(log_backoffs.array)
        return [column.array for column in ngrams]

    def _renumbered(self, part: Rows) -> Rows:
        """The rows that a sentence can reach, with the vocabulary's ids."""
        words = gather(self._sorted_ids, part.words.ravel()).reshape(part.words.shape)
        stray = (words[1:] == self._vocabulary.start_id) | (words[:-1] == self._vocabulary.end_id)
        keep = ~stray.any(axis=0) if stray.any() else slice(None)
        return Rows(words[:, keep], part.log_probs[keep], part.log_backoffs[keep])

    def _row_to_keep_backoffs(self, builder: TrieBuilder) -> list[WordIds]:
        """For an order with no rows: one that changes no score, if the order below has weights that do.

        Export drops empty orders, and with them the weights of the order below.
        """
        trie, end_id = builder.trie, self._vocabulary.end_id
        weighted = (self._listed(self._log_backoffs[trie.order - 1], builder.sources[-1], 0) != 0) & (
            trie.words[-1] != end_id
        )
        if not weighted.any():
            return [np.empty(0, np.int32) for _ in range(trie.order + 1)]
        self._log_probs[-1] = np.array([np.nan], np.float32)
        self._log_backoffs[trie.order :] = [np.zeros(1, np.float32)] * len(self._log_backoffs[trie.order :])
        row = int(weighted.argmax())
        return [*trie.ngrams(trie.order, slice(row, row + 1)), np.array([end_id], np.int32)]

    def _listed(self, values: Logs, sources: Integers, default: float) -> Logs:
        """The values in the order of the trie's rows."""
        padded = np.concatenate([np.array([default], np.float32), values])
        return gather(padded, sources - ADDED, self._workers)

    def _in_trie_order(self, builder: TrieBuilder, unk: str) -> ModelColumns:
        records: list[Records] = []
        for order, (words, children) in enumerate(zip_longest(builder.trie.words, builder.trie.children), 1):
            records.append(new_records(words, children, self._workers))
            rows, sources, suffixes = rows_of(records[-1]), builder.sources.pop(0), builder.suffixes.pop(0)
            rows["log_prob"] = log_probs = self._listed(self._log_probs.pop(0), sources, np.nan)
            if children is not None:
                rows["log_backoff"] = self._listed(self._log_backoffs.pop(0), sources, 0)
            if order == 1:
                self._fill_special_words(rows["log_prob"])
            elif (added := np.flatnonzero(np.isnan(log_probs))).size:
                starts, lower = builder.trie.starts(order), records[-2]
                histories = starts.searchsorted(added.astype(starts.dtype), "right") - 1
                rows["log_prob"][added] = lower["log_backoff"][histories] + lower["log_prob"][suffixes[added]]
        return ModelColumns.indexed(self._vocabulary, records, self._workers, unk=unk)

    def _fill_special_words(self, log_probs: Logs) -> None:
        vocabulary, name = self._vocabulary, self._reader.name
        if np.isnan(log_probs[vocabulary.unknown_id]):
            warn(f"{name} has no <unk>, so a word outside its vocabulary has probability 0")
            log_probs[vocabulary.unknown_id] = -np.inf
        if np.isnan(log_probs[vocabulary.start_id]):
            warn(f"{name} has no <s>, so a sentence starts from an empty history")
        log_probs[vocabulary.start_id] = -np.inf
        if np.isnan(log_probs[vocabulary.end_id]):
            warn(f"{name} has no </s>, so the end of a sentence has the probability of an unknown word")
            log_probs[vocabulary.end_id] = log_probs[vocabulary.unknown_id]
