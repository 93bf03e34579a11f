from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from tallygram.runtime.arrays import Column

MOST_BEST: int

class Ranker:
    def __init__(
        self,
        words: Sequence[Column],
        log_probs: Sequence[Column],
        ranking_of: Callable[[int, int, int], NDArray[np.int32]],
    ) -> None: ...
    def best(
        self, followers: list[tuple[int, int, int, float]], first_word: int, end_word: int, wanted: int
    ) -> list[tuple[float, int]]: ...

def stray_word_error() -> Exception: ...
