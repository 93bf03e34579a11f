import numpy as np
from numpy.typing import NDArray

from tallygram.runtime.arrays import Bytes, Logs, WordIds

PADDING: int

def print_rows(
    words: WordIds,
    text: Bytes,
    offsets: NDArray[np.int64],
    *,
    log_probs: Logs | None = None,
    log_backoffs: Logs | None = None,
    counts: NDArray[np.int64] | None = None,
) -> Bytes: ...
