"""Types for _probing_scorer.pyx, the scorer for KenLM's probing files."""

from tallygram.formats.kenlm_binary.probing import ProbingFile
from tallygram.scoring.scorer import Scorer

class ProbingScorer(Scorer):
    def __init__(self, file: ProbingFile, finds_zeros: bool = ...) -> None: ...
