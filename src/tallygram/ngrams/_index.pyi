from tallygram.runtime.arrays import Integers, Slots, WordIds

def find_entries(
    words: WordIds, first_row: int, spans: Integers, vocabulary_size: int, pages: int, homes: Integers, entries: Slots
) -> None: ...
def group_entries(
    homes: Integers,
    entries: Slots,
    first_slot: int,
    end_slot: int,
    section_slots: int,
    starts: Integers,
    homes_out: Integers,
    entries_out: Slots,
) -> None: ...
def insert_entries(homes: Integers, entries: Slots, first_slot: int, piece: Slots) -> None: ...
