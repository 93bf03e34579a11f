"""Names for the kinds of array that the package passes around."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Bytes: TypeAlias = NDArray[np.uint8]
WordIds: TypeAlias = NDArray[np.int32]
Integers: TypeAlias = NDArray[np.signedinteger[Any]]  # rows, positions or counts, as wide as they need
Logs: TypeAlias = NDArray[np.float32]
Floats: TypeAlias = NDArray[np.float64]

NARROW_LIMIT = 2**31 - 1


def integer_type(largest: int) -> type[np.signedinteger[Any]]:
    """The narrower of the two integer types that holds `largest`."""
    return np.int32 if largest <= NARROW_LIMIT else np.int64
