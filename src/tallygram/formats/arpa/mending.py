"""The rows of an ARPA file with a sorted vocabulary's ids, mended as far as that is possible row by row."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np

from tallygram.ngrams.rows import Rows, log_pairs
from tallygram.runtime.errors import counted, warn
from tallygram.text.words.vocabulary import END, START, UNKNOWN, Vocabulary, new_table
from tallygram.text.words.word_table import WordTable

TWO_UNKNOWN_WORDS = "both <unk> and <UNK>. They are two words here, but KenLM folds them into one and scores otherwise"
BACKED_OFF = log_pairs(np.full(1, np.nan, np.float32))  # the values of a row that is to get what back-off gives it
_HTK_MARKERS = {"!ENTER": START, "!EXIT": END}
_REPAIRS = {
    "top back-off": "ignored the back-off weight on {} of the top order",
    "marker": "left out {} with <s> or </s> in the middle, which no sentence can reach",
    "positive": "read the slightly positive log probability of {} as 0",
    "prefix": "added the missing prefix of {}, with the probability that back-off gives it",
    "repeat": "found {} repeated, and kept the last of each",
}


class RowReader(Protocol):
    """An ARPA file, or one that holds the same."""

    name: str
    sizes: list[int]

    def read_section(self, order: int, table: WordTable, convert: Callable[[Rows], Rows]) -> Iterator[Rows]: ...
    def read_end(self) -> None: ...


class ArpaRows:
    """Reads the unigrams at once, and then one order for each call of `section`."""

    def __init__(self, reader: RowReader, unk: str, missing_unknown: float = -np.inf) -> None:
        """`unk` is how the file spells the unknown word, if it has no `<unk>`; `<UNK>` is known too.

        `missing_unknown` is its log probability if the file has no such word at all.
        """
        self.sizes, self.unk, self._missing_unknown = reader.sizes, unk, missing_unknown
        self.has_added_rows = False
        self._reader = reader
        self._repairs: Counter[str] = Counter()
        self._weighted: list[int] | None = None  # a history of the last order read that has a back-off weight

        table = new_table()
        parts = list(reader.read_section(1, table, lambda rows: rows))
        listed = np.concatenate([part.words[:, 0] for part in parts])
        alias = next((word for word in (UNKNOWN, unk, "<UNK>") if table.id(word.encode()) in listed), UNKNOWN)
        markers = {
            theirs: ours
            for theirs, ours in _HTK_MARKERS.items()
            if table.id(theirs.encode()) >= 0 and table.id(ours.encode()) not in listed
        }
        self.vocabulary, sorted_ids = Vocabulary.sorted_from(table, alias, markers)
        # Words that the vocabulary spells otherwise are looked up in the file's own table, and then renumbered.
        self._table = table if markers else self.vocabulary.table_with_alias(alias)
        self._renumbering = sorted_ids if markers else None
        self.unigrams = BACKED_OFF.repeat(len(self.vocabulary))  # the values of each word
        for part in parts:
            part = self._mended(Rows(sorted_ids[part.words], part.values))
            self.unigrams[part.words[:, 0]] = part.values
        self._repairs["repeat"] = len(listed) - int(np.count_nonzero(~np.isnan(self.unigrams["log_prob"])))
        if alias == UNKNOWN and "<UNK>" in self.vocabulary:
            warn(f"{reader.name} has {TWO_UNKNOWN_WORDS}")
        if self.sizes[1:] == [0] and not self._weighted:  # a model of order 1, as it is written for KenLM
            list(self.section(2))
            self.sizes = self.sizes[:1]

    def section(self, order: int) -> Iterator[Rows]:
        weighted, self._weighted = self._weighted, None
        found = 0
        for part in self._reader.read_section(order, self._table, self._reachable):
            found += len(part.values)
            yield self._mended(part)
        self._repairs["marker"] += self.sizes[order - 1] - found
        if not found and weighted and not any(self.sizes[order:]):
            # Export drops an empty order, and with it the weights below. One row that changes no score keeps them.
            self.has_added_rows = True
            yield Rows(np.array([[*weighted, self.vocabulary.end_id]], np.int32), BACKED_OFF)

    def read_end(self) -> None:
        """After the last section. Also gives the special words that the file lacks their probabilities."""
        self._reader.read_end()
        vocabulary, name, log_probs = self.vocabulary, self._reader.name, self.unigrams["log_prob"]
        if np.isnan(log_probs[vocabulary.unknown_id]):
            warn(f"{name} has no <unk>, so a word outside its vocabulary has probability {10**self._missing_unknown:g}")
            log_probs[vocabulary.unknown_id] = self._missing_unknown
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
        if self._renumbering is not None:
            part.words[:] = self._renumbering[part.words]
        elif self._table.unknown_alias >= 0:
            part.words[part.words == self._table.unknown_alias] = self.vocabulary.unknown_id
        return part.select(self.vocabulary.reachable(part.words))

    def _mended(self, part: Rows) -> Rows:
        log_probs, log_backoffs = part.values["log_prob"], part.values["log_backoff"]
        if positive := int(np.count_nonzero(log_probs > 0)):
            self._repairs["positive"] += positive
            np.minimum(log_probs, 0, out=log_probs)
        if part.words.shape[1] == len(self.sizes):
            self._repairs["top back-off"] += int(np.count_nonzero(log_backoffs))
        elif not self._weighted:
            weighted = np.flatnonzero((log_backoffs != 0) & (part.words[:, -1] != self.vocabulary.end_id))
            self._weighted = part.words[weighted[0]].tolist() if len(weighted) else None
        return part
