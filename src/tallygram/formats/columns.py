"""What a model consists of, as every format reads and writes it.

A row's word, probability, back-off weight and `children` lie side by side in one record, so that the cache
miss which finds the row brings them all. The columns are views of the records.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tallygram.arrays import Integers, Logs, Slots, WordIds, integer_type
from tallygram.parallel import Workers, blocks
from tallygram.text.tokenizer import Tokenizer
from tallygram.text.vocabulary import UNKNOWN, Vocabulary
from tallygram.trie.index import build_indexes
from tallygram.trie.trie import Trie

Records: TypeAlias = NDArray[np.void]

_TOP_FIELDS = [("word", "<i4"), ("log_prob", "<f4")]
TOP_RECORD = np.dtype(_TOP_FIELDS)
# Below the top order. One more record follows the rows, for the end of the last row's children.
RECORD = np.dtype([*_TOP_FIELDS, ("log_backoff", "<f4"), ("children", "<i4")])
WIDE_RECORD = np.dtype([*_TOP_FIELDS, ("log_backoff", "<f4"), ("padding", "<i4"), ("children", "<i8")])


def new_records(words: WordIds, children: Integers | None, workers: Workers) -> Records:
    """Records for one order of a trie, with all logarithms 0. The top order has no `children`."""
    if children is None:
        records = np.zeros(len(words), TOP_RECORD)
    else:
        records = np.zeros(len(children), RECORD if integer_type(children[-1]) == np.int32 else WIDE_RECORD)
        records["children"][-1] = children[-1]

    def fill(block: slice) -> None:
        records["word"][block] = words[block]
        if children is not None:
            records["children"][block] = children[block]

    workers.run(fill, blocks(len(words)))
    return records


def rows_of(records: Records) -> Records:
    return records if records.dtype == TOP_RECORD else records[:-1]


def trie_of(records: Sequence[Records]) -> Trie:
    words = tuple(rows_of(order)["word"] for order in records)
    return Trie(words, tuple(order["children"] for order in records[:-1]))


@dataclass(frozen=True, eq=False)
class ModelColumns:
    """No n-gram has `<s>` after its first word, or `</s>` before its last. A probability of 0 is -inf."""

    vocabulary: Vocabulary
    records: tuple[Records, ...]
    indexes: tuple[Slots, ...]  # from the bigrams up
    tokenizer: Tokenizer | None = None  # None where the source did not say
    unk: str = UNKNOWN  # how ARPA export spells the unknown word
    method: dict[str, Any] | None = None  # its name and parameters, where known

    @classmethod
    def indexed(
        cls, vocabulary: Vocabulary, records: Sequence[Records], workers: Workers, **settings: Any
    ) -> "ModelColumns":
        return cls(vocabulary, tuple(records), build_indexes(trie_of(records), workers), **settings)

    @property
    def trie(self) -> Trie:
        return trie_of(self.records)

    @property
    def log_probs(self) -> list[Logs]:
        return [rows_of(order)["log_prob"] for order in self.records]

    @property
    def log_backoffs(self) -> list[Logs]:
        return [rows_of(order)["log_backoff"] for order in self.records[:-1]]
