"""What KenLM's `query` program prints. Unlike our own queries, it scores every token as it stands, markers too."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from tallygram.formats.kenlm.words import ids_by_hash, ids_by_spelling
from tallygram.formats.printing import print_columns
from tallygram.runtime.arrays import Bytes
from tallygram.scoring.model import Model
from tallygram.text.blocks import Block
from tallygram.text.word_table import NO_WORD_ID

_IS_SPACE = np.isin(np.arange(256), list(b" \t\n\v\f\r"))


class Totals(NamedTuple):
    log_prob: float = 0
    unknown_log_prob: float = 0
    unknown: int = 0
    tokens: int = 0

    def summary(self) -> str:
        with np.errstate(all="ignore"):
            sums = np.array([self.log_prob, self.log_prob - self.unknown_log_prob])
            with_unknown, without = (10 ** (-sums / [self.tokens, self.tokens - self.unknown])).tolist()
        perplexities = f"Perplexity including OOVs:\t{with_unknown}\nPerplexity excluding OOVs:\t{without}\n"
        return f"{perplexities}OOVs:\t{int(self.unknown)}\nTokens:\t{int(self.tokens)}\n"


class Query:
    def __init__(self, model: Model, is_trie_file: bool, with_markers: bool, levels: Collection[str]) -> None:
        """`levels` says what to print: "word", "sentence" or both."""
        self._model, self._with_markers, self._levels = model, with_markers, levels
        words = (ids_by_hash if is_trie_file else ids_by_spelling)(model.vocabulary)
        self._printed_ids = np.argsort(words)

    def answer(self, lines: bytes) -> tuple[Bytes, Totals]:
        """The output for some whole lines."""
        vocabulary, tokenizer = self._model.vocabulary, self._model.query_tokenizer
        if not tokenizer.is_plain:
            tokens = Block(lines.decode(errors="replace").encode()).tokens(tokenizer)
            lines = b"".join(b" ".join(each) + b"\n" for each in tokens)
        text = np.frombuffer(lines.replace(b"\n", b" </s>\n") if self._with_markers else lines, np.uint8)
        is_space = _IS_SPACE.take(text)
        starts, stops = np.flatnonzero(np.diff(is_space, prepend=True)).reshape(-1, 2).T.copy()
        edges = np.append([0], starts.searchsorted(np.flatnonzero(text == ord("\n"))))  # the first token of each line
        ids = self._model.word_table.add_all(text[~is_space], np.append([0], np.cumsum(stops - starts)), add=False)
        ids[(ids < 0) | (ids == self._model.word_table.unknown_alias)] = vocabulary.unknown_id

        framed = np.insert(ids, edges[:-1], vocabulary.start_id if self._with_markers else NO_WORD_ID)
        line_starts = edges[:-1] + np.arange(len(edges) - 1)
        log_probs, orders = self._model.scorer.score_ids(framed)
        is_unknown = framed == vocabulary.unknown_id
        sums, unknown = (
            np.add.reduceat(log_probs, line_starts),
            np.add.reduceat(is_unknown, line_starts, dtype=np.int64),
        )
        totals = Totals(sums.sum(), log_probs[is_unknown].sum(), unknown.sum(), len(ids))

        parts = []
        if "word" in self._levels:
            scores = [
                np.delete(orders, line_starts).astype(np.int64),
                b" ",
                np.delete(log_probs, line_starts).astype(np.float32),
            ]
            printed, ends = print_columns(
                [(text, starts, stops), b"=", self._printed_ids[ids], b" ", *scores, b"\t"], len(ids)
            )
            parts.append((printed, ends[edges[:-1]], ends[edges[1:]]))
        if "sentence" in self._levels:
            printed, ends = print_columns([b"Total: ", sums.astype(np.float32), b" OOV: ", unknown, b"\n"], len(sums))
            parts.append((printed, ends[:-1], ends[1:]))
        return print_columns(parts, len(sums))[0], totals
