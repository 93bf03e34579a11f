from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from tallygram.runtime.arrays import Bytes, WordIds
from tallygram.text._listing import PieceSpellings

class PieceEncoder:
    @property
    def spellings(self) -> PieceSpellings: ...
    def __init__(
        self,
        pieces: list[str],
        encode: Callable[[str], list[int]],
        encode_all: Callable[[list[str]], list[list[int]]],
        unknown_id: int,
        spell_out: Callable[[str], list[str]] | None,
    ) -> None: ...
    def listed(self, lines: list[str]) -> bytes: ...
    def numbered(
        self, lines: list[str], as_they_are: bool = False
    ) -> tuple[WordIds, NDArray[np.int64], int, Callable[[WordIds], tuple[Bytes, NDArray[np.int64]]]]: ...
