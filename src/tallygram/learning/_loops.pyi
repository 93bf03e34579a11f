from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallygram.runtime.arrays import Integers

def add_spaced(
    rows: Integers, first_position: int, scale: float, last: Integers, spaced: NDArray[np.float32]
) -> None: ...

class Picker:
    def __init__(
        self,
        candidates: tuple[Any, ...],
        histories: tuple[Any, ...],
        class_rows: tuple[Any, ...],
        class_mix: float,
        threshold: float,
        least_lower: float,
    ) -> None: ...
    def pick(self, history: int, owners: Integers, picked: Integers, gains: NDArray[np.float32]) -> tuple[int, int]: ...
