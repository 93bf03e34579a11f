"""Types for trie_scorer.pyx, the scorer for a trie in the plain or the compact layout."""

from tallygram.ngrams.layout import Layout
from tallygram.scoring.scorer import Scorer, State

class TrieScorer(Scorer):
    stored: Layout
    def __init__(self, layout: Layout, log_zero: float = ...) -> None: ...
    def followers(self, state: State) -> list[tuple[int, int, int, float]]: ...
