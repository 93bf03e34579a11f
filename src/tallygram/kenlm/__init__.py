"""The surface of the `kenlm` module, over any model that `tallygram.load` reads.

Use it as `from tallygram import kenlm`, or call `install()` before importing a library that imports `kenlm`.
"""

import copyreg
import math
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from tallygram.api.loading import load_as_kenlm
from tallygram.kenlm._calls import LOG_ZERO, State, WordCalls
from tallygram.runtime.errors import InputError

__all__ = ["ARPALoadComplain", "Config", "FullScoreReturn", "LanguageModel", "LoadMethod", "Model", "State", "install"]


def install() -> None:
    """Make `import kenlm` give this module, in this process and in those forked from it."""
    sys.modules["kenlm"] = sys.modules[__name__]


class LoadMethod(IntEnum):
    LAZY = 0
    POPULATE_OR_LAZY = 1
    POPULATE_OR_READ = 2
    READ = 3
    PARALLEL_READ = 4


class ARPALoadComplain(IntEnum):
    ALL = 0
    EXPENSIVE = 1
    NONE = 2


@dataclass
class Config:
    """None of these affects a score. A model file is always mapped."""

    load_method: int = LoadMethod.POPULATE_OR_READ
    show_progress: bool = True
    arpa_complain: int = ARPALoadComplain.ALL


@dataclass(frozen=True)
class FullScoreReturn:
    log_prob: float
    ngram_length: int
    oov: bool


class _LoadError(InputError, OSError):
    """Clients catch OSError."""


class Model(WordCalls):
    def __init__(self, path: str | bytes | os.PathLike[str], config: Config | None = None) -> None:
        self.path = os.path.abspath(os.fsencode(path))
        self._load()

    def _load(self) -> None:
        try:
            self._model = load_as_kenlm(os.fsdecode(self.path))
        except InputError as error:
            raise _LoadError(str(error)) from None
        self._attach(self._model)

    def score(self, sentence: str | bytes, bos: bool = True, eos: bool = True) -> float:
        log_prob = self._model.score(sentence if isinstance(sentence, str) else sentence.decode(), bos, eos)
        return log_prob if log_prob > -math.inf else sum(each[0] for each in self.full_scores(sentence, bos, eos))

    def perplexity(self, sentence: str | bytes) -> float:
        scores = [each[0] for each in self.full_scores(sentence)]
        return math.pow(10, -sum(scores) / len(scores))

    def full_scores(
        self, sentence: str | bytes, bos: bool = True, eos: bool = True
    ) -> Iterator[tuple[float, int, bool]]:
        for token in self._model.score_tokens(sentence if isinstance(sentence, str) else sentence.decode(), bos, eos):
            yield max(token.log_prob, LOG_ZERO), token.order, token.unknown

    def BaseFullScore(self, in_state: State, word: str | bytes, out_state: State) -> FullScoreReturn:
        token = self._model.query_tokenizer.token(word if isinstance(word, str) else word.decode())
        return FullScoreReturn(*self._score_and_order(in_state, word, out_state), token not in self)

    def __reduce__(self) -> tuple[Any, ...]:
        """By path, with whatever a subclass has added."""
        attributes = {name: value for name, value in vars(self).items() if name != "_model"}
        return copyreg.__newobj__, (type(self),), attributes  # type: ignore[attr-defined]

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes)
        self._load()

    def __repr__(self) -> str:
        return f"<Model from {os.path.basename(self.path)!r}>"


LanguageModel = Model
