from tallygram.arrays import Integers, Slots, WordIds

def find_followers(
    level_words: WordIds, level_starts: Integers, histories: Integers, words: WordIds, out: Integers
) -> None: ...
def fill_index(
    level_words: WordIds, level_starts: Integers, vocabulary_size: int, histories: Integers, index: Slots
) -> None: ...

INDEX_THRESHOLD: int
INDEX_PAGE: int
