"""The rows of an ARPA file with a sorted vocabulary's ids, mended as far as that is possible row by row."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np

from tallygram.formats.arpa_syntax import Rows
from tallygram.runtime.arrays import Logs
from tallygram.runtime.errors import counted, warn
from tallygram.text.vocabulary import UNKNOWN, Vocabulary, new_table, pack
from tallygram.text.word_table import WordTable

TWO_UNKNOWN_WORDS = "both <unk> and <UNK>. They are two words here, but KenLM folds them into one and scores otherwise"
_REPAIRS = {
    "top back-off": "ignored the back-off weight on {} of the top order",
    "marker": "left out {} with <s> or </s> in the middle, which no sentence can reach",
    "positive": "read the slightly positive log probability of {} as 0",
    "prefix": "added the missing prefix of {}, with the probability that back-off gives it",
    "repeat": "found {} repeated, and kept the last of each",
}


class RowSource(Protocol):
    """An ARPA file, or one that holds the same."""

    name: str
    sizes: list[int]

    def read_section(self, order: int, table: WordTable, convert: Callable[[Rows], Rows]) -> Iterator[Rows]: ...
    def read_end(self) -> None: ...


class ArpaRows:
    """Reads the unigrams at once. A log probability of NaN means the one that back-off gives."""

    def __init__(self, reader: RowSource, unk: str) -> None:
        """`unk` is how the file spells the unknown word, if it has no `<unk>`; `<UNK>` is known too."""
        self.sizes, self.unk = reader.sizes, unk
        self._reader = reader
        self._repairs: Counter[str] = Counter()
        self._weighted: list[int] | None = None  # a history of the last order read that has a back-off weight

        table = new_table()
        parts = list(reader.read_section(1, table, lambda rows: rows))
        listed = np.concatenate([part.words[:, 0] for part in parts])
        alias = next((word for word in (UNKNOWN, unk, "<UNK>") if table.id(word.encode()) in listed), UNKNOWN)
        self.vocabulary, sorted_ids = Vocabulary.sorted_from(table, alias)
        self._table = WordTable()  # gives the vocabulary's ids, and the one after them for an alias
        self._table.add_all(self.vocabulary.text, self.vocabulary.offsets)
        self._table.add_all(*pack([alias.encode()]))
        self.unigram_log_probs: Logs = np.full(len(self.vocabulary), np.nan, np.float32)
        self.unigram_log_backoffs: Logs = np.zeros(len(self.vocabulary), np.float32)
        for part in parts:
            part = self._mended(Rows(sorted_ids[part.words], part.log_probs, part.log_backoffs))
            self.unigram_log_probs[part.words[:, 0]] = part.log_probs
            self.unigram_log_backoffs[part.words[:, 0]] = part.log_backoffs
        self._repairs["repeat"] = len(listed) - int(np.count_nonzero(~np.isnan(self.unigram_log_probs)))
        if alias == UNKNOWN and "<UNK>" in self.vocabulary:
            warn(f"{reader.name} has {TWO_UNKNOWN_WORDS}")
        if self.sizes[1:] == [0] and not self._weighted:  # a model of order 1, as it is written for KenLM
            list(self.section(2))
            self.sizes = self.sizes[:1]

    def section(self, order: int) -> Iterator[Rows]:
        weighted, self._weighted = self._weighted, None
        found = 0
        for part in self._reader.read_section(order, self._table, self._reachable):
            found += len(part.log_probs)
            yield self._mended(part)
        self._repairs["marker"] += self.sizes[order - 1] - found
        if not found and weighted and not any(self.sizes[order:]):
            # Export drops an empty order, and with it the weights below. One row that changes no score keeps them.
            words = np.array([[*weighted, self.vocabulary.end_id]], np.int32)
            yield Rows(words, np.full(1, np.nan, np.float32), np.zeros(1, np.float32))

    def read_end(self) -> None:
        """After the last section. Also gives the special words that the file lacks their probabilities."""
        self._reader.read_end()
        vocabulary, name, log_probs = self.vocabulary, self._reader.name, self.unigram_log_probs
        if np.isnan(log_probs[vocabulary.unknown_id]):
            warn(f"{name} has no <unk>, so a word outside its vocabulary has probability 0")
            log_probs[vocabulary.unknown_id] = -np.inf
        if np.isnan(log_probs[vocabulary.start_id]):
            warn(f"{name} has no <s>, so a sentence starts from an empty history")
        log_probs[vocabulary.start_id] = -np.inf
        if np.isnan(log_probs[vocabulary.end_id]):
            warn(f"{name} has no </s>, so the end of a sentence has the probability of an unknown word")
            log_probs[vocabulary.end_id] = log_probs[vocabulary.unknown_id]

    def report(self, repeated: int, missing_prefixes: int) -> None:
        """Warn once for each kind of repair, with those that only sorting shows."""
        for repair, rows in (self._repairs + Counter(repeat=repeated, prefix=missing_prefixes)).items():
            warn(f"{self._reader.name}: {_REPAIRS[repair].format(counted(rows, 'row'))}")

    def _reachable(self, part: Rows) -> Rows:
        """The rows that a sentence can reach, with `<unk>` for its alias."""
        vocabulary, words = self.vocabulary, part.words
        if self._table.size > len(vocabulary):
            words[words == len(vocabulary)] = vocabulary.unknown_id
        keep = vocabulary.reachable(words)
        return Rows(words[keep], part.log_probs[keep], part.log_backoffs[keep])

    def _mended(self, part: Rows) -> Rows:
        self._repairs["positive"] += int(np.count_nonzero(part.log_probs > 0))
        if part.words.shape[1] == len(self.sizes):
            self._repairs["top back-off"] += int(np.count_nonzero(part.log_backoffs))
        elif not self._weighted:
            weighted = np.flatnonzero((part.log_backoffs != 0) & (part.words[:, -1] != self.vocabulary.end_id))
            self._weighted = part.words[weighted[0]].tolist() if len(weighted) else None
        return Rows(part.words, np.minimum(part.log_probs, 0), part.log_backoffs)
