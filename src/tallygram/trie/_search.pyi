from tallygram.arrays import Integers, WordIds

def find_followers(
    level_words: WordIds, level_starts: Integers, histories: Integers, words: WordIds, out: Integers
) -> None: ...
