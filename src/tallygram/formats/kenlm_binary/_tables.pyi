from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tallygram.runtime.arrays import Integers, WordIds

_Keys: TypeAlias = NDArray[np.uint64]

def extend_keys(suffix_keys: _Keys, words: WordIds) -> _Keys: ...
def home_slots(keys: _Keys, slots: int) -> NDArray[np.int64]: ...
def count_by_window(keys: _Keys, slots: int, window_bits: int, counts: NDArray[np.int64]) -> None: ...
def deal_by_window(
    keys: _Keys,
    values: NDArray[np.uint32],
    first_row: int,
    slots: int,
    window_bits: int,
    cursors: NDArray[np.int64],
    keys_out: _Keys,
    values_out: NDArray[np.uint32],
    rows_out: Integers,
) -> None: ...
def insert(slots: NDArray[np.void], homes: Integers, keys: _Keys, values: NDArray[Any]) -> NDArray[np.int64]: ...
def key_terms(keys: _Keys, words: WordIds) -> tuple[_Keys, _Keys]: ...

class KeyFilter:
    def __init__(self, slots: NDArray[np.void], most_tried: int) -> None: ...
    def match(self, lefts: _Keys, rights: _Keys, tiles: Integers, most: int) -> Integers: ...
