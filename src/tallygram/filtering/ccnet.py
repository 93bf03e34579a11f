"""Perplexity as CCNet and datatrove compute it, so that their published models and cut-offs carry over.

Both normalise a whole document, which joins its lines, and score its SentencePiece pieces as one sentence.
"""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from tallygram.filtering._folding import with_zeros
from tallygram.io.extras import import_extra
from tallygram.runtime.arrays import Floats
from tallygram.runtime.errors import UsageError, lone_surrogate, option
from tallygram.scoring.model import Model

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
_OTHER_DIGIT, _NOT_ASCII = re.compile(r"[^\0-\x7f\D]"), re.compile(r"[^\0-\x7f]")


def normalized(document: str, pipeline: str) -> str:
    """In lower case, with zeros for digits, ASCII punctuation, and no accents or control characters."""
    text = document.strip().lower()
    text = text if text.isascii() else _OTHER_DIGIT.sub("0", text)
    text = with_zeros(text, for_whole_numbers=pipeline == "datatrove")
    return text if text.isascii() else _NOT_ASCII.sub(lambda match: _folded(match[0]), text)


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
        library = import_extra("sentencepiece", "subwords", "this tokeniser")
        if not hasattr(library.SentencePieceProcessor, "encode_as_numpy"):
            raise UsageError(f"{option('like')} needs sentencepiece 0.2.2 or later: pip install -U sentencepiece")
        self._model, self._pipeline = model, pipeline

    def score_block(self, documents: Sequence[str]) -> Floats:
        subwords, vocabulary = self._model.query_tokenizer.subwords, self._model.vocabulary
        assert subwords
        try:
            lines = [normalized(each, self._pipeline) for each in documents]
        except UnicodeEncodeError as error:
            raise lone_surrogate(error) from None
        ids, _, _ = subwords.encoder(False).numbered_as_they_are(lines).word_ids(vocabulary.table, keep_blank=True)
        starts = np.flatnonzero(ids == vocabulary.start_id)
        tokens = np.diff(starts, append=len(ids)) - 1
        with np.errstate(over="ignore"):
            scores: Floats = 10 ** (-np.add.reduceat(self._model.score_ids(ids)[0], starts) / tokens)
        if self._pipeline == "ccnet":  # it gives no score to a document with no piece
            scores[tokens == 1] = np.nan
        return scores
