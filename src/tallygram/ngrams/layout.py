"""What models and counts consist of, as every format reads and writes them.

In a model, a row's word, probability, back-off weight and `children` lie side by side in one record, so that the cache
miss which finds the row brings them all. The columns are views of the records.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tallygram.ngrams.index import build_indexes
from tallygram.ngrams.select import selected
from tallygram.ngrams.trie import Trie
from tallygram.runtime import parallel
from tallygram.runtime.arrays import Integers, Logs, Mask, Slots, WordIds, integer_type
from tallygram.runtime.errors import UsageError
from tallygram.runtime.parallel import blocks
from tallygram.text.tokenizer import Tokenizer
from tallygram.text.vocabulary import UNKNOWN, Vocabulary
from tallygram.text.vocabulary_rules import MappedWords

Records: TypeAlias = NDArray[np.void]

_TOP_FIELDS = [("word", "<i4"), ("log_prob", "<f4")]
TOP_RECORD = np.dtype(_TOP_FIELDS)
# Below the top order. One more record follows the rows, for the end of the last row's children.
RECORD = np.dtype([*_TOP_FIELDS, ("log_backoff", "<f4"), ("children", "<i4")])
WIDE_RECORD = np.dtype([*_TOP_FIELDS, ("log_backoff", "<f4"), ("padding", "<i4"), ("children", "<i8")])


def record_type(followers: int | None) -> np.dtype[np.void]:
    """For an order below one of this size, or for the top order."""
    return TOP_RECORD if followers is None else RECORD if integer_type(followers) == np.int32 else WIDE_RECORD


def new_records(words: WordIds, children: Integers | None, log_probs: Logs | None = None) -> Records:
    """Records for one order of a trie, with 0 for the logarithms not given. The top order has no `children`."""
    if children is None:
        records = np.zeros(len(words), TOP_RECORD)
    else:
        records = np.zeros(len(children), record_type(int(children[-1])))
        records["children"][-1] = children[-1]

    def fill(block: slice) -> None:
        records["word"][block] = words[block]
        if log_probs is not None:
            records["log_prob"][block] = log_probs[block]
        if children is not None:
            records["children"][block] = children[block]

    parallel.run(fill, blocks(len(words)))
    return records


def selected_records(records: Sequence[Records], keeps: Sequence[Mask]) -> list[Records]:
    """The kept rows of as many orders as there are masks, with their values as they are."""
    trie, result = selected(trie_of(records), keeps), []
    for old, keep, words, children in zip(records, keeps, trie.words, [*trie.children, None], strict=False):
        result.append(new_records(words, children))
        for name in ("log_prob",) if children is None else ("log_prob", "log_backoff"):
            rows_of(result[-1])[name] = rows_of(old)[name][keep]
    return result


def rows_of(records: Records) -> Records:
    return records if records.dtype == TOP_RECORD else records[:-1]


def trie_of(records: Sequence[Records]) -> Trie:
    words = tuple(rows_of(order)["word"] for order in records)
    return Trie(words, tuple(order["children"] for order in records[:-1]))


@dataclass(frozen=True)
class UnseenRule:
    """What a word gets after a history that was never seen.

    "back off" gives its probability after the shorter history; "scale" gives that times `factor`, as for any
    word that does not follow a history; "uniform" gives 1 / V, and no history ever leans on a shorter one.
    """

    kind: Literal["back off", "scale", "uniform"] = "back off"
    factor: float = 1.0

    def __post_init__(self) -> None:
        if self.kind not in ("back off", "scale", "uniform") or not 0 <= self.factor <= 1:
            raise ValueError("an unknown rule for unseen histories")
        if self.kind != "scale" and self.factor != 1:
            raise ValueError("a factor in a rule that has none")

    @property
    def is_normalized(self) -> bool:
        return self.kind != "scale"

    @property
    def is_uniform(self) -> bool:
        return self.kind == "uniform"

    def require_normalized(self, action: str) -> None:
        if not self.is_normalized:
            reason = (
                "stupid backoff gives scores, not probabilities, and applies its factor after unseen histories too"
                if self.factor
                else "maximum likelihood gives 0 after an unseen history, which back-off weights cannot express"
            )
            raise UsageError(f"cannot {action}: {reason}. Use a smoothed method, such as modified-kneser-ney")


@dataclass(frozen=True, eq=False)
class CountColumns:
    vocabulary: Vocabulary
    trie: Trie
    columns: tuple[Integers, ...]  # each row's count; 0 for an unseen word, or a prefix that only a table implies
    tokenizer: Tokenizer | None = None  # None where the source did not say
    unk: str = UNKNOWN
    closed: bool = False  # whether the vocabulary is
    cut_off: bool = False  # whether rare n-grams have been removed
    mapped: MappedWords = field(default_factory=MappedWords)

    @property
    def unknown_words(self) -> int:
        """How many words `<unk>` stands for."""
        return self.mapped.unknown_words(self.columns[0][self.vocabulary.unknown_id])


@dataclass(frozen=True, eq=False)
class ModelSettings:
    vocabulary: Vocabulary
    _: KW_ONLY
    tokenizer: Tokenizer | None = None  # None where the source did not say
    unk: str = UNKNOWN  # how ARPA export spells the unknown word
    method: dict[str, Any] | None = None  # its name and parameters, where known
    unseen: UnseenRule = field(default_factory=UnseenRule)
    quantized: bool = False  # whether the values have been through a compact file
    unknown_words: float = 1  # how many words `<unk>` stands for; each gets an equal share of its probability

    @property
    def settings(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(ModelSettings) if each.kw_only}


@dataclass(frozen=True, eq=False)
class ModelColumns(ModelSettings):
    """No n-gram has `<s>` after its first word, or `</s>` before its last. A probability of 0 is -inf."""

    records: tuple[Records, ...]
    indexes: tuple[Slots, ...]  # from the bigrams up

    @property
    def order(self) -> int:
        return len(self.records)

    @classmethod
    def indexed(cls, vocabulary: Vocabulary, records: Sequence[Records], **settings: Any) -> "ModelColumns":
        return cls(vocabulary, tuple(records), build_indexes(trie_of(records)), **settings)

    @property
    def trie(self) -> Trie:
        return trie_of(self.records)

    @property
    def log_probs(self) -> list[Logs]:
        return [rows_of(order)["log_prob"] for order in self.records]

    @property
    def log_backoffs(self) -> list[Logs]:
        return [rows_of(order)["log_backoff"] for order in self.records[:-1]]

    def as_back_off(self, action: str) -> "ModelColumns":
        """A plain back-off model with the same sentence scores, for an action that needs one."""
        self.unseen.require_normalized(action)
        if not self.unseen.is_uniform:
            return self
        flat = replace(self, records=tuple(map(np.copy, self.records)), unseen=UnseenRule())
        for order, size in enumerate(self.trie.sizes[:-1], 1):
            rows = rows_of(flat.records[order - 1])
            rows["log_prob"], rows["log_backoff"] = self.back_off_values(order, slice(0, size))
        return flat

    def back_off_values(self, order: int, rows: slice) -> tuple[Logs, Logs | None]:
        """The probabilities and weights of some rows, as they are in `as_back_off`."""
        records = self.records[order - 1][rows]
        if order == self.order or not self.unseen.is_uniform:
            return records["log_prob"], records["log_backoff"] if order < self.order else None
        # Below the top order only a history that starts the sentence is ever used. The rest become uniform.
        opening, places = self.trie.starting_with(self.vocabulary.start_id, order), np.arange(rows.start, rows.stop)
        is_used = (opening.start <= places) & (places < opening.stop)
        log_probs = np.where(is_used | (records["log_prob"] == -np.inf), records["log_prob"], self._log_uniform)
        return log_probs, np.where(is_used | (order == self.order - 1), records["log_backoff"], np.float32(0))

    @cached_property
    def _log_uniform(self) -> np.float32:
        return np.float32(-np.log10(np.count_nonzero(self.log_probs[0] > -np.inf)))
