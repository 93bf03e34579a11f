from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from tallygram.arrays import Bytes, Logs, WordIds
from tallygram.text._words import WordTable

PADDING: int

class Problem(IntEnum):
    NONE = ...
    FIELDS = ...
    NUMBER = ...
    WORD = ...

def parse_rows(
    lines: bytes, table: WordTable, add_words: bool, words: WordIds, log_probs: Logs, log_backoffs: Logs
) -> tuple[int, Problem, int, int]: ...
def print_rows(
    words: WordIds,
    text: Bytes,
    offsets: NDArray[np.int64],
    *,
    log_probs: Logs | None = None,
    log_backoffs: Logs | None = None,
    counts: NDArray[np.int64] | None = None,
) -> Bytes: ...
