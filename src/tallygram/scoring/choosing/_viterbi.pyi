"""Types for _viterbi.pyx, which searches an acyclic lattice for its best paths."""

from tallygram.runtime.arrays import Floats
from tallygram.scoring.choosing.arc_tokens import ArcTokens
from tallygram.scoring.choosing.lattice import Lattice
from tallygram.scoring.choosing.options import PathSettings
from tallygram.scoring.scorer import Scorer

class PathSearch:
    furthest_node: int
    def __init__(
        self, scorer: Scorer, lattice: Lattice, spelt: ArcTokens, arc_scores: Floats, options: PathSettings, wanted: int
    ) -> None: ...
    def paths(self) -> list[tuple[float, float, list[int]]]: ...
    def arc_posteriors(self) -> Floats: ...

def run_searches(searches: list[PathSearch]) -> None: ...
