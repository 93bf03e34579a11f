from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from tallygram.runtime.arrays import Column, Logs, WordIds

MOST_BEST: int
FEW_FOLLOWERS: int

_Span: TypeAlias = tuple[int, int, int, float]

def stray_word_error() -> Exception: ...

class FollowerRows:
    def __init__(
        self,
        words: Sequence[Column],
        log_probs: Sequence[Column],
        rows_of: Callable[[int, int, int], tuple[WordIds, Logs]],
        ranking_of: Callable[[int, int, int], NDArray[np.int32]],
    ) -> None: ...
    def best(self, followers: list[_Span], first_word: int, end_word: int, wanted: int) -> list[tuple[float, int]]: ...
    def logs_below(self, listed: _Span, listed_below: _Span) -> Logs: ...
    def mass_and_entropy(self, followers: list[_Span]) -> tuple[float, float]: ...
    def draw(
        self,
        followers: list[_Span],
        power: float,
        left_out: int,
        random: Callable[[], float],
        kept: dict[object, bytearray],
    ) -> tuple[int, int, float] | None: ...
