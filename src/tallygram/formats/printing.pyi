from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallygram.runtime.arrays import Bytes

def print_columns(
    columns: list[Any], rows: int, decimals: int = 6, as_json: bool = False
) -> tuple[Bytes, NDArray[np.int64]]: ...
