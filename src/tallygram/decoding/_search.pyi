import numpy as np
from numpy.typing import NDArray

from tallygram.decoding._spelling_trie import SpellingTrie
from tallygram.decoding.alphabet import Alphabet
from tallygram.decoding.settings import SearchSettings
from tallygram.scoring.scorer import Scorer

class Search:
    frame: int
    settled: int
    def __init__(
        self,
        scorer: Scorer,
        trie: SpellingTrie,
        phrase_trie: SpellingTrie | None,
        alphabet: Alphabet,
        settings: SearchSettings,
        most_paths: int,
    ) -> None: ...
    def feed(self, frames: NDArray[np.float32]) -> None: ...
    def conclude(self) -> list[tuple[int, float, float, int]]: ...
    def words(self, after: int, last: int) -> list[tuple[int | list[int], int, int]]: ...
