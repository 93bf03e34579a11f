"""Types for _query_lines.pyx, which scores and prints lines as KenLM's `query` does."""

from collections.abc import Collection

from tallygram.runtime.arrays import Integers
from tallygram.scoring.queries import Queries

class QueryLines:
    def __init__(self, model: Queries, printed_ids: Integers, with_markers: bool, levels: Collection[str]) -> None: ...
    def answer(self, lines: bytes) -> tuple[bytes, tuple[float, float, int, int]]: ...
