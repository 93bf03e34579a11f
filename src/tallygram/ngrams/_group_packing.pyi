from collections.abc import Sequence

from tallygram.runtime.arrays import Bytes, Integers

def pack_groups(
    numbers: Integers, widths: Sequence[Sequence[int]], starts: Integers | None, usual_followers: int
) -> tuple[Bytes, Integers]: ...
def tally_widths(numbers: Integers, counts: Integers) -> None: ...
