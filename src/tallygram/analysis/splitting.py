"""Splitting a corpus into training, held-out and test text.

Each sentence is assigned by a seeded hash of its tokens, so all copies of a sentence end up on the same side.
"""

import hashlib
from dataclasses import dataclass
from itertools import compress

import numpy as np

from tallygram.runtime.arrays import Floats
from tallygram.text.blocks import Block, batches
from tallygram.text.corpus import Corpus
from tallygram.text.tokenizing.tokenizer import Tokenizer
from tallygram.text.words.word_table import LIST_LINE_END, LIST_TOKEN_END


@dataclass(frozen=True)
class ShuffledText:
    """The sentences of a corpus, each with a pseudo-random position from 0 to 1."""

    sentences: list[bytes]  # Each sentence's tokens, joined by LIST_TOKEN_END.
    positions: Floats  # Each sentence's hash, scaled to lie from 0 to 1.

    @classmethod
    def of(cls, corpus: Corpus, tokenizer: Tokenizer, seed: int) -> "ShuffledText":
        """Read a whole corpus into memory, and hash each sentence that is not empty."""
        markers = (b"<s>", b"</s>")
        key = str(seed).encode()[: hashlib.blake2b.MAX_KEY_SIZE]
        sentences = []
        for block in corpus.blocks(tokenizer):
            for tokens in block.tokens(tokenizer):
                if joined := LIST_TOKEN_END.join(token for token in tokens if token not in markers):
                    sentences.append(joined)
        if not sentences:
            raise corpus.empty_error()
        hashes = b"".join(hashlib.blake2b(each, digest_size=4, key=key).digest() for each in sentences)
        return cls(sentences, np.frombuffer(hashes, "<u4") / 2**32)

    def part(self, start: float, stop: float) -> Corpus | None:
        """Return the sentences whose positions are from `start` up to `stop` as a corpus, or None if there are none."""
        chosen = batches(compress(self.sentences, (self.positions >= start) & (self.positions < stop)))
        blocks = [Block(LIST_LINE_END.join([*each, b""]), listed=True) for each in chosen]
        return Corpus(prepared=blocks) if blocks else None
