"""What KenLM's `query` program prints. Unlike our own queries, it scores every token as it stands, markers too."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from tallygram.formats.kenlm_binary.words import ids_by_hash, ids_by_spelling
from tallygram.kenlm._query_lines import QueryLines
from tallygram.scoring.model import Model, engine_of
from tallygram.text.blocks import Block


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
        words = (ids_by_hash if is_trie_file else ids_by_spelling)(model.vocabulary)
        self._lines = QueryLines(model, np.argsort(words).astype(np.int64, copy=False), with_markers, levels)
        tokenizer = engine_of(model).tokenizer
        self._tokenizer = None if tokenizer.is_plain else tokenizer

    def answer(self, lines: bytes) -> tuple[bytes, tuple[float, float, int, int]]:
        """The output for some whole lines, and what they add to the `Totals`."""
        if self._tokenizer:
            tokens = Block(lines.decode(errors="replace").encode()).tokens(self._tokenizer)
            lines = b"".join(b" ".join(each) + b"\n" for each in tokens)
        return self._lines.answer(lines)
