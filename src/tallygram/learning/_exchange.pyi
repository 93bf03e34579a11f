from tallygram.runtime.arrays import Integers, WordIds

class Exchange:
    def __init__(
        self,
        starts: Integers,
        neighbours: WordIds,
        counts: Integers,
        frequency: Integers,
        classes: WordIds,
        pairs: Integers,
        open_classes: int,
    ) -> None: ...
    def visit(self, words: WordIds) -> int: ...
