import numpy as np
from numpy.typing import NDArray

from tallygram.runtime.arrays import Bytes, Logs, WordIds

class WordCells:
    def __init__(self, text: Bytes, offsets: NDArray[np.int64]) -> None: ...

def print_rows(
    words: WordIds,
    spellings: WordCells,
    first: int,
    most_bytes: int,
    *,
    log_probs: Logs | None = None,
    log_backoffs: Logs | None = None,
    counts: NDArray[np.int64] | None = None,
) -> tuple[Bytes, int]: ...
