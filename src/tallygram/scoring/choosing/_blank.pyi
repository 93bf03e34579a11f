"""Types for _blank.pyx, which scores every word of a vocabulary in a blank."""

from tallygram.runtime.arrays import Floats, WordIds
from tallygram.scoring.scorer import Scorer

def scores_in_blank(scorer: Scorer, left: WordIds, right: WordIds, word_count: int) -> Floats: ...
