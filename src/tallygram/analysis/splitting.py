"""Dividing a corpus by a seeded hash of each sentence, so that copies of one never lie on both sides."""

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
    sentences: list[bytes]
    places: Floats  # of each sentence, from 0 to 1

    @classmethod
    def of(cls, corpus: Corpus, tokenizer: Tokenizer, seed: int) -> "ShuffledText":
        markers, key = (b"<s>", b"</s>"), str(seed).encode()[:64]
        lines = (tokens for block in corpus.blocks(tokenizer) for tokens in block.tokens(tokenizer))
        sentences = [
            joined for tokens in lines if (joined := LIST_TOKEN_END.join(t for t in tokens if t not in markers))
        ]
        if not sentences:
            raise corpus.empty_error()
        hashes = b"".join(hashlib.blake2b(each, digest_size=4, key=key).digest() for each in sentences)
        return cls(sentences, np.frombuffer(hashes, "<u4") / 2**32)

    def part(self, start: float, stop: float) -> Corpus | None:
        """None if no sentence falls there."""
        chosen = batches(compress(self.sentences, (self.places >= start) & (self.places < stop)))
        blocks = [Block(LIST_LINE_END.join([*each, b""]), listed=True) for each in chosen]
        return Corpus(prepared=blocks) if blocks else None
