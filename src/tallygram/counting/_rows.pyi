from tallygram.runtime.arrays import Bytes, Integers, WordIds

def number_rows(
    is_first: Bytes,
    start: int,
    stop: int,
    first_row: int,
    end_row: int,
    rows: Integers,
    row_suffix: Integers,
    row_count: Integers,
) -> None: ...
def count_followed(words: WordIds, counts: Integers, end_id: int) -> int: ...
def link_children(
    words: WordIds,
    counts: Integers,
    end_id: int,
    rows: Integers,
    row_count: int,
    occurrence: int,
    children: Integers,
) -> None: ...
