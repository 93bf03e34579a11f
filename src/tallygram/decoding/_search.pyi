from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from tallygram.decoding.search_space import SearchSpace
from tallygram.decoding.settings import SearchSettings
from tallygram.scoring.scorer import State

FIRST_ENTRY: int

class Context(IntEnum):
    SPACE = 0
    LETTER = 1
    DIGIT = 2
    INNER_APOSTROPHE = 3
    INNER_POINT = 4
    MARK = 5
    MARK_BEFORE_NO_LETTER = 6
    MARK_BEFORE_NO_DIGIT = 7
    WORD_END = 8

def confidence_against(gaps: dict[int, float], temperature: float) -> float: ...

class Search:
    frame: int
    settled: int
    def __init__(
        self, space: SearchSpace, settings: SearchSettings, most_paths: int, start: State, follows_text: bool, eos: bool
    ) -> None: ...
    def feed(self, frames: NDArray[np.float32]) -> None: ...
    def conclude(self) -> list[tuple[int, float, float, int]]: ...
    def words(
        self, after: int, last: int
    ) -> tuple[list[tuple[int | list[int], int, int, bool]], dict[int, dict[int, float]]]: ...
