"""Perplexity as CCNet and datatrove compute it, so that their published models and cut-offs carry over.

Both normalise a whole document, which joins its lines, and score its SentencePiece pieces as one sentence.
"""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from tallygram.runtime.arrays import Floats
from tallygram.runtime.errors import UsageError, option
from tallygram.scoring.model import Model
from tallygram.text.blocks import encode_pieces

PIPELINES = ("ccnet", "datatrove")

# Each ASCII spelling, and the marks that both pipelines replace with it.
_MARKS = {
    '"': "„“”«»「」《》",
    "'": "´’",
    ",": "，、",
    ".": "。",
    ". ": "．",
    "...": "…",
    ":": "∶：",
    "-": "–━►",
    " - ": "—",
    **dict(zip("?!();~<>[]%", "？！（）；～\u3008\u3009【】％", strict=True)),
}
_SPELLINGS = {mark: spelling for spelling, marks in _MARKS.items() for mark in marks}
_NUMBER = re.compile(r"\d\d*(?:[.,،٫⎖⎗⎘]\d+)?")  # datatrove writes one 0 for all of it, and CCNet one for each digit
_NOT_ASCII = re.compile(r"[^\0-\x7f]")
_ZEROS, _ASCII_CONTROLS = bytes.maketrans(b"123456789", b"000000000"), bytes([*range(32), 127])


def normalized(document: str, pipeline: str) -> bytes:
    """In lower case, with zeros for digits, ASCII punctuation, and no accents or control characters."""
    text = document.strip().lower()
    if pipeline == "datatrove":
        text = _NUMBER.sub("0", text)
    if not text.isascii():
        text = _NOT_ASCII.sub(lambda match: _folded(match[0]), text)
    return text.encode().translate(_ZEROS, _ASCII_CONTROLS)


@lru_cache(maxsize=1 << 16)  # enough for the characters of any language
def _folded(character: str) -> str:
    parts = unicodedata.normalize("NFD", character)
    kept = (each for each in parts if unicodedata.category(each) not in ("Mn", "Cc"))
    return "".join("0" if each.isdecimal() else _SPELLINGS.get(each, each) for each in kept)


class PipelineScorer:
    def __init__(self, model: Model, pipeline: str) -> None:
        if pipeline not in PIPELINES:
            raise UsageError(f"{option('like')} must be {' or '.join(PIPELINES)}, not {pipeline!r}")
        if model.query_tokenizer.name != "sentencepiece":
            raise UsageError(
                f"{option('like', pipeline)} needs the model's SentencePiece file; "
                f"give it when the model is loaded, with {option('tokenize', 'en.sp.model')}"
            )
        self._model, self._pipeline = model, pipeline

    def score_block(self, documents: Sequence[str]) -> Floats:
        subwords, vocabulary = self._model.query_tokenizer.subwords, self._model.vocabulary
        assert subwords
        lines = [normalized(each, self._pipeline).decode() for each in documents]
        ids, _, _ = encode_pieces(subwords.encoder(False), lines, vocabulary.table, as_they_are=True, keep_blank=True)
        starts = np.flatnonzero(ids == vocabulary.start_id)
        tokens = np.diff(starts, append=len(ids)) - 1
        with np.errstate(over="ignore"):
            scores: Floats = 10 ** (-np.add.reduceat(self._model.score_ids(ids)[0], starts) / tokens)
        if self._pipeline == "ccnet":  # it gives no score to a document with no piece
            scores[tokens == 1] = np.nan
        return scores
