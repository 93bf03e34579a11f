"""Types for _mixture_scorer.pyx, the scorer for a weighted sum of other scorers."""

from tallygram.ngrams.settings import ModelSettings
from tallygram.runtime.arrays import WordIds
from tallygram.scoring.scorer import Scorer, State
from tallygram.text.words.vocabulary import Vocabulary

MOST_PARTS: int

class MixtureScorer(Scorer):
    def __init__(
        self,
        vocabulary: Vocabulary,
        settings: ModelSettings,
        scorers: list[Scorer],
        id_maps: list[WordIds | None],
        weights: list[float],
    ) -> None: ...
    def component_states(self, state: State) -> list[State]: ...
