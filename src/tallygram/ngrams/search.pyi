from typing import Any

from numpy.typing import NDArray

from tallygram.runtime.arrays import Bytes, Column, Integers, Slots, WordIds

def find_followers(
    level_words: Column,
    level_starts: Column,
    histories: Integers,
    words: WordIds,
    out: Integers,
    index: Slots | None = None,
    vocabulary_size: int = 0,
) -> None: ...

INDEX_THRESHOLD: int
INDEX_PAGE: int
GRID_WIDTH: int
GRID_SEARCH: int

def follow_sorted(
    level_words: Column, level_starts: Column, rows: Integers, words: WordIds, most_passed: int
) -> int: ...
def unpack_bits(data: Bytes, first_bit: int, row_bits: int, bits: int, out: NDArray[Any]) -> None: ...
def pack_bits(values: NDArray[Any], row_bits: int, offset: int, out: NDArray[Any]) -> None: ...

HIGHEST_ORDER: int
ARPA_LOG_ZERO: int
