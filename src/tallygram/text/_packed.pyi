import numpy as np
from numpy.typing import NDArray

from tallygram.runtime.arrays import Bytes, Integers

SORT_STEP: int

def copy_words(text: Bytes, offsets: Integers, ids: Integers, out: Bytes) -> None: ...
def fill_sort_keys(text: Bytes, offsets: Integers, ids: Integers, skipped: int, keys: NDArray[np.uint64]) -> None: ...
def fill_short_hashes(text: Bytes, offsets: Integers, hashes: NDArray[np.uint16]) -> None: ...
