from typing import Any

from numpy.typing import NDArray

from tallygram.arrays import Integers, WordIds

def find_shards(text: WordIds, splitters: WordIds, first_splitter: WordIds, start_id: int, shards: WordIds) -> None: ...
def copy_windows(text: WordIds, shards: WordIds, cursors: Integers, windows: NDArray[Any]) -> None: ...
