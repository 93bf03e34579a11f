from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallygram.runtime.arrays import Bytes, Integers, Logs, WordIds

def take_followers(
    histories: Integers,
    starts: Integers,
    words: WordIds,
    values: NDArray[Any],
    words_out: WordIds,
    values_out: NDArray[Any],
    owners: Integers,
) -> None: ...
def link_rows(
    words: WordIds,
    owners: Integers,
    keys: Bytes,
    width: int,
    splitters: WordIds,
    first_splitter: Integers,
    keys_above: Bytes,
    starts_above: Integers,
    weights_above: Logs,
    cursors: Integers,
    ends: Integers,
    child: int,
    log_unseen: float,
    children: NDArray[np.int64],
    weights: Logs,
    histories: Integers,
) -> int: ...
def join_starts(
    stored: Bytes, item_bytes: Integers, histories: Integers, first_rows: Integers, end_rows: Integers, starts: Integers
) -> None: ...
