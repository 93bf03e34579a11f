from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallygram.runtime.arrays import Integers

def find_sections(rows: Integers, sections: NDArray[np.uint8], starts: NDArray[np.int64]) -> None: ...

MOST_SECTIONS: int

class GroupedColumn:
    def __init__(self, items: NDArray[Any], sections: NDArray[np.uint8], starts: NDArray[np.int64]) -> None: ...

def join_section(blocks: Sequence[GroupedColumn], section: int) -> NDArray[Any]: ...
