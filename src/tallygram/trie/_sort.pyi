from tallygram.arrays import Integers, WordIds

def scatter(keys: WordIds, cursors: Integers, values: Integers, out: Integers) -> None: ...
def scatter_pairs(
    keys: WordIds,
    cursors: Integers,
    firsts: Integers,
    seconds: Integers,
    firsts_out: Integers,
    seconds_out: Integers,
) -> None: ...
