"""How KenLM's files spell log probabilities and back-off weights."""

import numpy as np
from numpy.typing import NDArray

from tallygram.io.array_file import damaged
from tallygram.ngrams.layout import Layout
from tallygram.ngrams.rows import log_pairs
from tallygram.ngrams.trie import LOG_ZERO
from tallygram.runtime.arrays import Logs

MISSING_UNKNOWN = -100  # what KenLM gives <unk> if the ARPA file has none


def stored_pairs(log_probs: Logs, log_backoffs: Logs | None, name: str) -> NDArray[np.void]:
    """A file's values as a layout holds them, with -inf for a probability of 0, and no weight of -0."""
    columns = [log_probs] if log_backoffs is None else [log_probs, log_backoffs]
    if not all((column < np.inf).all() for column in columns):
        raise damaged(name, "one of its values is not a number")
    return log_pairs(*(np.where(column == LOG_ZERO, np.float32(-np.inf), column + 0) for column in columns))


def values_to_store(model: Layout, order: int, block: slice) -> tuple[Logs, Logs]:
    """Those of some rows. A weight of 0 becomes -0 where no follower makes it worth keeping the n-gram in a state."""
    log_probs, log_backoffs = (column + 0 for column in model.back_off_values(order, block))  # copies, with no -0
    for column in (log_probs, log_backoffs):
        if column.min(initial=0) == -np.inf:
            column[column == -np.inf] = LOG_ZERO
    if order == model.order:
        return log_probs, np.negative(log_backoffs)
    if (zeros := np.flatnonzero(log_backoffs == 0)).size:
        children = model.trie.starts(order + 1)[block.start : block.stop + 1]
        log_backoffs[zeros[children[zeros] == children[zeros + 1]]] = -0.0
    return log_probs, log_backoffs


def paired(log_probs: Logs, log_backoffs: Logs) -> NDArray[np.int64]:
    """Each row's two values as one item, so that they move together."""
    return log_pairs(log_probs, log_backoffs).view(np.int64)
