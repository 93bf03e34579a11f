from tallygram.runtime.arrays import Integers, NarrowIds

def scatter(
    keys: NarrowIds, cursors: Integers, words: NarrowIds, values: Integers, words_out: NarrowIds, values_out: Integers
) -> None: ...
