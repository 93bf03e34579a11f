"""Types for _followers.pyx, which answers questions about the next word from the followers of its history."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tallygram.runtime.arrays import Column, Logs, WordIds
from tallygram.scoring.next_word.token_id_map import TokenIdMap

MOST_BEST: int
FEW_FOLLOWERS: int

_FollowerRange: TypeAlias = tuple[int, int, int, float]

def stray_word_error() -> Exception: ...

class FollowerRows:
    def __init__(
        self,
        words: Sequence[Column],
        log_probs: Sequence[Column],
        rows_of: Callable[[int, int, int], tuple[WordIds, Logs]],
        ranking_of: Callable[[int, int, int], NDArray[np.int32]],
    ) -> None: ...
    def best(
        self, followers: list[_FollowerRange], first_word: int, end_word: int, wanted: int
    ) -> list[tuple[float, int]]: ...
    def write_by_id(
        self, followers: list[_FollowerRange], lowest: NDArray[Any], id_map: TokenIdMap, out: NDArray[Any]
    ) -> None: ...
    def logs_below(self, history: _FollowerRange, shorter_history: _FollowerRange) -> Logs: ...
    def mass_and_entropy(self, followers: list[_FollowerRange]) -> tuple[float, float]: ...
    def draw(
        self,
        followers: list[_FollowerRange],
        power: float,
        left_out: int,
        random: Callable[[], float],
        kept: dict[object, bytearray],
    ) -> tuple[int, int, float] | None: ...
