from tallygram.runtime.arrays import Bytes, Floats, Integers, WordIds

class SpellingTrie:
    def __init__(
        self, symbols: Bytes, starts: Integers, stops: Integers, words: WordIds, log_probs: Floats
    ) -> None: ...
