from tallygram.runtime.arrays import Floats
from tallygram.smoothing.methods.restaurants import Hierarchy

class Seating:
    def __init__(
        self, hierarchy: Hierarchy, uniform: Floats, discounts: Floats, strengths: Floats, seed: int
    ) -> None: ...
    def reseat(self, level: int, start: int, stop: int) -> None: ...
